//! Reads a small file as text, however an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Room for a list of 100,000 topics.
const MAX_FILE_BYTES: u64 = 8 << 20;

pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    decode(&bytes).ok_or_else(|| io::Error::other("it is not text in UTF-8, Latin-1, or UTF-16 with a byte-order mark"))
}

/// A byte-order mark decides. Without one, bytes that are not UTF-8 are Latin-1, as Java takes every file to be.
fn decode(bytes: &[u8]) -> Option<String> {
    let unmarked = if str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
    let (text, _, is_malformed) = unmarked.decode(bytes);
    (!is_malformed && !text.contains('\0')).then(|| text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let little: Vec<u8> = "\u{FEFF}a=é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = "\u{FEFF}a=é".encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["a=é".as_bytes(), "\u{FEFF}a=é".as_bytes(), &little, &big, b"a=\xE9"] {
            assert_eq!(decode(bytes).as_deref(), Some("a=é"), "{bytes:?}");
        }
        assert_eq!(decode(&little[2..]), None);
    }

    #[test]
    fn a_file_without_end_is_refused() {
        assert!(read(Path::new("/dev/zero")).unwrap_err().to_string().contains("8 MiB"));
    }
}
