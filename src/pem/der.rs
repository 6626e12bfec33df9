//! Reads DER as strictly as Envoy's TLS library does, and allocates nothing.

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const NULL: u8 = 0x05;
pub const OID: u8 = 0x06;
pub const ENUMERATED: u8 = 0x0a;
const UTF8_STRING: u8 = 0x0c;
pub const UTC_TIME: u8 = 0x17;
pub const GENERALIZED_TIME: u8 = 0x18;
const UNIVERSAL_STRING: u8 = 0x1c;
const BMP_STRING: u8 = 0x1e;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

const CONSTRUCTED: u8 = 0x20;
const CONTEXT: u8 = 0x80;
/// As a tag's low bits, it says that more bytes follow. No certificate or key has such a tag.
const LONG_TAG: u8 = 0x1f;

/// The tag `[number]` of a plain value.
pub const fn implicit(number: u8) -> u8 {
    CONTEXT | number
}

/// The tag `[number]` around other elements.
pub const fn explicit(number: u8) -> u8 {
    CONTEXT | CONSTRUCTED | number
}

#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub tag: u8,
    pub content: &'a [u8],
    /// With its tag and length.
    pub whole: &'a [u8],
}

/// The elements that are still to be read.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn end(self) -> Option<()> {
        ensure(self.is_empty())
    }

    pub fn is_at(self, tag: u8) -> bool {
        self.0.first() == Some(&tag)
    }

    pub fn any(&mut self) -> Option<Element<'a>> {
        let (tag, length, rest) = match *self.0 {
            [tag, length @ 0..=0x7f, ref rest @ ..]
            | [tag, 0x81, length @ 0x80..=0xff, ref rest @ ..] => (tag, length.into(), rest),
            [tag, 0x82, a @ 1..=0xff, b, ref rest @ ..] => {
                (tag, u32::from_be_bytes([0, 0, a, b]), rest)
            }
            [tag, 0x83, a @ 1..=0xff, b, c, ref rest @ ..] => {
                (tag, u32::from_be_bytes([0, a, b, c]), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length as usize)?;
        ensure(is_well_formed(tag, content))?;
        let whole = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Some(Element {
            tag,
            content,
            whole,
        })
    }

    /// The content of the next element, which must have this tag.
    pub fn take(&mut self, tag: u8) -> Option<&'a [u8]> {
        ensure(self.is_at(tag))?;
        Some(self.any()?.content)
    }

    pub fn enter(&mut self, tag: u8) -> Option<Self> {
        self.take(tag).map(Self)
    }

    /// The content of the only element that is left.
    pub fn only(mut self, tag: u8) -> Option<&'a [u8]> {
        self.take(tag).filter(|_| self.is_empty())
    }

    pub fn algorithm(&mut self) -> Option<Algorithm<'a>> {
        let mut fields = self.enter(SEQUENCE)?;
        let oid = fields.take(OID)?;
        // Malformed parameters stay unread, and so fail the next line.
        let parameters = fields.any();
        fields.end()?;
        Some(Algorithm { oid, parameters })
    }
}

#[derive(Clone, Copy)]
pub struct Algorithm<'a> {
    pub oid: &'a [u8],
    pub parameters: Option<Element<'a>>,
}

pub fn ensure(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn is_well_formed(tag: u8, content: &[u8]) -> bool {
    match tag {
        SEQUENCE | SET => true,
        BOOLEAN => content.len() == 1,
        INTEGER => !matches!(content, [] | [0, 0..=0x7f, ..] | [0xff, 0x80..=0xff, ..]),
        BIT_STRING => match content {
            [unused @ ..8, .., last] => last.trailing_zeros() >= u32::from(*unused),
            _ => content == [0],
        },
        NULL => content.is_empty(),
        OID => is_oid(content),
        UTF8_STRING => str::from_utf8(content).is_ok(),
        BMP_STRING => content.len().is_multiple_of(2),
        UNIVERSAL_STRING => content.len().is_multiple_of(4),
        // Zero is reserved, and the other numbers are of types that must be constructed. In a
        // certificate or key, only sequences and sets are.
        0 | 8 | 11 | 16 | 17 | 29 | CONSTRUCTED..0x40 => false,
        _ => tag & LONG_TAG != LONG_TAG,
    }
}

/// Numbers in base 128, with no leading zeros. A byte's high bit says that another follows.
fn is_oid(content: &[u8]) -> bool {
    let mut is_between_numbers = true;
    for &byte in content {
        if is_between_numbers && byte == 0x80 {
            return false;
        }
        is_between_numbers = byte < 0x80;
    }
    is_between_numbers && !content.is_empty()
}
