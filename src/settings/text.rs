//! Reads a small file as text, however an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Room for a list of 100,000 topics.
const MAX_FILE_BYTES: u64 = 8 << 20;

pub(super) fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = decode(&bytes).filter(|text| !text.contains('\0'));
    text.ok_or_else(|| io::Error::other("it is not text in UTF-8, Latin-1 or UTF-16"))
}

/// UTF-16 shows by its byte-order mark or by the zero half of the first letter. Bytes that are
/// not UTF-8 are Latin-1, which is what Java takes every file to be.
fn decode(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xFF, 0xFE, ..] | [_, 0, ..] => decode_utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, _, ..] => decode_utf16(bytes, u16::from_be_bytes)?,
        [0xEF, 0xBB, 0xBF, bytes @ ..] | bytes => match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => bytes.iter().copied().map(char::from).collect(),
        },
    };
    Some(text.trim_start_matches('\u{FEFF}').to_owned())
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for mark in ["", "\u{FEFF}"] {
            let text = format!("{mark}a=é");
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big, b"a=\xE9"] {
                assert_eq!(decode(bytes).as_deref(), Some("a=é"), "{bytes:?}");
            }
        }
    }

    #[test]
    fn a_file_without_end_is_refused() {
        assert!(read(Path::new("/dev/zero")).unwrap_err().to_string().contains("8 MiB"));
    }
}
