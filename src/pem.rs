//! Which certificates and keys Envoy takes.

use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::{parse_x509_certificate, public_key::PublicKey};

/// The least that Envoy takes.
const MIN_RSA_BITS: usize = 2048;
const MIN_EC_BITS: usize = 256;

/// The most that ring can load.
const RING_MAX_RSA_BITS: usize = 4096;
const RING_MAX_EC_BITS: usize = 384;

/// A certificate chain and its key, as Envoy is to get them.
pub struct Pair {
    pub chain: String,
    pub key: String,
    /// The end of the first certificate's validity, in seconds since 1970.
    pub expires: i64,
}

/// Reads a Secret's `tls.crt` and `tls.key`.
pub fn pair(chain: &str, key: &str) -> Result<Pair, &'static str> {
    check_pair(chain, key)?;
    let certificates = parse_chain(chain).unwrap_or_default();
    let (_, leaf) =
        parse_x509_certificate(&certificates[0]).map_err(|_| "tls.crt is not PEM certificates")?;
    Ok(Pair {
        chain: chain.into(),
        key: key.into(),
        expires: leaf.validity().not_after.timestamp(),
    })
}

/// The certificates of a `ca.crt`, as Envoy is to get them. `None` if it is not PEM certificates.
pub fn bundle(text: &str) -> Option<String> {
    parse_chain(text).map(|_| format!("{}\n", text.trim_end()))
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
