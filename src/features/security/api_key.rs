//! API keys, from Secrets whose keys name the clients.

use std::collections::{BTreeMap, HashMap};

use envoy_types::pb::envoy::extensions::filters::http::api_key_auth::v3 as pb;

use crate::{
    api::{Kind, Reference, schema, section},
    envoy::any,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
        switch::Switch,
        text::{check_editable_header, check_header_name, check_text, trimmed},
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[|| SWITCH.row_filter()],
    is_doubled: true,
    ..Feature::NONE
};

const SWITCH: Switch = Switch::of_security_policy("envoy.filters.http.api_key_auth");
const REFERENCES: &str = "apiKeyAuth.credentialRefs";

const MAX_SECRETS: usize = 1024;
const MAX_SOURCES: usize = 64;
/// Of all the Secrets together: as much as one holds.
const MAX_BYTES: usize = 1 << 20;
/// What a client costs besides its name and key.
const CLIENT: usize = 16;

section! {
    Fields {
        api_key_auth: Option<ApiKeyAuth>,
    }
}

section! {
    /// Requests need a client's API key.
    ApiKeyAuth {
        /// Secrets, in which each key is a client's name and its value the client's API key.
        #[schemars(schema_with = "schema::objects")]
        credential_refs: Vec<Reference>,
        /// Where the API key is. The first place that a request has counts.
        extract_from: Vec<Places>,
        /// The request header that gets the client's name.
        #[serde(rename = "forwardClientIDHeader")]
        forward_client_id_header: String,
        /// Keep the API key from the backend.
        sanitize: bool,
    }
}

section! {
    /// Parts of a request.
    Places {
        /// Names of headers. A "Bearer " before the key is ignored.
        headers: Vec<String>,
        /// Names of query parameters.
        params: Vec<String>,
        /// Names of cookies.
        cookies: Vec<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["apiKeyAuth"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.api_key_auth else {
            return Ok(());
        };
        let header = spec.forward_client_id_header;
        if !header.is_empty() {
            check_editable_header("apiKeyAuth.forwardClientIDHeader", &header)?;
        }
        let config = pb::ApiKeyAuth {
            key_sources: sources(spec.extract_from)?,
            credentials: credentials(keys_by_client(&spec.credential_refs, context)?)?,
            forwarding: Some(pb::Forwarding {
                header,
                hide_credentials: spec.sanitize,
            }),
        };
        SWITCH.run(output, context.version(), vec![any(&config)]);
        output.checks().has_login = true;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "apiKeyAuth": {
            "credentialRefs": [{ "name": "clients" }],
            "extractFrom": [{ "headers": ["x-key"] }, { "params": ["key"] }, { "cookies": ["key"] }],
            "forwardClientIDHeader": "x-client",
            "sanitize": true,
        } })
    }
}

fn sources(all: Vec<Places>) -> Result<Vec<pb::KeySource>, FieldError> {
    const FIELD: &str = "apiKeyAuth.extractFrom";
    let mut sources = Vec::new();
    let none = pb::KeySource::default;
    for places in all {
        for header in places.headers {
            check_header_name(FIELD, &header)?;
            sources.push(pb::KeySource { header, ..none() });
        }
        for query in places.params {
            check_header_name(FIELD, &query.replace(['[', ']'], ""))?;
            sources.push(pb::KeySource { query, ..none() });
        }
        for cookie in places.cookies {
            check_header_name(FIELD, &cookie)?;
            sources.push(pb::KeySource { cookie, ..none() });
        }
        at_most(FIELD, sources.len(), MAX_SOURCES, "names")?;
    }
    require(
        !sources.is_empty(),
        FIELD,
        "needs a header, parameter or cookie",
    )?;
    Ok(sources)
}

/// Of two clients with one name, the first counts.
fn keys_by_client(
    references: &[Reference],
    context: &mut Context,
) -> Result<BTreeMap<String, String>, FieldError> {
    at_most(REFERENCES, references.len(), MAX_SECRETS, "entries")?;
    let (mut keys, mut bytes, mut failure) = (BTreeMap::new(), 0, None);
    // All are read before any fails, so that what is needed never depends on what is held.
    for (index, reference) in references.iter().enumerate() {
        match context.contents(&["apiKeyAuth", "credentialRefs"], Kind::Secret, reference) {
            Ok(secret) => {
                for (client, key) in &secret.others {
                    if bytes > MAX_BYTES {
                        break;
                    }
                    bytes += CLIENT + client.len() + key.len();
                    keys.entry(client.clone())
                        .or_insert_with(|| trimmed(key).to_owned());
                }
            }
            Err(message) => {
                failure.get_or_insert(FieldError::new(format!("{REFERENCES}[{index}]"), message));
            }
        }
    }
    failure.map_or(Ok(()), Err)?;
    require(
        bytes <= MAX_BYTES,
        REFERENCES,
        "its keys come to more than 1 MiB",
    )?;
    require(!keys.is_empty(), REFERENCES, "has no client")?;
    Ok(keys)
}

/// An error names clients, and never their keys. Envoy's would quote them.
fn credentials(keys: BTreeMap<String, String>) -> Result<Vec<pb::Credential>, FieldError> {
    let mut clients = HashMap::new();
    for (client, key) in &keys {
        let fault = match clients.insert(key, client) {
            _ if key.is_empty() => "is empty".into(),
            _ if check_text("", key).is_err() => "has a control character".into(),
            Some(other) => format!("is also that of {other}"),
            None => continue,
        };
        return Err(FieldError::new(
            REFERENCES,
            format!("the key of {client} {fault}"),
        ));
    }
    let credential = |(client, key)| pb::Credential { key, client };
    Ok(keys.into_iter().map(credential).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Live, Tunnel, security};

    #[test]
    fn a_key_is_found_in_each_place_names_its_client_and_rotates_without_closing_a_connection() {
        let Some((mut live, _)) = security::serve(Fields::example()) else {
            return;
        };
        for (query, header) in [
            ("", "x-key: old"),
            ("?key=old", "x-client: forged"),
            ("", "cookie: key=old"),
        ] {
            let seen = live
                .curl(&format!("http://a.test/app{query}"), &["-H", header])
                .json();
            assert_eq!(seen["headers"]["x-client"], "client");
            assert!(!seen.to_string().contains("old"), "{seen}");
        }
        assert_eq!(live.get("http://a.test/app").status, 401);
        let mut tunnel = Tunnel::open(live.address(80), "/app?key=old");

        // As `echo new | base64` makes it.
        live.harness.put(
            Kind::Secret,
            "clients",
            json!({ "data": { "client": "bmV3Cg==" } }),
        );
        live.sync();
        let status = |live: &Live, key| live.get(&format!("http://a.test/app?key={key}")).status;
        assert_eq!(["old", "new"].map(|key| status(&live, key)), [401, 200]);
        assert!(tunnel.is_open());
        assert_eq!(live.statistic("listener_modified"), 0);
    }

    #[test]
    fn a_bad_key_closes_the_route_and_only_its_client_is_named() {
        for (keys, error) in [
            (
                json!({ "a": "hunter2", "b": "hunter2\n" }),
                "the key of b is also that of a",
            ),
            (json!({ "a": " \n" }), "the key of a is empty"),
            (
                json!({ "a": "hunter2\nhunter3" }),
                "the key of a has a control character",
            ),
            (json!({}), "has no client"),
        ] {
            let mut harness = security::with_policy(&[], Fields::example());
            harness.put(Kind::Secret, "clients", json!({ "stringData": keys }));
            assert_eq!(
                harness.refusal(Fields::KIND),
                format!("spec.{REFERENCES}: {error}")
            );
            assert!(harness.envoy().is_closed("app"));
        }
    }
}
