//! Encrypts and authenticates the body of a call or a reply: a salt, the ciphertext and a tag.
//!
//! Each message has an AES-256-GCM key of its own, made from the generation's key and the salt. So the nonce can be
//! fixed, and no count of messages wears the generation's key out.

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};

use crate::cluster::rules::Key;

const NONCE: [u8; 12] = [0; 12];
const TAG_BYTES: usize = 16;

/// Random, so it also tells one message from every other.
pub type Salt = [u8; 16];

pub fn new_salt() -> Result<Salt, ErrorStack> {
    let mut salt = Salt::default();
    openssl::rand::rand_bytes(&mut salt).map(|()| salt)
}

/// Only the same `context` opens the result. A `salt` must never be used twice.
pub fn seal(key: &Key, salt: &Salt, context: &[u8], body: &[u8]) -> Result<Vec<u8>, ErrorStack> {
    let mut tag = [0; TAG_BYTES];
    let ciphertext =
        encrypt_aead(Cipher::aes_256_gcm(), &message_key(key, salt)?, Some(&NONCE), context, body, &mut tag)?;
    Ok([&salt[..], &ciphertext, &tag].concat())
}

/// `None` unless `sealed` is, to the bit, what [`seal`] made with this key and context.
pub fn open(key: &Key, context: &[u8], sealed: &[u8]) -> Option<(Salt, Vec<u8>)> {
    let (salt, rest) = sealed.split_first_chunk()?;
    let (ciphertext, tag) = rest.split_last_chunk::<TAG_BYTES>()?;
    let key = message_key(key, salt).ok()?;
    Some((*salt, decrypt_aead(Cipher::aes_256_gcm(), &key, Some(&NONCE), context, ciphertext, tag).ok()?))
}

fn message_key(key: &Key, salt: &Salt) -> Result<Vec<u8>, ErrorStack> {
    let key = PKey::hmac(&key.0)?;
    Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(salt)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEY: Key = Key([7; 32]);

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn only_the_same_bytes_key_and_context_open(salt: Salt, body: Vec<u8>, at: Index, bit in 0..8u8) {
            let mut sealed = seal(&KEY, &salt, b"context", &body).unwrap();
            prop_assert_eq!(open(&KEY, b"context", &sealed), Some((salt, body)));
            prop_assert_eq!(open(&KEY, b"another", &sealed), None);
            prop_assert_eq!(open(&Key([8; 32]), b"context", &sealed), None);
            let at = at.index(sealed.len());
            prop_assert_eq!(open(&KEY, b"context", &sealed[..at]), None);
            sealed[at] ^= 1u8 << bit;
            prop_assert_eq!(open(&KEY, b"context", &sealed), None);
        }
    }
}
