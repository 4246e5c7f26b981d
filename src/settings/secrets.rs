//! Which keys hold secrets.

/// Goes by the name alone, so that it also covers a secret under a prefix or a misspelt key.
pub fn is_secret(key: &str) -> bool {
    const WORDS: [&str; 8] =
        ["passw", "passphrase", "secret", "jaas", "keystore.key", "private.key", "credential", "user.info"];
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    WORDS.iter().any(|word| key.contains(word)) || [".token", "api.key"].iter().any(|end| key.ends_with(end))
}
