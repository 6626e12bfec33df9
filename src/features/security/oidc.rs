//! OpenID Connect: the proxy sends a browser to log in, and keeps its session in cookies.

#[path = "oidc/holder.rs"]
mod holder;
#[path = "oidc/provider.rs"]
mod provider;
#[path = "oidc/session.rs"]
mod session;
#[cfg(test)]
#[path = "oidc/tests.rs"]
mod tests;

use envoy_types::pb::envoy::{
    config::route::v3::HeaderMatcher,
    extensions::filters::http::oauth2::v3::{
        self as pb, o_auth2_config::AuthType, o_auth2_credentials::TokenFormation,
    },
    r#type::matcher::v3::{PathMatcher, path_matcher, string_matcher::MatchPattern},
};
use serde_json::json;

use self::{
    provider::Provider,
    session::{CookieConfig, CookieNames},
};
use crate::{
    api::{
        Kind, Reference,
        envoy_proxy::{MatchType, StringMatch},
        schema, section,
    },
    envoy::{any, by_sds, exactly, flag, generic_secret, header_matcher, matching, regex},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
        pattern::string_matcher,
        switch::Switch,
        text::{check_editable_header, check_header_name, check_text, envoy_duration, trimmed},
    },
    field_error::{FieldError, require},
    json::{items, text},
    model::EnvoyVersion,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[|| SWITCH.row_filter()],
    is_doubled: true,
    ..Feature::NONE
};

const SWITCH: Switch = Switch::of_security_policy("envoy.filters.http.oauth2");
const HAS_ALL_FIELDS: EnvoyVersion = EnvoyVersion(39);

const DEFAULT_REDIRECT: &str = "%REQ(x-forwarded-proto)%://%REQ(:authority)%/oauth2/callback";
const DEFAULT_LOGOUT: &str = "/logout";
const MAX_DENIALS: usize = 16;
const MAX_SECRET: usize = 4096;

section! {
    Fields {
        oidc: Option<Oidc>,
    }
}

section! {
    /// Browsers have to log in with an identity provider.
    Oidc {
        provider: Provider,
        /// The proxy's name at the provider.
        #[serde(rename = "clientID")]
        client_id: Option<String>,
        /// A Secret that has it under `client-id`.
        #[serde(rename = "clientIDRef")]
        #[schemars(schema_with = "schema::any")]
        client_id_ref: Option<Reference>,
        /// A Secret that has the proxy's password under `client-secret`.
        #[schemars(schema_with = "schema::any")]
        client_secret: Reference,
        cookie_names: CookieNames,
        cookie_config: CookieConfig,
        /// Send the cookies to this domain and all under it. Default: only the request's host.
        cookie_domain: String,
        /// What to ask for besides `openid`.
        scopes: Vec<String>,
        /// The resource indicators of RFC 8707.
        resources: Vec<String>,
        /// Where the provider sends the browser back to. It has to match a route of this policy. Default: /oauth2/callback on the request's scheme and host.
        #[serde(rename = "redirectURL")]
        redirect_url: Option<String>,
        deny_redirect: DenyRedirect,
        /// It has to match a route of this policy. Default: /logout.
        logout_path: Option<String>,
        /// Pass the access token to the backend, in Authorization.
        forward_access_token: bool,
        #[serde(rename = "forwardIDToken")]
        forward_id_token: Option<Forwarding>,
        /// How long a token lasts if the provider does not say.
        #[serde(rename = "defaultTokenTTL")]
        default_token_ttl: Option<String>,
        /// Renew a session that has ended with its refresh token. Default: true.
        refresh_token: Option<bool>,
        /// How long a refresh token lasts if it does not say. Default: a week.
        #[serde(rename = "defaultRefreshTokenTTL")]
        default_refresh_token_ttl: Option<String>,
        /// How long a login may take. Default: 10m.
        #[serde(rename = "csrfTokenTTL")]
        csrf_token_ttl: Option<String>,
        /// Keep the tokens in their cookies as they are.
        disable_token_encryption: bool,
        /// Leave a request that has a token in one of jwt's headers to jwt.
        pass_through_auth_header: bool,
    }
}

section! {
    /// Requests that get 401 in place of a redirect, such as a script's.
    DenyRedirect {
        /// A request has any of these.
        headers: Vec<Header>,
    }
}

section! {
    /// A request header.
    Header {
        /// The header's name.
        name: String,
        /// Default: Exact.
        r#type: MatchType,
        /// The text or expression.
        value: String,
    }
}

section! {
    /// Pass the ID token to the backend.
    Forwarding {
        /// The request header that gets it.
        header: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["oidc"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.oidc else { return Ok(()) };
        let config = spec
            .build(context, output)
            .map_err(|error| error.within("oidc"))?;
        let filter = pb::OAuth2 {
            config: Some(config),
        };
        SWITCH.run(output, context.version(), vec![any(&filter)]);
        output.needs.envoy(HAS_ALL_FIELDS, "oidc");
        output.checks().has_login = true;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        json!({ "oidc": {
            "provider": {
                "issuer": "https://id.test",
                "authorizationEndpoint": "https://id.test/login",
                "tokenEndpoint": "https://id.test/token",
                "endSessionEndpoint": "https://id.test/logout",
                "backendSettings": { "retry": { "numRetries": 1 }, "tcpKeepalive": { "probes": 3 } },
            },
            "clientIDRef": { "name": "client" },
            "clientSecret": { "name": "client" },
            "cookieNames": { "accessToken": "access", "idToken": "id" },
            "cookieConfig": { "sameSite": "Lax" },
            "cookieDomain": "a.test",
            "scopes": ["email"],
            "resources": ["https://api.test"],
            "redirectURL": "https://%REQ(:authority)%/app/100%25/back",
            "denyRedirect": { "headers": [{ "name": "x-requested-with", "type": "Prefix", "value": "XML" }] },
            "logoutPath": "/app/logout",
            "forwardAccessToken": true,
            "forwardIDToken": { "header": "x-id" },
            "defaultTokenTTL": "1h",
            "defaultRefreshTokenTTL": "24h",
            "csrfTokenTTL": "5m",
            "disableTokenEncryption": true,
        } })
    }
}

impl Oidc {
    fn build(
        &self,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<pb::OAuth2Config, FieldError> {
        // Both are read before either fails, so that a mistake in one does not lose the other.
        let provider = self.provider.resolve(context, &mut output.needs);
        let credentials = self.credentials(context, output);
        let (provider, credentials) = (
            provider.map_err(|error| error.within("provider"))?,
            credentials?,
        );
        let of_secret = context.namespace_of(&["oidc", "clientSecret"]);
        require(
            provider.service.may_get_secrets_of(of_secret, context),
            "clientSecret",
            "a Secret from another namespace's policy is sent only to that policy's provider",
        )?;
        let (redirect_uri, redirect_path) =
            redirect(self.redirect_url.as_deref().unwrap_or(DEFAULT_REDIRECT))?;
        let logout_path = self.logout_path.as_deref().unwrap_or(DEFAULT_LOGOUT);
        require(
            logout_path.starts_with('/'),
            "logoutPath",
            "must start with /",
        )?;
        let mut scopes = self.scopes.clone();
        if !scopes.iter().any(|scope| scope == "openid") {
            scopes.push("openid".into());
        }
        for (field, list) in [("scopes", &scopes), ("resources", &self.resources)] {
            list.iter().try_for_each(|each| check_text(field, each))?;
        }
        let id_header = self.id_token_header()?;
        let writes_authorization =
            self.forward_access_token || id_header == Some("authorization".into());
        let lifetime = |field, text: &Option<String>| envoy_duration(field, text.as_deref());
        Ok(pb::OAuth2Config {
            stat_prefix: context.identity().to_lowercase(),
            retry_policy: provider.service.retry(),
            token_endpoint: Some(provider.token),
            authorization_endpoint: provider.authorization,
            end_session_endpoint: provider.end_session,
            credentials: Some(credentials),
            // Every provider has to support it.
            auth_type: AuthType::BasicAuth.into(),
            redirect_uri,
            redirect_path_matcher: Some(path_is(redirect_path)),
            signout_path: Some(path_is(logout_path)),
            auth_scopes: scopes,
            resources: self.resources.clone(),
            cookie_configs: self.cookie_config.build(),
            forward_bearer_token: self.forward_access_token,
            preserve_authorization_header: !writes_authorization,
            pass_through_matcher: self.left_to_jwt(id_header.as_deref(), context)?,
            forward_id_token: id_header.map(|header| pb::OAuth2TokenForwarding { header }),
            deny_redirect_matcher: self.deny_redirect.build()?,
            use_refresh_token: flag(self.refresh_token.unwrap_or(true)),
            default_expires_in: lifetime("defaultTokenTTL", &self.default_token_ttl)?,
            default_refresh_token_expires_in: lifetime(
                "defaultRefreshTokenTTL",
                &self.default_refresh_token_ttl,
            )?,
            csrf_token_expires_in: lifetime("csrfTokenTTL", &self.csrf_token_ttl)?,
            disable_token_encryption: self.disable_token_encryption,
            ..Default::default()
        })
    }

    fn credentials(
        &self,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<pb::OAuth2Credentials, FieldError> {
        let client_id = match (&self.client_id, &self.client_id_ref) {
            (Some(id), None) if !id.is_empty() => check_text("clientID", id).map(|()| id.clone()),
            (None, Some(reference)) => secret("clientIDRef", reference, "client-id", context),
            _ => Err(FieldError::new(
                "",
                "needs exactly one of clientID and clientIDRef",
            )),
        };
        let password = secret(
            "clientSecret",
            &self.client_secret,
            "client-secret",
            context,
        );
        let (client_id, password) = (client_id?, password?);
        let whole = |message| FieldError::new("", message);
        let author = context.author_of(&["oidc"]).map_err(whole)?;
        let keys = context.sources().map_err(whole)?.session_keys();
        let keys = keys
            .ok_or_else(|| whole("the controller has yet to store its key for sessions".into()))?;
        let key = keys.of_policy(&author.uid, &author.created);
        // An edit may name another provider, which must not be sent the other's password.
        let spec = &context.spec()["oidc"];
        let version = context.version_of(&json!([spec["provider"], spec["clientSecret"]]));
        let [of_password, of_key] =
            ["client_secret", "hmac_secret"].map(|name| format!("oauth2/{name}/{version}"));
        let secrets = &mut output.needs.secrets;
        secrets.extend([
            generic_secret(&of_password, password.as_bytes()),
            generic_secret(&of_key, &key),
        ]);
        let holder = holder::cluster(&version, &[&of_password, &of_key]);
        output.needs.clusters.push(holder);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        require(
            self.cookie_domain.bytes().all(is_plain),
            "cookieDomain",
            "is not a domain",
        )?;
        Ok(pb::OAuth2Credentials {
            client_id,
            token_secret: Some(by_sds(&of_password)),
            token_formation: Some(TokenFormation::HmacSecret(by_sds(&of_key))),
            cookie_names: Some(self.cookie_names.build(&author.uid)?),
            cookie_domain: self.cookie_domain.clone(),
        })
    }

    /// In lower case.
    fn id_token_header(&self) -> Result<Option<String>, FieldError> {
        const FIELD: &str = "forwardIDToken.header";
        let Some(Forwarding { header }) = &self.forward_id_token else {
            return Ok(None);
        };
        check_editable_header(FIELD, header)?;
        let is_taken = self.forward_access_token && header.eq_ignore_ascii_case("authorization");
        require(!is_taken, FIELD, "has the access token already")?;
        Ok(Some(header.to_lowercase()))
    }

    /// The headers that `jwt` takes a token from.
    fn left_to_jwt(
        &self,
        id_header: Option<&str>,
        context: &mut Context,
    ) -> Result<Vec<HeaderMatcher>, FieldError> {
        const FIELD: &str = "passThroughAuthHeader";
        if !self.pass_through_auth_header {
            return Ok(Vec::new());
        }
        let jwt = &context.spec()["jwt"];
        let mut places = Vec::new();
        for provider in items(&jwt["providers"]) {
            let from = &provider["extractFrom"];
            let [headers, cookies, params] =
                ["headers", "cookies", "params"].map(|name| items(&from[name]));
            if headers.is_empty() && cookies.is_empty() && params.is_empty() {
                places.push(("authorization", "Bearer "));
            }
            places.extend(
                headers
                    .iter()
                    .map(|header| (text(header, &["name"]), text(header, &["valuePrefix"]))),
            );
        }
        places.sort_unstable();
        places.dedup();
        require(
            !places.is_empty(),
            FIELD,
            "needs a jwt provider that takes its token from a header",
        )?;
        let is_taken = |id: &str| places.iter().any(|(name, _)| name.eq_ignore_ascii_case(id));
        require(
            !id_header.is_some_and(is_taken),
            "forwardIDToken.header",
            "is one that jwt takes its token from",
        )?;
        if jwt["failOpen"] == true {
            let message = "with jwt.failOpen, any text in the header gets past the login";
            context.warn(FieldError::new(FIELD, message).within("oidc"));
        }
        // `jwt` takes an empty header for no token, which may be optional.
        let has_a_token = |(name, prefix): (&str, &str)| {
            let pattern = format!("{}.+", regex_syntax::escape(prefix));
            header_matcher(name, matching(MatchPattern::SafeRegex(regex(&pattern))))
        };
        Ok(places.into_iter().map(has_a_token).collect())
    }
}

impl DenyRedirect {
    fn build(&self) -> Result<Vec<HeaderMatcher>, FieldError> {
        const FIELD: &str = "denyRedirect.headers";
        at_most(FIELD, self.headers.len(), MAX_DENIALS, "entries")?;
        let build = |Header {
                         name,
                         r#type,
                         value,
                     }: &Header| {
            check_header_name(FIELD, name.strip_prefix(':').unwrap_or(name))?;
            let pattern = StringMatch {
                r#type: *r#type,
                value: value.clone(),
            };
            Ok(header_matcher(name, string_matcher(FIELD, &pattern)?))
        };
        self.headers.iter().map(build).collect()
    }
}

/// Only `key` will do: under another, a password could be taken for an ID, which browsers see.
fn secret(
    field: &str,
    reference: &Reference,
    key: &str,
    context: &mut Context,
) -> Result<String, FieldError> {
    let object = context.contents(&["oidc", field], Kind::Secret, reference);
    let object = object.map_err(|message| FieldError::new(field, message))?;
    let value = trimmed(object.get(key).unwrap_or_default());
    require(
        !value.is_empty(),
        field,
        &format!("its Secret has nothing under {key}"),
    )?;
    at_most(field, value.len(), MAX_SECRET, "bytes")?;
    check_text(field, value)?;
    Ok(value.into())
}

/// The URL as a format of Envoy's, and its path. Only `%REQ(NAME)%` is an operator.
fn redirect(url: &str) -> Result<(String, &str), FieldError> {
    const FIELD: &str = "redirectURL";
    let invalid = || FieldError::new(FIELD, "must be an http or https URL with a path");
    let (scheme, rest) = url.split_once("://").ok_or_else(invalid)?;
    let path = rest
        .find('/')
        .filter(|start| *start > 0)
        .map(|start| &rest[start..]);
    let path = path
        .and_then(|path| path.split('?').next())
        .ok_or_else(invalid)?;
    let is_web = matches!(
        &*scheme.to_lowercase(),
        "http" | "https" | "%req(x-forwarded-proto)%"
    );
    if !is_web || path == "/" || !url.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(invalid());
    }
    let mut pieces = url.split("%REQ(");
    let mut format = pieces.next().unwrap_or_default().replace('%', "%%");
    for piece in pieces {
        let (name, after) = piece.split_once(")%").ok_or_else(invalid)?;
        check_header_name(FIELD, &name.trim_start_matches(':').replace('%', " "))?;
        format.extend(["%REQ(", name, ")%", &after.replace('%', "%%")]);
    }
    Ok((format, path))
}

fn path_is(path: &str) -> PathMatcher {
    PathMatcher {
        rule: Some(path_matcher::Rule::Path(exactly(path))),
    }
}
