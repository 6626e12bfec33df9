//! RE2's syntax, one token at a time.

use super::names::{is_posix_class, is_unicode_class};

/// A size is a rough count of the compiled program's instructions, where a literal has one.
const UNICODE_CLASS_SIZE: usize = 200;
const CLASS_BYTES_PER_SIZE: usize = 16;
/// RE2 takes braces around a longer number for literal text.
const MAX_COUNT_DIGITS: usize = 9;

const BAD_ESCAPE: &str = "invalid escape sequence";
const BAD_NAME: &str = "a group's name must be a word";
const BAD_FLAGS: &str = "only the flags i, m, s and U exist, and no lookaround";
const UNCLOSED_CLASS: &str = "missing ]";
const UNKNOWN_CLASS: &str = "unknown class of characters";

/// How Envoy has RE2 read a pattern's bytes.
#[derive(Clone, Copy)]
pub enum Encoding {
    Latin1,
    Utf8,
}

pub enum Token {
    /// Something that can be repeated, with its size.
    Atom(usize),
    /// So many literals, each an atom of its own.
    Literals(usize),
    /// With the number of copies that the program needs.
    Repeat(usize),
    Open,
    Close,
    Or,
    Flags,
}

pub struct Tokens<'a> {
    /// What is still to be read.
    rest: &'a [u8],
    encoding: Encoding,
    /// Whether a search for `:]` has failed. Repeating it would take quadratic time.
    lacks_posix_end: bool,
    /// Whether the other encoding could have read what was read so far differently.
    pub depends_on_encoding: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(pattern: &'a str, encoding: Encoding) -> Self {
        Self {
            rest: pattern.as_bytes(),
            encoding,
            lacks_posix_end: false,
            depends_on_encoding: false,
        }
    }

    pub fn next(&mut self) -> Result<Option<Token>, &'static str> {
        let Some(first) = self.byte() else {
            return Ok(None);
        };
        Ok(Some(match first {
            b'(' => self.group()?,
            b')' => Token::Close,
            b'|' => Token::Or,
            b'[' => Token::Atom(self.class()?),
            b'\\' => self.escape()?,
            b'*' | b'+' | b'?' => self.repeat(1),
            b'{' => self.braces()?,
            _ => Token::Literals(1 + self.take_while(is_plain).len()),
        }))
    }

    fn byte(&mut self) -> Option<u8> {
        let (first, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(*first)
    }

    fn eat(&mut self, byte: u8) -> bool {
        match self.rest {
            [first, rest @ ..] if *first == byte => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    fn take(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let mut count = 0;
        while count < self.rest.len() && is_wanted(self.rest[count]) {
            count += 1;
        }
        self.take(count)
    }

    /// Takes what comes before `end`, and drops `end`. Takes nothing if there is no `end`.
    fn take_until(&mut self, end: [u8; 2]) -> Option<&'a [u8]> {
        let count = self.rest.windows(2).position(|pair| pair == end)?;
        Some(&self.take(count + 2)[..count])
    }

    fn character(&mut self) -> Option<u32> {
        let first = self.byte()?;
        self.depends_on_encoding |= !first.is_ascii();
        if first.is_ascii() || matches!(self.encoding, Encoding::Latin1) {
            return Some(first.into());
        }
        // The pattern is valid UTF-8, where a first byte has a leading one for each byte.
        let length = first.leading_ones();
        let mut code = u32::from(first & (0x7f >> length));
        for _ in 1..length {
            code = code << 6 | u32::from(self.byte()? & 0x3f);
        }
        Some(code)
    }

    /// After `(`.
    fn group(&mut self) -> Result<Token, &'static str> {
        if !self.eat(b'?') {
            return Ok(Token::Open);
        }
        match self.rest {
            [b'<', b'=' | b'!', ..] => Err(BAD_FLAGS),
            [b'<', rest @ ..] | [b'P', b'<', rest @ ..] => {
                self.rest = rest;
                self.group_name()
            }
            _ => self.flags(),
        }
    }

    fn group_name(&mut self) -> Result<Token, &'static str> {
        loop {
            let character = self.character().and_then(char::from_u32);
            if !character.is_some_and(|c| c.is_alphabetic() || c.is_ascii_digit() || c == '_') {
                return Err(BAD_NAME);
            }
            if self.eat(b'>') {
                return Ok(Token::Open);
            }
        }
    }

    fn flags(&mut self) -> Result<Token, &'static str> {
        let is_flag = |byte| matches!(byte, b'i' | b'm' | b's' | b'U');
        self.take_while(is_flag);
        if self.eat(b'-') && self.take_while(is_flag).is_empty() {
            return Err(BAD_FLAGS);
        }
        match self.byte() {
            Some(b':') => Ok(Token::Open),
            Some(b')') => Ok(Token::Flags),
            _ => Err(BAD_FLAGS),
        }
    }

    fn repeat(&mut self, copies: usize) -> Token {
        // Laziness belongs to the operator, and is no second repetition.
        self.eat(b'?');
        Token::Repeat(copies.max(1))
    }

    /// After `{`, which is a literal unless it starts a well-formed repetition.
    fn braces(&mut self) -> Result<Token, &'static str> {
        let start = self.rest;
        match self.bounds() {
            Some((least, most)) if most < least => Err("a repetition's bounds are reversed"),
            Some((_, most)) => Ok(self.repeat(most)),
            None => {
                self.rest = start;
                Ok(Token::Literals(1))
            }
        }
    }

    /// With no upper bound, the lower one is given twice.
    fn bounds(&mut self) -> Option<(usize, usize)> {
        let least = self.count()?;
        let has_most = self.eat(b',') && self.rest.first() != Some(&b'}');
        let most = if has_most { self.count()? } else { least };
        self.eat(b'}').then_some((least, most))
    }

    fn count(&mut self) -> Option<usize> {
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        if matches!(digits, [] | [b'0', _, ..]) || digits.len() > MAX_COUNT_DIGITS {
            return None;
        }
        let append = |count, digit: &u8| count * 10 + usize::from(digit - b'0');
        Some(digits.iter().fold(0, append))
    }

    /// After `\`, outside a class.
    fn escape(&mut self) -> Result<Token, &'static str> {
        if let [b'A' | b'z' | b'b' | b'B' | b'C', rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(Token::Atom(1));
        }
        if self.eat(b'Q') {
            let quoted = self.take_until(*br"\E");
            let quoted = quoted.unwrap_or_else(|| self.take(self.rest.len()));
            return Ok(Token::Literals(quoted.len()));
        }
        if let Some(extra_size) = self.escaped_class()? {
            return Ok(Token::Atom(extra_size.max(1)));
        }
        self.escaped_character().map(|_| Token::Atom(1))
    }

    /// After `\`. If a class such as `\d` or `\p{Greek}` is next, gives what it adds to a size.
    fn escaped_class(&mut self) -> Result<Option<usize>, &'static str> {
        let name = match self.rest {
            [b'd' | b'D' | b's' | b'S' | b'w' | b'W', rest @ ..] => {
                self.rest = rest;
                return Ok(Some(0));
            }
            [b'p' | b'P', b'{', rest @ ..] => {
                self.rest = rest;
                self.eat(b'^');
                let name = self.take_while(|byte| byte != b'}');
                self.byte().ok_or(UNKNOWN_CLASS)?;
                name
            }
            [b'p' | b'P', _, ..] => &self.take(2)[1..],
            _ => return Ok(None),
        };
        if is_unicode_class(name) {
            Ok(Some(UNICODE_CLASS_SIZE))
        } else {
            Err(UNKNOWN_CLASS)
        }
    }

    /// After `\`.
    fn escaped_character(&mut self) -> Result<u32, &'static str> {
        let code = match self.rest {
            [b'0', ..] | [b'1'..=b'7', b'0'..=b'7', ..] => self.number(8, 1, 3)?,
            [b'x', b'{', rest @ ..] => {
                self.rest = rest;
                let code = self.number(16, 1, usize::MAX)?;
                self.eat(b'}').then_some(code).ok_or(BAD_ESCAPE)?
            }
            _ => match self.byte().ok_or(BAD_ESCAPE)? {
                b'x' => self.number(16, 2, 2)?,
                b'a' => 0x07,
                b't' => 0x09,
                b'n' => 0x0a,
                b'v' => 0x0b,
                b'f' => 0x0c,
                b'r' => 0x0d,
                other if other.is_ascii() && !other.is_ascii_alphanumeric() => other.into(),
                _ => return Err(BAD_ESCAPE),
            },
        };
        if code > u8::MAX.into() {
            return Err(r"Envoy matches bytes, so an escape cannot be above \xff");
        }
        Ok(code)
    }

    fn number(&mut self, radix: u32, fewest: usize, most: usize) -> Result<u32, &'static str> {
        let (mut number, mut digits) = (0_u32, 0);
        while digits < most
            && let Some(byte) = self.rest.get(digits)
            && let Some(digit) = char::from(*byte).to_digit(radix)
        {
            number = number.saturating_mul(radix).saturating_add(digit);
            digits += 1;
        }
        self.take(digits);
        (digits >= fewest).then_some(number).ok_or(BAD_ESCAPE)
    }

    /// After `[`. Gives the class's size.
    fn class(&mut self) -> Result<usize, &'static str> {
        let start = self.rest.len();
        self.eat(b'^');
        // A first `]` is a member.
        let mut extra_size = self.member()?;
        while !self.eat(b']') {
            self.skip_single_members();
            extra_size += self.member()?;
        }
        Ok((start - self.rest.len()).div_ceil(CLASS_BYTES_PER_SIZE) + extra_size)
    }

    /// Only for speed. It leaves a run's last character, which may start a range.
    fn skip_single_members(&mut self) {
        let start = self.rest;
        let run = self.take_while(|byte| !matches!(byte, b'[' | b']' | b'\\' | b'-'));
        let starts_character = |byte: &u8| byte.leading_ones() != 1;
        self.rest = &start[run.iter().rposition(starts_character).unwrap_or(0)..];
    }

    /// Gives what the member adds to its class's size.
    fn member(&mut self) -> Result<usize, &'static str> {
        let start = self.rest;
        match start {
            [b'[', b':', rest @ ..] if !self.lacks_posix_end => {
                self.rest = rest;
                self.eat(b'^');
                match self.take_until(*b":]") {
                    Some(name) if is_posix_class(name) => return Ok(0),
                    Some(_) => return Err(UNKNOWN_CLASS),
                    None => self.lacks_posix_end = true,
                }
            }
            [b'\\', rest @ ..] => {
                self.rest = rest;
                if let Some(extra_size) = self.escaped_class()? {
                    return Ok(extra_size);
                }
            }
            _ => {}
        }
        self.rest = start;
        let low = self.class_character()?;
        if matches!(self.rest, [b'-', next, ..] if *next != b']') {
            self.byte();
            if self.class_character()? < low {
                return Err("a range of characters is reversed");
            }
        }
        Ok(0)
    }

    fn class_character(&mut self) -> Result<u32, &'static str> {
        if self.eat(b'\\') {
            self.escaped_character()
        } else {
            self.character().ok_or(UNCLOSED_CLASS)
        }
    }
}

/// `.`, `^` and `$` are, since each can stand and be repeated wherever a literal can.
fn is_plain(byte: u8) -> bool {
    !matches!(
        byte,
        b'(' | b')' | b'|' | b'[' | b'\\' | b'*' | b'+' | b'?' | b'{'
    )
}
