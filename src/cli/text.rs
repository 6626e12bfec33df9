//! From a file's bytes to text whose lines end in `\n`.

pub struct BadText {
    pub line: usize,
}

/// UTF-16 is what PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Result<String, BadText> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        _ => decode_utf8(bytes)?,
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Joined files each bring their own byte order mark.
    Ok(text.replace("\n\u{feff}", "\n"))
}

fn decode_utf8(bytes: &[u8]) -> Result<String, BadText> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(text.to_owned()),
        Err(error) => {
            let valid = &bytes[..error.valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            Err(BadText { line })
        }
    }
}

fn decode_utf16(bytes: &[u8], to_unit: fn([u8; 2]) -> u16) -> Result<String, BadText> {
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let units: Vec<_> = pairs.iter().copied().map(to_unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => Err(BadText { line: 1 }),
    }
}
