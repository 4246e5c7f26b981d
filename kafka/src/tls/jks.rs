//! Java's own store format. The `jks` crate cannot open a trust store without its password, as Java
//! can, nor one whose password is not ASCII.

use bytes::Buf;
use openssl::pkey::{PKey, Private};
use openssl::sha::sha1;
use openssl::x509::X509;

use super::stores::{Contents, StoreUse, WRONG_KEY_PASSWORD};

/// The magic number and the format's version.
const HEADER: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
/// The format mixes this phrase into its checksum.
const CHECKSUM_PHRASE: &[u8] = b"Mighty Aphrodite";
const SHA1_SIZE: usize = 20;
const KEY_ENTRY: u32 = 1;
const TRUSTED_ENTRY: u32 = 2;
const DAMAGED: &str = "is a damaged JKS file";

struct Entry<'a> {
    protected_key: Option<&'a [u8]>,
    chain: Vec<X509>,
}

pub(super) fn is_jks(bytes: &[u8]) -> bool {
    bytes.starts_with(HEADER)
}

pub(super) fn open(bytes: &[u8], password: Option<&str>, purpose: StoreUse) -> Result<Contents, String> {
    let (body, checksum) = bytes.split_last_chunk::<SHA1_SIZE>().ok_or(DAMAGED)?;
    if password.is_some_and(|password| sha1(&[&utf16(password), CHECKSUM_PHRASE, body].concat()) != *checksum) {
        return Err(purpose.wrong_store_password(password));
    }
    let mut entries = body.strip_prefix(HEADER).and_then(entries).ok_or(DAMAGED)?.into_iter();
    let StoreUse::Identity { key_password } = purpose else {
        // As in Java, a key's own certificate is trusted and its issuers are not.
        return Ok(Contents {
            key: None,
            certificates: entries.filter_map(|entry| entry.chain.into_iter().next()).collect(),
        });
    };
    match entries.find_map(|entry| Some((entry.protected_key?, entry.chain))) {
        Some((protected, certificates)) => Ok(Contents { key: Some(recover(protected, key_password)?), certificates }),
        None => Ok(Contents::default()),
    }
}

fn entries(mut bytes: &[u8]) -> Option<Vec<Entry<'_>>> {
    (0..bytes.try_get_u32().ok()?).map(|_| entry(&mut bytes)).collect()
}

fn entry<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let kind = bytes.try_get_u32().ok()?;
    let _alias = sized(bytes, 2)?;
    let _created = bytes.try_get_u64().ok()?;
    let (protected_key, certificates) = match kind {
        KEY_ENTRY => (Some(sized(bytes, 4)?), bytes.try_get_u32().ok()?),
        TRUSTED_ENTRY => (None, 1),
        _ => return None,
    };
    let chain = (0..certificates).map(|_| {
        let _format = sized(bytes, 2)?;
        X509::from_der(sized(bytes, 4)?).ok()
    });
    Some(Entry { protected_key, chain: chain.collect::<Option<_>>()? })
}

/// Takes bytes that follow their own length, which is `width` bytes wide.
fn sized<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = bytes.try_get_uint(width).ok()?;
    bytes.split_off(..usize::try_from(length).ok()?)
}

/// Takes one DER element and returns what is inside it.
fn der_element<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let _tag = bytes.try_get_u8().ok()?;
    match bytes.try_get_u8().ok()? {
        length @ 0..=0x7f => bytes.split_off(..usize::from(length)),
        width @ 0x81..=0x84 => sized(bytes, usize::from(width & 0x7f)),
        _ => None,
    }
}

/// A protected key is a salt, the key XORed with a chain of hashes of the password, and a hash to check.
fn recover(mut protected: &[u8], password: &str) -> Result<PKey<Private>, &'static str> {
    let mut fields = der_element(&mut protected).ok_or(DAMAGED)?;
    let _algorithm = der_element(&mut fields);
    let (salt, rest) = der_element(&mut fields).and_then(<[u8]>::split_first_chunk::<SHA1_SIZE>).ok_or(DAMAGED)?;
    let (masked, check) = rest.split_last_chunk::<SHA1_SIZE>().ok_or(DAMAGED)?;
    let password = utf16(password);
    let hash = |bytes: &[u8]| sha1(&[&password, bytes].concat());
    let mask = std::iter::successors(Some(hash(salt)), |previous| Some(hash(previous))).flatten();
    let key: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    if hash(&key) != *check {
        return Err(WRONG_KEY_PASSWORD);
    }
    PKey::private_key_from_pkcs8(&key).map_err(|_| DAMAGED)
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn fuzz_key_stores() {
        let entry = b"\0\0\0\x01\0\0\0\x01\0\x01a\0\0\0\0\0\0\0\0\0\0\0\x30\x30\x2e\x30\0\x04\x2a";
        let jks = [HEADER, entry, &[7; 42], &[0; 4 + SHA1_SIZE]].concat();
        let pem = b"-----BEGIN PRIVATE KEY-----MAA=-----END PRIVATE KEY----- -----BEGIN CERTIFICATE-----MAA=-----";
        tain_fuzz::bytes([&jks[..], pem], |store| {
            let purpose = StoreUse::Identity { key_password: "hunter2" };
            let refusals =
                [open(store, None, purpose), crate::tls::pem::open(&String::from_utf8_lossy(store), purpose)];
            assert!(refusals.into_iter().filter_map(Result::err).all(|refusal| !refusal.contains("hunter2")));
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_made_up_key_entry_is_refused(
            key in prop::collection::vec(prop_oneof![0..60u8, 0x80..0x86u8, any::<u8>()], 0..90),
            certificates in prop_oneof![Just(0u32), any::<u32>()],
        ) {
            let one_key_entry = b"\0\0\0\x01\0\0\0\x01\0\x01a\0\0\0\0\0\0\0\0";
            let length = (key.len() as u32).to_be_bytes();
            let store = [HEADER, one_key_entry, &length, &key, &certificates.to_be_bytes(), &[0; SHA1_SIZE]].concat();
            let refusal = open(&store, None, StoreUse::Identity { key_password: "secret" }).err().unwrap();
            prop_assert!([DAMAGED, WRONG_KEY_PASSWORD].contains(&refusal.as_str()));
        }
    }
}
