//! Which certificates and keys Envoy takes. It gets them written anew from what was parsed here, so
//! that it cannot read a file differently than we did.

mod armor;
mod certificate;
mod curve;
mod der;
mod key;
mod ocsp;

use certificate::{Certificate, signed};
use key::{PrivateKey, PublicKey};

const CERTIFICATE: &str = "CERTIFICATE";
const OLD_CERTIFICATE: &str = "X509 CERTIFICATE";
/// OpenSSL's form, where a certificate is followed by what it is and is not trusted for.
const TRUSTED_CERTIFICATE: &str = "TRUSTED CERTIFICATE";
const REVOCATION_LIST: &str = "X509 CRL";

/// 1.2.840.10045.3.1.7
const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7];
/// As many as public CAs allow. They are only compared with other listeners'.
const MAX_DNS_NAMES: usize = 100;

/// A certificate chain and its key, as Envoy is to get them.
pub struct Pair {
    pub chain: String,
    pub key: String,
    /// The end of the first certificate's validity, in seconds since 1970.
    pub expires: i64,
    pub dns_names: Box<[Box<str>]>,
    /// Envoy's QUIC can sign with the key.
    pub suits_quic: bool,
    serial: Vec<u8>,
}

impl Pair {
    /// Whether `response` is an OCSP response about this certificate.
    pub fn can_staple(&self, response: &[u8]) -> bool {
        ocsp::serial(response) == Some(&self.serial)
    }
}

/// Reads a Secret's `tls.crt` and `tls.key`. The errors are fixed text, which cannot quote the key.
pub fn pair(chain: &str, key: &str) -> Result<Pair, &'static str> {
    const BAD_CHAIN: &str = "tls.crt is not PEM certificates";
    const BAD_KEY: &str = "tls.key is not an unencrypted PEM key";
    let (chain, leaf) = read_chain(chain).ok_or(BAD_CHAIN)?;
    let leaf = Certificate::parse(&leaf).ok_or(BAD_CHAIN)?;
    let key = armor::blocks(key)
        .find(|block| key::LABELS.contains(&block.label))
        .and_then(|block| block.decode())
        .ok_or(BAD_KEY)?;
    let key = PrivateKey::parse(&key).ok_or(BAD_KEY)?;
    let public = usable_key(&leaf)?;
    let key = key
        .pem_for(&public)
        .ok_or("tls.key is not the key of tls.crt, or is damaged")?;
    Ok(Pair {
        chain,
        key,
        expires: leaf.expires,
        dns_names: leaf
            .dns_names()
            .take(MAX_DNS_NAMES)
            .map(|name| name.to_ascii_lowercase().into())
            .collect(),
        suits_quic: match public {
            PublicKey::Rsa { .. } => true,
            PublicKey::Ecdsa { curve, .. } => curve.oid == P256,
            PublicKey::Ed25519 { .. } => false,
        },
        serial: leaf.serial.to_vec(),
    })
}

/// The certificates of a `ca.crt`, as Envoy is to get them. `None` if it is not PEM certificates.
///
/// Trust settings and revocation lists stay, since without them Envoy would trust more.
pub fn bundle(text: &str) -> Option<String> {
    let mut clean = String::with_capacity(text.len());
    let mut has_certificate = false;
    for block in armor::blocks(text) {
        match block.label {
            CERTIFICATE | OLD_CERTIFICATE => {
                let der = block.decode()?;
                armor::write(&mut clean, CERTIFICATE, Certificate::parse(&der)?.der);
                has_certificate = true;
            }
            TRUSTED_CERTIFICATE => {
                let der = block.decode()?;
                let settings = &der[Certificate::parse(&der)?.der.len()..];
                if !settings.is_empty() {
                    der::Reader(settings).only(der::SEQUENCE)?;
                }
                armor::write(&mut clean, TRUSTED_CERTIFICATE, &der);
                has_certificate = true;
            }
            REVOCATION_LIST => {
                armor::write(&mut clean, REVOCATION_LIST, signed(&block.decode()?)?.0);
            }
            _ => {}
        }
    }
    has_certificate.then_some(clean)
}

/// The revocation lists of a `ca.crl`, as Envoy is to get them. `None` if it has none, or a damaged
/// one.
pub fn revocation_lists(text: &str) -> Option<String> {
    let mut clean = String::with_capacity(text.len());
    for block in armor::blocks(text).filter(|block| block.label == REVOCATION_LIST) {
        armor::write(&mut clean, REVOCATION_LIST, signed(&block.decode()?)?.0);
    }
    (!clean.is_empty()).then_some(clean)
}

/// The chain's PEM, and its first certificate's DER.
fn read_chain(text: &str) -> Option<(String, Vec<u8>)> {
    let (mut clean, mut leaf) = (String::new(), None);
    for block in armor::blocks(text) {
        if let CERTIFICATE | OLD_CERTIFICATE | TRUSTED_CERTIFICATE = block.label {
            let der = block.decode()?;
            armor::write(&mut clean, CERTIFICATE, Certificate::parse(&der)?.der);
            leaf.get_or_insert(der);
        }
    }
    Some((clean, leaf?))
}

fn usable_key<'a>(leaf: &Certificate<'a>) -> Result<PublicKey<'a>, &'static str> {
    match leaf.common_name {
        Some([]) => return Err("tls.crt has an empty common name"),
        None if !leaf.has_alternative_name() => {
            return Err("tls.crt has neither a common name nor a subject alternative name");
        }
        _ => {}
    }
    let key = PublicKey::parse(leaf.key_algorithm, leaf.key_bits).ok_or(
        "Envoy needs an RSA key of 2048 to 16384 bits, an ECDSA key on P-256, P-384 or P-521, \
         or an Ed25519 key",
    )?;
    if matches!(key, PublicKey::Ecdsa { .. }) && !leaf.may_sign() {
        return Err("tls.crt has an ECDSA key, and its key usage lacks digitalSignature");
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair, KeyUsagePurpose, SignatureAlgorithm};

    use super::*;

    fn params() -> CertificateParams {
        CertificateParams::new(["a.example".into()]).unwrap()
    }

    fn issue(params: &CertificateParams, algorithm: &'static SignatureAlgorithm) -> [String; 2] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
    }

    fn usual() -> [String; 2] {
        issue(&params(), &rcgen::PKCS_ECDSA_P256_SHA256)
    }

    #[test]
    fn only_a_certificates_own_key_passes() {
        let algorithms = [
            &rcgen::PKCS_ECDSA_P256_SHA256,
            &rcgen::PKCS_ECDSA_P256_SHA256,
            &rcgen::PKCS_ECDSA_P384_SHA384,
            &rcgen::PKCS_ED25519,
            &rcgen::PKCS_ED25519,
        ];
        let all = algorithms.map(|algorithm| issue(&params(), algorithm));
        for [chain, own] in &all {
            for [_, key] in &all {
                let mismatch = "tls.key is not the key of tls.crt, or is damaged";
                assert_eq!(pair(chain, key).err(), (key != own).then_some(mismatch));
            }
        }
    }

    #[test]
    fn any_layout_gives_the_clean_file() {
        let ([leaf, key], [issuer, _]) = (usual(), usual());
        let chain = format!("{leaf}{issuer}");
        let parameters = "-----BEGIN EC PARAMETERS-----\nAAAA\n-----END EC PARAMETERS-----\n";
        let file = format!("{parameters}{leaf}{key}{issuer}");
        for layout in [
            file.clone(),
            file.replace("-\n-", "--"),
            file.replace('\n', "\n\n"),
            file.replace('\n', "\r\n"),
            file.replace('\n', "\r"),
            file.replace('\n', " "),
            file.replace('\n', " \n\t  "),
            file.replace("-----BEGIN", "\u{feff}-----BEGIN"),
            file.replace("-----BEGIN", "subject=é\n-----\n# A comment\n-----BEGIN"),
            format!("{}junk", file.trim_end()),
        ] {
            let read = pair(&layout, &layout).expect(&layout);
            assert_eq!([&read.chain, &read.key], [&chain, &key]);
            assert_eq!(bundle(&layout).as_ref(), Some(&chain));
        }
    }

    #[test]
    fn a_certificate_that_is_commented_out_is_not_trusted() {
        let ([old, _], [new, _]) = (usual(), usual());
        assert_eq!(bundle(&format!("# {old}{new}")), Some(new));
    }

    #[test]
    fn a_block_that_is_cut_short_fails_its_file() {
        let [whole, key] = usual();
        let cut = &whole[..whole.len() / 2];
        for file in [
            format!("{whole}{cut}"),
            format!("{cut}\n{whole}"),
            format!("{whole}{cut}\n-----END CERTIFICATE-----\n"),
            key.clone(),
        ] {
            assert_eq!(bundle(&file), None);
            let error = pair(&file, &key).err();
            assert_eq!(error, Some("tls.crt is not PEM certificates"));
        }
        let error = pair(&whole, &key[..key.len() / 2]).err();
        assert_eq!(error, Some("tls.key is not an unencrypted PEM key"));
    }

    #[test]
    fn expiry_is_the_first_certificates() {
        let mut params = params();
        params.not_after = rcgen::date_time_ymd(2001, 9, 9);
        let [leaf, key] = issue(&params, &rcgen::PKCS_ECDSA_P256_SHA256);
        let read = pair(&(leaf + &usual()[0]), &key).unwrap();
        assert_eq!(read.expires, 999_993_600);
    }

    #[test]
    fn an_ecdsa_key_must_be_allowed_to_sign() {
        let mut params = params();
        params.key_usages = vec![KeyUsagePurpose::KeyAgreement];
        let [chain, key] = issue(&params, &rcgen::PKCS_ECDSA_P256_SHA256);
        assert!(pair(&chain, &key).is_err_and(|error| error.contains("digitalSignature")));
    }
}
