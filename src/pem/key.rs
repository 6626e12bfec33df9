//! Whether Envoy takes a certificate's public key, and whether a private key is its other half.

use rustls::{crypto::ring::sign::any_supported_type, pki_types::PrivateKeyDer};
use x509_parser::num_bigint::BigUint;

use super::{
    armor,
    curve::Curve,
    der::{
        Algorithm, BIT_STRING, Element, INTEGER, NULL, OCTET_STRING, OID, Reader, SEQUENCE, ensure,
        explicit,
    },
};

/// 1.2.840.113549.1.1.1
const RSA: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 1];
/// 1.2.840.10045.2.1
const ECDSA: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 2, 1];
/// 1.3.101.112
const ED25519: &[u8] = &[0x2b, 101, 112];

const RSA_MODULUS_BITS: std::ops::RangeInclusive<u64> = 2048..=16384;
const RSA_EXPONENT_BITS: std::ops::RangeInclusive<u64> = 2..=33;
/// What comes before an Ed25519 seed in the first version of PKCS #8.
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

const PKCS1_LABEL: &str = "RSA PRIVATE KEY";
const SEC1_LABEL: &str = "EC PRIVATE KEY";
const PKCS8_LABEL: &str = "PRIVATE KEY";
pub const LABELS: [&str; 3] = [PKCS1_LABEL, SEC1_LABEL, PKCS8_LABEL];

pub enum PublicKey<'a> {
    Rsa { modulus: BigUint, exponent: BigUint },
    Ecdsa { curve: &'a Curve, point: &'a [u8] },
    Ed25519 { point: &'a [u8] },
}

impl<'a> PublicKey<'a> {
    /// `None` if Envoy does not take it.
    pub fn parse(algorithm: Algorithm, bits: &'a [u8]) -> Option<Self> {
        let bytes = bits.strip_prefix(&[0])?;
        match (algorithm.oid, algorithm.parameters) {
            (RSA, Some(Element { tag: NULL, .. })) => {
                let mut fields = Reader(Reader(bytes).only(SEQUENCE)?);
                let (modulus, exponent) = (natural(&mut fields)?, natural(&mut fields)?);
                fields.end()?;
                ensure(RSA_MODULUS_BITS.contains(&modulus.bits()))?;
                ensure(RSA_EXPONENT_BITS.contains(&exponent.bits()))?;
                Some(Self::Rsa { modulus, exponent })
            }
            (ECDSA, Some(name @ Element { tag: OID, .. })) => Some(Self::Ecdsa {
                curve: Curve::named(name.content)?,
                point: bytes,
            }),
            (ED25519, None) => Some(Self::Ed25519 { point: bytes }),
            _ => None,
        }
    }
}

pub struct PrivateKey<'a> {
    /// What the content is, whatever its label said.
    label: &'static str,
    der: &'a [u8],
    /// Only PKCS #8 has one.
    algorithm: Option<Algorithm<'a>>,
    /// The key in its algorithm's own form.
    inner: &'a [u8],
}

impl<'a> PrivateKey<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let outer = Reader(der).any().filter(|outer| outer.tag == SEQUENCE)?;
        let mut fields = Reader(outer.content);
        let version = fields.take(INTEGER)?;
        let (label, algorithm, inner) = if fields.is_at(INTEGER) {
            (PKCS1_LABEL, None, outer.whole)
        } else if fields.is_at(OCTET_STRING) {
            (SEC1_LABEL, None, outer.whole)
        } else {
            let algorithm = fields.algorithm()?;
            ensure(version == [0] || algorithm.oid == ED25519)?;
            (PKCS8_LABEL, Some(algorithm), fields.take(OCTET_STRING)?)
        };
        Some(Self {
            label,
            der: outer.whole,
            algorithm,
            inner,
        })
    }

    /// The key's PEM, if it is whole and belongs to `public`.
    pub fn pem_for(&self, public: &PublicKey) -> Option<String> {
        let der = match public {
            PublicKey::Rsa { modulus, exponent } => {
                self.check_rsa(modulus, exponent)?;
                self.der.to_vec()
            }
            PublicKey::Ecdsa { curve, point } => {
                self.check_ecdsa(curve, point)?;
                self.der.to_vec()
            }
            PublicKey::Ed25519 { point } => self.plain_ed25519(point)?,
        };
        let mut text = String::new();
        armor::write(&mut text, self.label, &der);
        Some(text)
    }

    fn check_rsa(&self, modulus: &BigUint, exponent: &BigUint) -> Option<()> {
        if let Some(algorithm) = self.algorithm {
            ensure(algorithm.oid == RSA && algorithm.parameters?.tag == NULL)?;
        }
        let mut fields = Reader(Reader(self.inner).only(SEQUENCE)?);
        // The other version is for more than two primes.
        ensure(fields.take(INTEGER)? == [0])?;
        ensure(natural(&mut fields)? == *modulus && natural(&mut fields)? == *exponent)?;
        // The bound keeps the arithmetic cheap.
        let mut next = || natural(&mut fields).filter(|number| number < modulus);
        let (secret, p, q) = (next()?, next()?, next()?);
        let (p_secret, q_secret, q_inverse) = (next()?, next()?, next()?);
        fields.end()?;
        // From here on, both factors are known to be more than one.
        ensure(&p * &q == *modulus)?;
        for (factor, reduced) in [(&p, p_secret), (&q, q_secret)] {
            let order = factor - 1_u8;
            ensure(&secret % &order == reduced && is_inverse(&reduced, exponent, &order))?;
        }
        ensure(is_inverse(&q_inverse, &q, &p))
    }

    fn check_ecdsa(&self, curve: &Curve, point: &[u8]) -> Option<()> {
        // A curve that is spelled out is left to the comparison of points.
        let is_curve = |parameters: Element| {
            parameters.tag == SEQUENCE || (parameters.tag, parameters.content) == (OID, curve.oid)
        };
        let mut fields = Reader(Reader(self.inner).only(SEQUENCE)?);
        ensure(fields.take(INTEGER)? == [1])?;
        let secret = fields.take(OCTET_STRING)?;
        if let Some(algorithm) = self.algorithm {
            ensure(algorithm.oid == ECDSA && is_curve(algorithm.parameters?))?;
        }
        if self.algorithm.is_none() || fields.is_at(explicit(0)) {
            ensure(is_curve(fields.enter(explicit(0))?.any()?))?;
        }
        let mut stated = point;
        if !fields.is_empty() {
            let bits = Reader(fields.only(explicit(1))?).only(BIT_STRING)?;
            stated = bits.strip_prefix(&[0])?;
        }
        if stated == point && ring_derives(self.der, point) {
            return Some(());
        }
        let derived = curve.public_point(secret)?;
        ensure(derived.is_encoded_as(point) && derived.is_encoded_as(stated))
    }

    /// Envoy cannot read the second version of PKCS #8, which adds the public half.
    fn plain_ed25519(&self, point: &[u8]) -> Option<Vec<u8>> {
        ensure(self.algorithm?.oid == ED25519)?;
        let seed: &[u8; 32] = Reader(self.inner).only(OCTET_STRING)?.try_into().ok()?;
        let der = [ED25519_PREFIX, seed].concat();
        ring_derives(&der, point).then_some(der)
    }
}

/// Whether ring can load the key, and finds that `point` is its public half.
fn ring_derives(der: &[u8], point: &[u8]) -> bool {
    let derives = || {
        let key = any_supported_type(&PrivateKeyDer::try_from(der).ok()?).ok()?;
        let public = key.public_key()?;
        let mut fields = Reader(&public).enter(SEQUENCE)?;
        fields.algorithm()?;
        ensure(fields.only(BIT_STRING)?.strip_prefix(&[0])? == point)
    };
    derives().is_some()
}

fn natural(fields: &mut Reader) -> Option<BigUint> {
    let bytes = fields.take(INTEGER)?;
    matches!(bytes, [..0x80, ..]).then(|| BigUint::from_bytes_be(bytes))
}

fn is_inverse(inverse: &BigUint, of: &BigUint, modulus: &BigUint) -> bool {
    inverse < modulus && inverse * of % modulus == BigUint::from(1_u8)
}
