//! What the rate limit service, the proxies and the controller know each other by. Each has a
//! certificate that it has signed itself, and that lasts: the service reads them only as it starts.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::{Content, Entries};
use crate::{
    controller::{
        certificates::{self, FOR_LIMIT_SERVICE, Resolver},
        state::Shared,
    },
    model::{LimitCredentials, random_key},
};

/// The Secret has `PARTY.crt` and `PARTY.key` for each, and a token. The chart names them too.
const PARTIES: [&str; 3] = ["controller", "proxy", "service"];
const TOKEN: &str = "token";

pub struct Credentials {
    resolver: Arc<Resolver>,
    known: Option<Entries>,
}

impl Credentials {
    pub fn new(resolver: Arc<Resolver>) -> Self {
        Self {
            resolver,
            known: None,
        }
    }
}

impl Content for Credentials {
    fn suffix(&self) -> &'static str {
        "ratelimit"
    }

    fn take_in(&mut self, shared: &Shared, stored: &Entries) {
        let [Some(own), Some(_), Some(_)] = PARTIES.map(|party| identity(stored, party)) else {
            return;
        };
        let Some(token) = stored.get(TOKEN).filter(|token| !token.is_empty()) else {
            return;
        };
        self.resolver.for_limit_service.set(own);
        let mut state = shared.state();
        state.limit_token = Some(token.clone());
        state.engine.put_limit_credentials(LimitCredentials {
            service_certificate: stored["service.crt"].clone(),
            certificate: stored["proxy.crt"].clone(),
            key: stored["proxy.key"].clone(),
        });
        self.known = Some(stored.clone());
    }

    fn wanted(&mut self, _: &Shared) -> Entries {
        let new = || generate().expect("the names and the algorithm are fixed");
        self.known.clone().unwrap_or_else(new)
    }
}

fn identity(stored: &Entries, party: &str) -> Option<CertifiedKey> {
    let pem = |extension| {
        stored
            .get(&format!("{party}.{extension}"))
            .map(String::as_bytes)
    };
    let certificate = CertificateDer::from_pem_slice(pem("crt")?).ok()?;
    let key = PrivateKeyDer::from_pem_slice(pem("key")?).ok()?;
    certificates::certified(certificate, &key).filter(|pair| pair.keys_match().is_ok())
}

fn generate() -> Result<Entries, rcgen::Error> {
    let mut entries = Entries::from([(TOKEN.into(), BASE64_URL_SAFE_NO_PAD.encode(random_key()))]);
    for party in PARTIES {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let name = match party {
            "controller" => FOR_LIMIT_SERVICE.into(),
            _ => format!("{party}.{FOR_LIMIT_SERVICE}"),
        };
        let mut parameters = CertificateParams::new([name.clone()])?;
        parameters.distinguished_name.push(DnType::CommonName, name);
        entries.insert(format!("{party}.crt"), parameters.self_signed(&key)?.pem());
        entries.insert(format!("{party}.key"), key.serialize_pem());
    }
    Ok(entries)
}
