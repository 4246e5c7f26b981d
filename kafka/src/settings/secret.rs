//! Passwords, keys and tokens, which print as `[hidden]`, and the settings that hold them.

use std::fmt;

const SECRET_WORDS: [&str; 8] =
    ["passw", "passphrase", "secret", "jaas", "keystore.key", "private.key", "credential", "user.info"];
/// With how many slips of the keyboard each is still recognised.
const MISSPELT_WORDS: [(&str, usize); 5] =
    [("password", 2), ("passphrase", 2), ("credentials", 2), ("secret", 1), ("jaas", 1)];
const SECRET_ENDINGS: [&str; 4] = [".token", "api.key", ".certificate.chain", ".certificates"];
/// These say where a secret is, or whose.
const PUBLIC_ENDINGS: [&str; 5] = [".class", ".file", ".id", ".location", ".paths"];

/// Goes by the name alone, so that it also covers a secret under a prefix or a misspelt key.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
    let is_misspelt = |word| MISSPELT_WORDS.iter().any(|(secret, edits)| strsim::osa_distance(word, secret) <= *edits);
    let names_one = SECRET_WORDS.iter().any(|word| key.contains(word))
        || key.split('.').filter(|word| word.len() < 16).any(is_misspelt);
    ends_with(&SECRET_ENDINGS) || (names_one && !ends_with(&PUBLIC_ENDINGS))
}

/// Text that no log may show.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(String);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}
