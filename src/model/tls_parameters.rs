//! The TLS versions and algorithms that Envoy knows, for connections with clients and backends.

use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    self as pb, tls_parameters::TlsProtocol,
};

use crate::field_error::{FieldError, require};

/// Each under OpenSSL's name and under IANA's.
pub const CIPHERS: &[&str] = &[
    "ECDHE-ECDSA-AES128-GCM-SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "ECDHE-RSA-AES128-GCM-SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "ECDHE-ECDSA-CHACHA20-POLY1305",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "ECDHE-RSA-CHACHA20-POLY1305",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    "ECDHE-ECDSA-AES128-SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "ECDHE-RSA-AES128-SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "ECDHE-ECDSA-AES256-SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "ECDHE-RSA-AES256-SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "AES128-GCM-SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "AES256-GCM-SHA384",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "AES128-SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "AES256-SHA",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
];

/// The names of each. Envoy gets the first, since it rejects a list that has one twice.
pub const CURVES: &[&[&str]] = &[
    &["X25519", "x25519"],
    &["P-256", "prime256v1"],
    &["P-384", "secp384r1"],
    &["P-521", "secp521r1"],
    &["X25519MLKEM768"],
];

/// As [`CURVES`].
pub const SIGNATURE_ALGORITHMS: &[&[&str]] = &[
    &["ecdsa_secp256r1_sha256", "ECDSA+SHA256"],
    &["ecdsa_secp384r1_sha384", "ECDSA+SHA384"],
    &["ecdsa_secp521r1_sha512", "ECDSA+SHA512"],
    &["ecdsa_sha1", "ECDSA+SHA1"],
    &["ed25519"],
    &["rsa_pss_rsae_sha256", "RSA-PSS+SHA256", "PSS+SHA256"],
    &["rsa_pss_rsae_sha384", "RSA-PSS+SHA384", "PSS+SHA384"],
    &["rsa_pss_rsae_sha512", "RSA-PSS+SHA512", "PSS+SHA512"],
    &["rsa_pkcs1_sha256", "RSA+SHA256"],
    &["rsa_pkcs1_sha384", "RSA+SHA384"],
    &["rsa_pkcs1_sha512", "RSA+SHA512"],
    &["rsa_pkcs1_sha1", "RSA+SHA1"],
];

/// These lists are copied for each listener or cluster.
const MAX_CIPHERS: usize = 64;
const MAX_PROTOCOLS: usize = 16;
/// The most that TLS can carry.
const MAX_PROTOCOL_LENGTH: usize = 255;

/// The fields of these names in a ClientTrafficPolicy, a Backend or an EnvoyProxy.
#[derive(Default)]
pub struct TlsParameters<'a> {
    pub min_version: Option<&'a str>,
    pub max_version: Option<&'a str>,
    pub ciphers: &'a [String],
    pub ecdh_curves: &'a [String],
    pub signature_algorithms: &'a [String],
}

impl TlsParameters<'_> {
    /// The versions are 1.2 to 1.3 unless they are given. An error's path starts at the field.
    pub fn check(&self) -> Result<pb::TlsParameters, FieldError> {
        let min = version("minVersion", self.min_version, TlsProtocol::TlSv12)?;
        let max = version("maxVersion", self.max_version, TlsProtocol::TlSv13)?;
        require(
            min <= max,
            "minVersion",
            "cannot be above maxVersion; its default is 1.2",
        )?;
        check_ciphers(self.ciphers)?;
        Ok(pb::TlsParameters {
            tls_minimum_protocol_version: min.into(),
            tls_maximum_protocol_version: max.into(),
            cipher_suites: self.ciphers.to_vec(),
            ecdh_curves: usual_names("ecdhCurves", self.ecdh_curves, CURVES)?,
            signature_algorithms: usual_names(
                "signatureAlgorithms",
                self.signature_algorithms,
                SIGNATURE_ALGORITHMS,
            )?,
            ..Default::default()
        })
    }
}

/// For the field `alpnProtocols`.
pub fn check_alpn(protocols: &[String]) -> Result<(), FieldError> {
    require(
        protocols.len() <= MAX_PROTOCOLS,
        "alpnProtocols",
        &format!("can have at most {MAX_PROTOCOLS} entries"),
    )?;
    for (index, protocol) in protocols.iter().enumerate() {
        // Envoy joins the names with commas, and splits them again.
        require(
            (1..=MAX_PROTOCOL_LENGTH).contains(&protocol.len()) && !protocol.contains(','),
            &format!("alpnProtocols[{index}]"),
            &format!("must be 1 to {MAX_PROTOCOL_LENGTH} bytes, without a comma"),
        )?;
    }
    Ok(())
}

fn version(field: &str, name: Option<&str>, usual: TlsProtocol) -> Result<TlsProtocol, FieldError> {
    match name {
        None | Some("Auto") => Ok(usual),
        Some("1.0") => Ok(TlsProtocol::TlSv10),
        Some("1.1") => Ok(TlsProtocol::TlSv11),
        Some("1.2") => Ok(TlsProtocol::TlSv12),
        Some("1.3") => Ok(TlsProtocol::TlSv13),
        Some(_) => Err(FieldError::new(field, "must be Auto, 1.0, 1.1, 1.2 or 1.3")),
    }
}

/// An entry is one cipher, or several that are liked equally, as `[ONE|OTHER]`.
fn check_ciphers(entries: &[String]) -> Result<(), FieldError> {
    let mut count = 0;
    for (index, entry) in entries.iter().enumerate() {
        let group = entry.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let names = group.map_or_else(|| vec![&**entry], |group| group.split('|').collect());
        require(
            names.iter().all(|name| CIPHERS.contains(name)),
            &format!("ciphers[{index}]"),
            &format!("{entry:?} is not one of Envoy's ciphers for TLS 1.0 to 1.2"),
        )?;
        count += names.len();
    }
    require(
        count <= MAX_CIPHERS,
        "ciphers",
        &format!("can name at most {MAX_CIPHERS}"),
    )
}

fn usual_names(
    field: &str,
    names: &[String],
    known: &[&[&str]],
) -> Result<Vec<String>, FieldError> {
    let mut usual = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let Some(found) = known.iter().find(|names| names.contains(&name.as_str())) else {
            let choices: Vec<_> = known.iter().map(|names| names[0]).collect();
            return Err(FieldError::new(
                format!("{field}[{index}]"),
                format!("{name:?} is not one of {}", choices.join(", ")),
            ));
        };
        if !usual.iter().any(|earlier| earlier == found[0]) {
            usual.push(found[0].to_owned());
        }
    }
    Ok(usual)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(names: &[&str]) -> Vec<String> {
        names.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn the_least_version_cannot_be_above_the_greatest() {
        let check = |min_version, max_version| {
            let parameters = TlsParameters {
                min_version,
                max_version,
                ..Default::default()
            };
            parameters.check().map(drop).map_err(|error| error.path)
        };
        assert_eq!(check(Some("1.0"), Some("1.1")), Ok(()));
        assert_eq!(check(Some("1.3"), Some("Auto")), Ok(()));
        assert_eq!(check(None, Some("1.1")), Err("minVersion".into()));
        assert_eq!(check(None, Some("1.4")), Err("maxVersion".into()));
    }

    #[test]
    fn a_cipher_is_a_name_or_a_group_and_never_a_rule() {
        let good = names(&["AES128-SHA", "[AES256-SHA|TLS_RSA_WITH_AES_128_CBC_SHA]"]);
        assert_eq!(check_ciphers(&good), Ok(()));
        for bad in [
            "",
            "ALL",
            "AES128-SHA:AES256-SHA",
            "AES128-SHA|AES256-SHA",
            "[]",
        ] {
            let error = check_ciphers(&names(&[bad])).unwrap_err();
            assert_eq!(error.path, "ciphers[0]");
        }
    }

    #[test]
    fn a_curve_under_two_names_is_listed_once() {
        let curves = names(&["prime256v1", "X25519", "P-256"]);
        assert_eq!(
            usual_names("ecdhCurves", &curves, CURVES).unwrap(),
            ["P-256", "X25519"]
        );
    }
}
