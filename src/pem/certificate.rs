//! The fields of an X.509 certificate that decide whether Envoy loads it.

use x509_parser::{prelude::FromDer, time::ASN1Time};

use super::der::{
    Algorithm, BIT_STRING, BOOLEAN, Element, GENERALIZED_TIME, INTEGER, OCTET_STRING, OID, Reader,
    SEQUENCE, SET, UTC_TIME, ensure, explicit, implicit,
};

/// 2.5.4.3
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
/// 2.5.29.15
const KEY_USAGE: &[u8] = &[0x55, 29, 15];
/// 2.5.29.17
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 29, 17];
const DNS_NAME: u8 = implicit(2);
/// DNS names, URIs and IP addresses.
const USABLE_NAMES: [u8; 3] = [DNS_NAME, implicit(6), implicit(7)];
const DIGITAL_SIGNATURE: u8 = 0x80;
/// As it is encoded.
const VERSION_3: u8 = 2;

pub struct Certificate<'a> {
    /// Without whatever followed it.
    pub der: &'a [u8],
    pub serial: &'a [u8],
    /// In seconds since 1970.
    pub expires: i64,
    pub key_algorithm: Algorithm<'a>,
    /// The content of a bit string.
    pub key_bits: &'a [u8],
    pub common_name: Option<&'a [u8]>,
    extensions: Extensions<'a>,
}

#[derive(Default)]
struct Extensions<'a> {
    key_usage: Option<&'a [u8]>,
    alternative_names: Option<&'a [u8]>,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let (der, mut fields) = signed(der)?;
        let version = version(&mut fields)?;
        let serial = fields.take(INTEGER)?;
        let _signature = fields.algorithm()?;
        let _issuer = Name::read(&mut fields)?;
        let mut validity = fields.enter(SEQUENCE)?;
        let (_starts, expires) = (time(&mut validity)?, time(&mut validity)?);
        validity.end()?;
        let subject = Name::read(&mut fields)?;
        let mut key = fields.enter(SEQUENCE)?;
        let (key_algorithm, key_bits) = (key.algorithm()?, key.only(BIT_STRING)?);
        for unique_id in [implicit(1), implicit(2)] {
            if version > 0 && fields.is_at(unique_id) {
                fields.any()?;
            }
        }
        let extensions = match version {
            _ if fields.is_empty() => Extensions::default(),
            VERSION_3 => Extensions::parse(fields.only(explicit(3))?)?,
            _ => return None,
        };
        Some(Self {
            der,
            serial,
            expires,
            key_algorithm,
            key_bits,
            common_name: subject.common_name,
            extensions,
        })
    }

    fn alternative_names(&self) -> impl Iterator<Item = Element<'a>> {
        let names = self.extensions.alternative_names.unwrap_or_default();
        let mut names = Reader(names).enter(SEQUENCE);
        std::iter::from_fn(move || names.as_mut()?.any())
    }

    pub fn has_alternative_name(&self) -> bool {
        self.alternative_names()
            .any(|name| USABLE_NAMES.contains(&name.tag))
    }

    pub fn dns_names(&self) -> impl Iterator<Item = &'a str> {
        let names = self.alternative_names().filter(|name| name.tag == DNS_NAME);
        names.filter_map(|name| str::from_utf8(name.content).ok())
    }

    pub fn may_sign(&self) -> bool {
        self.extensions.key_usage.is_none_or(|usage| {
            let bits = Reader(usage).only(BIT_STRING);
            matches!(bits, Some([_, first, ..]) if first & DIGITAL_SIGNATURE != 0)
        })
    }
}

/// A certificate or a revocation list at the start of `der`, and the fields that it signs.
pub fn signed(der: &[u8]) -> Option<(&[u8], Reader<'_>)> {
    let outer = Reader(der).any().filter(|outer| outer.tag == SEQUENCE)?;
    let mut parts = Reader(outer.content);
    let fields = parts.enter(SEQUENCE)?;
    parts.algorithm()?;
    parts.only(BIT_STRING)?;
    Some((outer.whole, fields))
}

fn version(fields: &mut Reader) -> Option<u8> {
    if !fields.is_at(explicit(0)) {
        return Some(0);
    }
    match fields.enter(explicit(0))?.only(INTEGER)? {
        [version @ ..=VERSION_3] => Some(*version),
        _ => None,
    }
}

fn time(validity: &mut Reader) -> Option<i64> {
    let time = validity.any()?;
    let digits = time.content.iter().take_while(|c| c.is_ascii_digit());
    let digits = digits.count();
    // The library would also take a time with no seconds, or with fractions of one.
    ensure(matches!(
        (time.tag, digits, &time.content[digits..]),
        (UTC_TIME, 12, b"Z" | [b'+' | b'-', _, _, _, _]) | (GENERALIZED_TIME, 14, b"Z")
    ))?;
    Some(ASN1Time::from_der(time.whole).ok()?.1.timestamp())
}

struct Name<'a> {
    /// The first.
    common_name: Option<&'a [u8]>,
}

impl<'a> Name<'a> {
    fn read(fields: &mut Reader<'a>) -> Option<Self> {
        let mut sets = fields.enter(SEQUENCE)?;
        let mut common_name = None;
        while !sets.is_empty() {
            let mut attributes = sets.enter(SET)?;
            while !attributes.is_empty() {
                let mut attribute = attributes.enter(SEQUENCE)?;
                let (oid, value) = (attribute.take(OID)?, attribute.any()?);
                attribute.end()?;
                if oid == COMMON_NAME {
                    common_name.get_or_insert(value.content);
                }
            }
        }
        Some(Self { common_name })
    }
}

impl<'a> Extensions<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        let mut list = Reader(Reader(der).only(SEQUENCE)?);
        let mut found = Self::default();
        while !list.is_empty() {
            let mut extension = list.enter(SEQUENCE)?;
            let oid = extension.take(OID)?;
            if extension.is_at(BOOLEAN) {
                let _critical = extension.any()?;
            }
            let value = extension.only(OCTET_STRING)?;
            match oid {
                KEY_USAGE => found.key_usage = Some(value),
                ALTERNATIVE_NAMES => found.alternative_names = Some(value),
                _ => {}
            }
        }
        Some(found)
    }
}
