//! Pulls a Wasm module out of an image in an OCI registry.

use std::fmt::Write;

use http::{StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    disk::{Stored, aside},
    web::{NO_TLS, Response, Web, successful},
};
use crate::{json::digest, model::Image};

/// The words that registries have for it, which users search for.
const UNAUTHORIZED: &str = "the registry answers UNAUTHORIZED: authentication required";
const WASM_LAYERS: [&str; 2] = [
    "application/vnd.module.wasm.content.layer.v1+wasm",
    "application/wasm",
];
const FILE_NAME: &str = "plugin.wasm";
/// Of a manifest or a token.
const MAX_JSON: usize = 256 << 10;

/// Of an image, or of a list of images.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    manifests: Vec<Descriptor>,
    layers: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
    platform: Platform,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    token: String,
    access_token: String,
}

pub async fn pull(web: &Web<'_>, image: &Image) -> Result<Stored, String> {
    let mut registry = Registry {
        web,
        image,
        scheme: "https",
        authorization: None,
    };
    let (mut manifest, mut sha256) = registry.manifest(&image.reference).await?;
    let wanted = web.source.name.sha256.as_ref();
    let is_wanted_list = wanted == Some(&sha256);
    // Wasm runs on any platform. An entry for none is an attestation.
    let mut images = manifest.manifests.iter();
    if let Some(first) = images.find(|each| each.platform.os != "unknown") {
        let reference = first.reference()?.to_owned();
        (manifest, sha256) = registry.manifest(&reference).await?;
    }
    if let Some(wanted) = wanted.filter(|wanted| **wanted != sha256 && !is_wanted_list) {
        return Err(format!("the image's sha256 is {sha256}, not {wanted}"));
    }
    let is_wasm = |layer: &&Descriptor| WASM_LAYERS.contains(&&*layer.media_type);
    if let Some(layer) = manifest.layers.iter().find(is_wasm) {
        return registry.blob(layer).await;
    }
    let last = manifest.layers.last().ok_or("the image has no layers")?;
    let archive = registry.blob(last).await?;
    let unpacker = web.unpacker();
    let found = aside(move || unpacker.find(&archive, |path| path.ends_with(FILE_NAME))).await?;
    found.ok_or(format!(
        "the image has no Wasm layer, and no {FILE_NAME} in its last layer"
    ))
}

impl Descriptor {
    /// It becomes a part of a request's path.
    fn reference(&self) -> Result<&str, String> {
        let hex = self.digest.strip_prefix("sha256:");
        let is_plain = hex.is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let reference = is_plain.then_some(&*self.digest);
        reference.ok_or_else(|| "its manifest has a digest that is not SHA-256".into())
    }
}

struct Registry<'a> {
    web: &'a Web<'a>,
    image: &'a Image,
    scheme: &'static str,
    authorization: Option<String>,
}

impl Registry<'_> {
    /// With its SHA-256.
    async fn manifest(&mut self, reference: &str) -> Result<(Manifest, String), String> {
        let bytes = short_body(self.get(&format!("manifests/{reference}")).await?).await?;
        let sha256 = digest(&bytes, 64);
        let promised = reference.strip_prefix("sha256:");
        if promised.is_some_and(|promised| promised != sha256) {
            return Err("its manifest does not match its digest".into());
        }
        Ok((decoded(&bytes)?, sha256))
    }

    async fn blob(&mut self, layer: &Descriptor) -> Result<Stored, String> {
        let reference = layer.reference()?;
        let response = self.get(&format!("blobs/{reference}")).await?;
        let blob = self.web.save(response).await?;
        if reference.strip_prefix("sha256:") != Some(&blob.sha256) {
            return Err("its layer does not match its digest".into());
        }
        Ok(blob)
    }

    async fn get(&mut self, path: &str) -> Result<Response, String> {
        let mut response = self.ask(path).await;
        // Registries inside a cluster often have no TLS. A policy that names a CA insists on it.
        let may_be_plain = self.web.source.access.ca.is_none() && self.authorization.is_none();
        if may_be_plain && response.as_ref().is_err_and(|error| error == NO_TLS) {
            self.scheme = "http";
            response = self.ask(path).await;
        }
        let response = response?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return successful(response);
        }
        let challenge = response.headers().get(header::WWW_AUTHENTICATE);
        let challenge = challenge.and_then(|value| value.to_str().ok());
        let challenge = challenge.unwrap_or_default().to_owned();
        self.authorization = Some(self.answer(&challenge).await?);
        authorized(self.ask(path).await?)
    }

    async fn ask(&self, path: &str) -> Result<Response, String> {
        let (scheme, image) = (self.scheme, self.image);
        let url = format!(
            "{scheme}://{}/v2/{}/{path}",
            image.registry, image.repository
        );
        self.web.get(&url, self.authorization.as_deref()).await
    }

    /// The `Authorization` that a `WWW-Authenticate` asks for.
    async fn answer(&self, challenge: &str) -> Result<String, String> {
        let login = self.web.source.access.login.as_ref();
        let basic = login.map(|login| format!("Basic {login}"));
        let (method, parameters) = challenge.split_once(' ').unwrap_or_default();
        if !method.eq_ignore_ascii_case("bearer") {
            return basic.ok_or_else(|| UNAUTHORIZED.into());
        }
        let realm = parameter(parameters, "realm").ok_or(UNAUTHORIZED)?;
        if self.scheme == "https" && !realm.starts_with("https://") {
            return Err("the registry asks for a login without TLS".into());
        }
        let url = format!(
            "{realm}{}service={}&scope={}",
            if realm.contains('?') { '&' } else { '?' },
            escaped(parameter(parameters, "service").unwrap_or_default()),
            escaped(&format!("repository:{}:pull", self.image.repository)),
        );
        let response = authorized(self.web.get(&url, basic.as_deref()).await?)?;
        let grant: Grant = decoded(&short_body(response).await?)?;
        let token = if grant.token.is_empty() {
            grant.access_token
        } else {
            grant.token
        };
        Ok(format!("Bearer {token}"))
    }
}

fn authorized(response: Response) -> Result<Response, String> {
    match response.status() {
        StatusCode::UNAUTHORIZED => Err(UNAUTHORIZED.into()),
        _ => successful(response),
    }
}

/// From `a="b",c="d"`.
fn parameter<'a>(parameters: &'a str, name: &str) -> Option<&'a str> {
    let pairs = parameters.split(',');
    let mut pairs = pairs.filter_map(|pair| pair.trim().split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.trim_matches('"'))
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

async fn short_body(response: Response) -> Result<Bytes, String> {
    let body = Limited::new(response.into_body(), MAX_JSON).collect().await;
    let body = body.map_err(|_| "its answer is longer than 256 KiB, or broke off")?;
    Ok(body.to_bytes())
}

fn decoded<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|_| "its answer is not a registry's JSON".into())
}
