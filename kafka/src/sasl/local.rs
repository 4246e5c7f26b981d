//! What a login finds on this machine: variables and small files.

use std::io::Read;
use std::path::Path;

const LARGEST: u64 = 16 << 20;

/// A variable that is set, and not empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Of a token, a key or a ticket cache.
pub(super) fn read_small(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > LARGEST => Err(format!("{} is larger than 16 MiB", path.display())),
        Ok(_) => Ok(bytes),
        Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
    }
}

/// Without a byte-order mark, or blanks around it.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    Ok(encoding_rs::UTF_8.decode(&read_small(path)?).0.trim().to_owned())
}
