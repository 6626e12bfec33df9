//! From a file's bytes to text whose lines end in `\n`.

pub struct BadText {
    pub line: usize,
}

/// A byte order mark can say UTF-16, which is what PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Result<String, BadText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed {
        let is_sound = |line: &&str| !line.contains(char::REPLACEMENT_CHARACTER);
        let line = 1 + text.lines().take_while(is_sound).count();
        return Err(BadText { line });
    }
    // Joined files each bring their own byte order mark.
    Ok(text.replace("\n\u{feff}", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Result<String, usize> {
        decode(bytes).map_err(|BadText { line }| line)
    }

    #[test]
    fn each_encoding_gives_the_same_text_and_the_line_of_a_bad_byte() {
        let text = "\u{feff}é\r\n\u{feff}😀\rc";
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        let encodings: [Vec<u8>; 3] = [
            text.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for mut bytes in encodings {
            assert_eq!(decoded(&bytes), Ok("é\n😀\nc".into()));
            bytes.push(0xff);
            assert_eq!(decoded(&bytes), Err(3));
        }
    }
}
