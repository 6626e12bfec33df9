//! TLS towards backends.

use std::{fmt, sync::Arc};

use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3 as pb;

use crate::{
    envoy::Encoded,
    field_error::FieldError,
    model::{
        ca::{CaBundle, CertificateDetails},
        tls_parameters::{TlsParameters, check_alpn},
    },
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UpstreamTls {
    pub hostname: String,
    /// As [`CaBundle::short_text`].
    pub ca: Option<String>,
    /// `None` trusts the image's own.
    pub(crate) bundle: Option<Arc<CaBundle>>,
    pub dns_names: Vec<String>,
    pub uris: Vec<String>,
    /// The name of a [`Certificate`] to present.
    pub client_certificate: Option<Arc<str>>,
    /// That certificate, if it is a Backend's and not the Gateway's.
    pub(crate) own_certificate: Option<Arc<Certificate>>,
    pub(crate) options: TlsOptions,
}

/// What a Backend or an EnvoyProxy can set, and a BackendTLSPolicy cannot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsOptions {
    pub skips_verification: bool,
    pub server_name: ServerName,
    pub parameters: Option<Encoded<pb::TlsParameters>>,
    pub alpn: Vec<String>,
}

/// What is sent as SNI, and looked for in the backend's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ServerName {
    /// [`UpstreamTls::hostname`], unless that is empty.
    #[default]
    Fixed,
    OfRequest,
    OfEndpoint,
}

impl UpstreamTls {
    /// Whether the two differ at most in their client certificates.
    pub(crate) fn verifies_as(&self, other: &Self) -> bool {
        self.hostname == other.hostname
            && self.bundle == other.bundle
            && self.dns_names == other.dns_names
            && self.uris == other.uris
            && self.options == other.options
    }

    pub fn presenting(self, certificate: Option<&Certificate>) -> Self {
        Self {
            client_certificate: certificate.map(|certificate| certificate.name.clone()),
            own_certificate: None,
            ..self
        }
    }
}

/// The fields of these names in a Backend's `tls`, or in an EnvoyProxy's `backendTLS`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handshake {
    pub min_version: Option<String>,
    pub max_version: Option<String>,
    pub ciphers: Vec<String>,
    pub ecdh_curves: Vec<String>,
    pub signature_algorithms: Vec<String>,
    pub alpn_protocols: Vec<String>,
}

impl Handshake {
    /// Each field that is not set comes from `defaults`. An error's path starts at the field.
    pub fn options(&self, defaults: &Self) -> Result<TlsOptions, FieldError> {
        fn text<'a>(own: Option<&'a String>, default: Option<&'a String>) -> Option<&'a str> {
            own.or(default).map(String::as_str)
        }
        fn list<'a>(own: &'a [String], default: &'a [String]) -> &'a [String] {
            if own.is_empty() { default } else { own }
        }
        let parameters = TlsParameters {
            min_version: text(self.min_version.as_ref(), defaults.min_version.as_ref()),
            max_version: text(self.max_version.as_ref(), defaults.max_version.as_ref()),
            ciphers: list(&self.ciphers, &defaults.ciphers),
            ecdh_curves: list(&self.ecdh_curves, &defaults.ecdh_curves),
            signature_algorithms: list(&self.signature_algorithms, &defaults.signature_algorithms),
        }
        .check()?;
        let alpn = list(&self.alpn_protocols, &defaults.alpn_protocols);
        check_alpn(alpn)?;
        let is_usual = parameters == TlsParameters::default().check()?;
        Ok(TlsOptions {
            parameters: (!is_usual).then(|| Encoded::of(&parameters)),
            alpn: alpn.to_vec(),
            ..TlsOptions::default()
        })
    }
}

#[derive(PartialEq, Eq)]
pub struct Certificate {
    pub name: Arc<str>,
    pub chain: String,
    pub key: String,
    pub(crate) details: CertificateDetails,
}

/// Leaves the key out.
impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({})", self.name)
    }
}
