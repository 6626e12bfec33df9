//! The cookies that hold a session. They are named as in Envoy Gateway, so that a takeover logs
//! nobody out.

use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::{
    self as pb, cookie_config, o_auth2_credentials,
};

use crate::{
    api::{choice, section},
    features::text::check_header_name,
    field_error::FieldError,
};

const FNV_OFFSET: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

section! {
    /// Names for the cookies that a backend or script may want to read.
    CookieNames {
        /// Default: AccessToken- and a hash of the policy's UID.
        access_token: Option<String>,
        /// Default: IdToken- and that hash.
        id_token: Option<String>,
    }
}

section! {
    /// Attributes of all the cookies.
    CookieConfig {
        /// Default: no such attribute.
        same_site: Option<SameSite>,
    }
}

choice!(SameSite: Lax | Strict | None);

impl CookieNames {
    /// `uid` is the policy's.
    pub fn build(&self, uid: &str) -> Result<o_auth2_credentials::CookieNames, FieldError> {
        let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(FNV_PRIME);
        let hash = uid.bytes().fold(FNV_OFFSET, step);
        let usual = |start: &str| format!("{start}-{hash:x}");
        let chosen = |field: &str, name: &Option<String>, start: &str| match name {
            Some(name) => check_header_name(field, name).map(|()| name.clone()),
            None => Ok(usual(start)),
        };
        Ok(o_auth2_credentials::CookieNames {
            bearer_token: chosen("cookieNames.accessToken", &self.access_token, "AccessToken")?,
            id_token: chosen("cookieNames.idToken", &self.id_token, "IdToken")?,
            oauth_hmac: usual("OauthHMAC"),
            oauth_expires: usual("OauthExpires"),
            refresh_token: usual("RefreshToken"),
            oauth_nonce: usual("OauthNonce"),
            ..Default::default()
        })
    }
}

impl CookieConfig {
    pub fn build(&self) -> Option<pb::CookieConfigs> {
        let same_site = match self.same_site? {
            SameSite::Lax => cookie_config::SameSite::Lax,
            SameSite::Strict => cookie_config::SameSite::Strict,
            SameSite::None => cookie_config::SameSite::None,
        };
        let each = || {
            Some(pb::CookieConfig {
                same_site: same_site.into(),
                ..Default::default()
            })
        };
        Some(pb::CookieConfigs {
            bearer_token_cookie_config: each(),
            oauth_hmac_cookie_config: each(),
            oauth_expires_cookie_config: each(),
            id_token_cookie_config: each(),
            refresh_token_cookie_config: each(),
            oauth_nonce_cookie_config: each(),
            code_verifier_cookie_config: each(),
        })
    }
}
