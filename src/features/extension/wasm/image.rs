//! Images' names and pull secrets, as Docker spells them.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use crate::{
    features::{download::checked_digest, remote::Server},
    model::Image,
};

pub const LATEST: &str = "latest";
const DOCKER_HUB: &str = "registry-1.docker.io";
const MAX_NAME: usize = 512;

pub fn parse(url: &str) -> Result<Image, String> {
    let invalid = || "must be REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST".to_owned();
    let text = url.strip_prefix("oci://").unwrap_or(url);
    let (registry, rest) = match text.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => (DOCKER_HUB, text),
    };
    let (tagged, digest) = match rest.split_once("@sha256:") {
        Some((tagged, digest)) => (tagged, Some(digest)),
        None => (rest, None),
    };
    let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, LATEST));
    // Each becomes a part of a request's path.
    let is_word = |word: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        !word.is_empty() && !word.starts_with('.') && word.chars().all(is_plain)
    };
    let is_valid = text.len() <= MAX_NAME
        && repository.split('/').chain([tag]).all(is_word)
        && !registry.contains('?')
        && Server::at(&format!("https://{registry}")).is_ok();
    if !is_valid {
        return Err(invalid());
    }
    let digest = digest.map(|digest| checked_digest("", digest).map_err(|_| invalid()));
    let registry = canonical(registry);
    let is_official = registry == DOCKER_HUB && !repository.contains('/');
    Ok(Image {
        registry,
        repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
        reference: (digest.transpose()?).map_or(tag.into(), |digest| format!("sha256:{digest}")),
    })
}

fn canonical(registry: &str) -> String {
    match registry {
        "docker.io" | "index.docker.io" => DOCKER_HUB.into(),
        _ => registry.to_lowercase(),
    }
}

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Account>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    auth: String,
    username: String,
    password: String,
}

/// `None` if the pull secret has none for this registry, which may then be public.
pub fn login(config: &str, registry: &str) -> Result<Option<String>, String> {
    // The parser's own message could quote a password.
    let config: DockerConfig =
        serde_json::from_str(config).map_err(|_| "its value is not Docker's JSON with auths")?;
    let is_for_registry = |key: &str| {
        let address = key.split_once("://").map_or(key, |(_, rest)| rest);
        canonical(address.split('/').next().unwrap_or_default()) == registry
    };
    let mut accounts = config.auths.into_iter();
    let Some((_, account)) = accounts.find(|(key, _)| is_for_registry(key)) else {
        return Ok(None);
    };
    let pair = if account.auth.is_empty() {
        format!("{}:{}", account.username, account.password).into_bytes()
    } else {
        let decoded = BASE64_STANDARD.decode(account.auth.trim());
        decoded.map_err(|_| format!("its auth for {registry} is not base64"))?
    };
    Ok(Some(BASE64_STANDARD.encode(pair)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_docker_reads_it() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let pinned = format!("r.test/a:1@{digest}");
        for (url, parts) in [
            ("oci://R.test:5000/a/b:v1.0", ["r.test:5000", "a/b", "v1.0"]),
            ("[fd00::1]:5000/a", ["[fd00::1]:5000", "a", LATEST]),
            (&pinned, ["r.test", "a", &digest]),
            ("a:1", [DOCKER_HUB, "library/a", "1"]),
            ("docker.io/team/a", [DOCKER_HUB, "team/a", LATEST]),
        ] {
            let image = parse(url).unwrap();
            assert_eq!([image.registry, image.repository, image.reference], parts);
        }
        for url in [
            "",
            "r.test/",
            "r.test/../a",
            "r.test/a?b",
            "r.test?/a",
            "u@r.test/a",
            "r.test/a:",
            "r.test/a@sha256:0",
            "https://r.test/a",
        ] {
            assert!(parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let config = r#"{"auths": {
            "https://index.docker.io/v1/": {"auth": "YTpi"},
            "r.test:5000": {"username": "c", "password": "d"}
        }}"#;
        let of = |registry| login(config, registry).unwrap();
        assert_eq!(of(DOCKER_HUB).unwrap(), "YTpi");
        assert_eq!(of("r.test:5000").unwrap(), "Yzpk");
        assert_eq!(of("r.test"), None);
        let error = login(r#"{"auths": "hunter2"}"#, "r.test").unwrap_err();
        assert!(!error.contains("hunter2"));
    }
}
