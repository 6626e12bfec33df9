//! Certificates, checked here because Envoy would reject more than the one that is wrong.

use std::sync::Arc;

use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::{parse_x509_certificate, public_key::PublicKey};

use super::reader::Reader;
use crate::{
    api::{Kind, Reference},
    model::{Certificate, Problem},
};

/// The least that Envoy takes.
const MIN_RSA_BITS: usize = 2048;
const MIN_EC_BITS: usize = 256;

/// The most that ring can load.
const RING_MAX_RSA_BITS: usize = 4096;
const RING_MAX_EC_BITS: usize = 384;

/// Resolves a reference to a certificate and its key. `invalid` is the reason to give for a bad
/// one.
pub fn certificate(
    reader: &mut Reader,
    from: (Kind, &str),
    reference: &Reference,
    invalid: &'static str,
) -> Result<Arc<Certificate>, Problem> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    if reference.kind_or(Kind::Secret) != Some(Kind::Secret) {
        return Err(Problem::new(invalid, format!("{key} must be a Secret")));
    }
    reader.permit(from, (Kind::Secret, &key))?;
    let material = reader
        .material(Kind::Secret, &key)
        .map_err(|error| Problem::new(invalid, error))?;
    let refuse = |error: &str| Problem::new(invalid, format!("Secret {key}: {error}"));
    let (chain, private_key) = material
        .certificate
        .clone()
        .zip(material.key.clone())
        .ok_or_else(|| refuse("needs tls.crt and tls.key"))?;
    check_pair(&chain, &private_key).map_err(refuse)?;
    Ok(Arc::new(Certificate {
        name: key.to_string().into(),
        chain,
        key: private_key,
    }))
}

/// The reasons that a CA reference can fail with.
pub struct CaReasons {
    /// It names neither a ConfigMap nor a Secret.
    pub kind: &'static str,
    /// The object is missing, or holds no certificates.
    pub content: &'static str,
}

pub struct CaBundle {
    /// The valid entries, joined.
    pub pem: String,
    /// The first entry that is not valid.
    pub unresolved: Option<Problem>,
}

pub fn ca_bundle(
    reader: &mut Reader,
    from: (Kind, &str),
    references: &[Reference],
    reasons: &CaReasons,
) -> CaBundle {
    let mut bundle = CaBundle {
        pem: String::new(),
        unresolved: None,
    };
    for reference in references {
        match ca_entry(reader, from, reference, reasons) {
            Ok(pem) => bundle.pem.extend([pem.trim_end(), "\n"]),
            Err(problem) => {
                bundle.unresolved.get_or_insert(problem);
            }
        }
    }
    bundle
}

fn ca_entry<'a>(
    reader: &mut Reader<'a>,
    from: (Kind, &str),
    reference: &Reference,
    reasons: &CaReasons,
) -> Result<&'a str, Problem> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    let Some(kind @ (Kind::ConfigMap | Kind::Secret)) = reference.kind_or(Kind::ConfigMap) else {
        return Err(Problem::new(
            reasons.kind,
            format!("{key} must be a ConfigMap or a Secret"),
        ));
    };
    reader.permit(from, (kind, &key))?;
    let material = reader
        .material(kind, &key)
        .map_err(|error| Problem::new(reasons.content, error))?;
    match material.ca.as_deref() {
        Some(pem) if parse_chain(pem).is_some() => Ok(pem),
        _ => Err(Problem::new(
            reasons.content,
            format!("{kind} {key}: ca.crt is missing or is not PEM certificates"),
        )),
    }
}

fn parse_chain(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .ok()?;
    (!chain.is_empty() && chain.iter().all(|der| parse_x509_certificate(der).is_ok()))
        .then_some(chain)
}

/// The errors are fixed text: a parser's own could quote the key.
fn check_pair(chain: &str, key: &str) -> Result<(), &'static str> {
    const NOT_PEM: &str = "tls.crt is not PEM certificates";
    let chain = parse_chain(chain).ok_or(NOT_PEM)?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| "tls.key is not an unencrypted PEM key")?;
    let (_, leaf) = parse_x509_certificate(&chain[0]).map_err(|_| NOT_PEM)?;
    if leaf.subject().iter_common_name().next().is_none()
        && !matches!(leaf.subject_alternative_name(), Ok(Some(_)))
    {
        return Err("tls.crt has neither a common name nor a subject alternative name");
    }
    let (public, beyond_ring) = match leaf.public_key().parsed() {
        Ok(PublicKey::RSA(rsa)) if rsa.key_size() >= MIN_RSA_BITS => {
            (rsa.modulus.to_vec(), rsa.key_size() > RING_MAX_RSA_BITS)
        }
        Ok(PublicKey::EC(point)) if point.key_size() >= MIN_EC_BITS => {
            (point.data().to_vec(), point.key_size() > RING_MAX_EC_BITS)
        }
        _ => {
            return Err(
                "Envoy needs an RSA key of 2048 bits or more, or an ECDSA key on P-256, P-384 or P-521",
            );
        }
    };
    // A private key's encoding holds its public half, which is all there is to go by where ring
    // cannot load the key or parse the certificate.
    let holds_public_half = key
        .secret_der()
        .windows(public.len())
        .any(|window| window == public);
    let matches = match any_supported_type(&key)
        .map(|signer| CertifiedKey::new(chain.clone(), signer).keys_match())
    {
        Ok(Ok(())) => true,
        Ok(Err(_)) => holds_public_half,
        Err(_) => beyond_ring && holds_public_half,
    };
    if matches {
        Ok(())
    } else {
        Err("tls.key is not the key of tls.crt")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(algorithm: &'static rcgen::SignatureAlgorithm) -> (String, String) {
        let key = rcgen::KeyPair::generate_for(algorithm).unwrap();
        (
            rcgen::CertificateParams::new(["a.example".into()])
                .unwrap()
                .self_signed(&key)
                .unwrap()
                .pem(),
            key.serialize_pem(),
        )
    }

    #[test]
    fn only_a_matching_pair_that_envoy_can_load_passes() {
        let (chain, key) = pair(&rcgen::PKCS_ECDSA_P256_SHA256);
        assert_eq!(check_pair(&chain, &key), Ok(()));
        assert_eq!(
            check_pair(&chain, &pair(&rcgen::PKCS_ECDSA_P256_SHA256).1),
            Err("tls.key is not the key of tls.crt")
        );
        assert!(check_pair("text", &key).is_err() && check_pair(&chain, &chain).is_err());
        let (chain, key) = pair(&rcgen::PKCS_ED25519);
        assert!(
            check_pair(&chain, &key)
                .unwrap_err()
                .starts_with("Envoy needs")
        );
    }
}
