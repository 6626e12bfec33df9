//! HTTP basic authentication, against an htpasswd file in a Secret.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::pb::envoy::extensions::filters::http::basic_auth::v3 as pb;

use crate::{
    api::{Kind, Reference, schema, section},
    envoy::{any, inline},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
        switch::Switch,
        text::{check_editable_header, trimmed},
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[|| SWITCH.row_filter()],
    is_doubled: true,
    ..Feature::NONE
};

const SWITCH: Switch = Switch::of_security_policy("envoy.filters.http.basic_auth");
const SHA1_BYTES: usize = 20;

section! {
    Fields {
        basic_auth: Option<BasicAuth>,
    }
}

section! {
    /// Requests need a user's name and password.
    BasicAuth {
        /// A Secret with an htpasswd file under `.htpasswd`, as `htpasswd -s` writes it.
        #[schemars(schema_with = "schema::any")]
        users: Reference,
        /// The request header that gets the user's name.
        forward_username_header: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["basicAuth"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.basic_auth else {
            return Ok(());
        };
        let header = spec.forward_username_header;
        if !header.is_empty() {
            check_editable_header("basicAuth.forwardUsernameHeader", &header)?;
        }
        let users = context
            .entry(
                &["basicAuth", "users"],
                Kind::Secret,
                &spec.users,
                ".htpasswd",
            )
            .and_then(|file| users(&file))
            .map_err(|message| FieldError::new("basicAuth.users", message))?;
        let config = pb::BasicAuth {
            users: Some(inline(&users)),
            forward_username_header: header,
            ..Default::default()
        };
        SWITCH.run(output, context.version(), vec![any(&config)]);
        output.checks().has_login = true;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "basicAuth": { "users": { "name": "users" }, "forwardUsernameHeader": "x-user" } })
    }
}

/// The file as Envoy takes it. An error quotes nothing: a line may be a password in the wrong place.
fn users(file: &str) -> Result<String, String> {
    let mut hashes = BTreeMap::new();
    for (index, line) in file.lines().map(trimmed).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let is_sha1 = |hash: &str| {
            BASE64_STANDARD
                .decode(hash)
                .is_ok_and(|it| it.len() == SHA1_BYTES)
        };
        let is_name =
            |name: &str| !name.is_empty() && !name.contains(|c: char| c == ':' || c.is_control());
        let (name, hash) = line
            .split_once(":{SHA}")
            .filter(|(name, hash)| is_name(name) && is_sha1(hash))
            .ok_or_else(|| {
                format!(
                    "line {} is not NAME:{{SHA}}HASH, as htpasswd -s writes it",
                    index + 1
                )
            })?;
        // As for Apache, the first counts.
        hashes.entry(name).or_insert(hash);
    }
    if hashes.is_empty() {
        return Err("has no user".into());
    }
    let lines = hashes
        .into_iter()
        .flat_map(|(name, hash)| [name, ":{SHA}", hash, "\n"]);
    Ok(lines.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Live, Tunnel, security};

    #[test]
    fn a_file_from_windows_gives_the_same_users_and_a_mistake_is_not_quoted() {
        let clean = security::htpasswd("a", "one") + &security::htpasswd("b", "two");
        let saved = format!(
            "\u{feff}# staff\n{clean}\n{}",
            security::htpasswd("a", "again")
        );
        assert_eq!(users(&saved.replace('\n', " \r\n")), Ok(clean));
        for (file, error) in [
            ("\nhunter2", "line 2 is not"),
            ("a:$apr1$hunter2", "line 1 is not"),
            ("a:{SHA}hunter2=", "line 1 is not"),
            ("# nobody", "has no user"),
        ] {
            let message = users(file).unwrap_err();
            assert!(
                message.starts_with(error) && !message.contains("hunter2"),
                "{message}"
            );
        }
    }

    #[test]
    fn a_rotated_password_takes_effect_and_closes_not_even_its_own_routes_connections() {
        for image in security::all_images() {
            let Some((mut live, _)) =
                security::serve_with(&["--proxy-image", &image], Fields::example())
            else {
                return;
            };
            let status =
                |live: &Live, user| live.curl("http://a.test/app", &["--user", user]).status;
            assert_eq!(live.get("http://a.test/app").status, 401);
            let seen = live.curl(
                "http://a.test/app",
                &["--user", "user:old", "-H", "x-user: forged"],
            );
            assert_eq!(seen.json()["headers"]["x-user"], "user");
            let mut tunnel = Tunnel::with_header(
                live.address(80),
                "/app",
                "Authorization: Basic dXNlcjpvbGQ=",
            );

            let file = security::htpasswd("user", "new");
            live.harness.put(
                Kind::Secret,
                "users",
                json!({ "stringData": { ".htpasswd": file } }),
            );
            live.sync();
            assert_eq!(
                ["user:old", "user:new"].map(|user| status(&live, user)),
                [401, 200]
            );
            assert!(tunnel.is_open());
            assert_eq!(live.statistic("listener_modified"), 0);
        }
    }
}
