//! The records of the members topic, and their bytes.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::cluster::Address;

const VERSION: u32 = 1;

/// Of the calls between workers. Workers of all such versions share one [`VERSION`] of the topic: each must see the
/// others' claims for what they are, or two generations could run at once.
pub const PEER_VERSION: u32 = 2;

/// Names a worker in Raft. It survives a restart only if the worker's Raft log does.
pub type NodeId = u64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub node: NodeId,
    #[serde(flatten)]
    pub address: Address,
}

/// Seals the peer calls of one generation.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key(pub [u8; 32]);

impl Key {
    /// A key that reveals neither this one nor that of another `salt`.
    pub fn derive(&self, salt: u64) -> Self {
        Self(openssl::sha::sha256(&[&self.0[..], &salt.to_be_bytes()].concat()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        STANDARD.encode(key.0)
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("the key is not 32 bytes in base64")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub writer: Peer,
    /// Tells the writing process from others, and so lets it find its own records.
    pub run: u64,
    /// When it was sent, on a clock that means something to that process alone.
    pub clock_ms: u64,
    /// The writer had read every record below this offset.
    pub read_to: i64,
    /// The writer's [`PEER_VERSION`].
    #[serde(default = "first_peer_version", skip_serializing_if = "is_first_peer_version")]
    pub peer_version: u32,
}

fn first_peer_version() -> u32 {
    1
}

fn is_first_peer_version(version: &u32) -> bool {
    *version == first_peer_version()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Kind {
    /// The writer hears no leader.
    Announce,
    /// The writer starts the generation that this record's offset numbers.
    Claim { key: Key, timeout_ms: u32 },
    /// The writer leads `generation`, and may hand out leases for `timeout_ms`; or for `grace_ms`,
    /// while the workers whose ids are in `witnesses` agree.
    Renew { generation: i64, term: u64, key: Key, timeout_ms: u32, grace_ms: u32, witnesses: BTreeSet<String> },
    /// The last worker has left, and no lease is out.
    Close,
}

/// What one offset of the topic turned out to hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Record(Record),
    /// Written by a later Tain, which may be running jobs.
    Newer,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl Record {
    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Versioned { version: VERSION, body: self })
    }
}

impl Entry {
    pub fn decode(bytes: &[u8]) -> serde_json::Result<Self> {
        let Versioned::<serde_json::Value> { version, body } = serde_json::from_slice(bytes)?;
        if version > VERSION { Ok(Self::Newer) } else { serde_json::from_value(body).map(Self::Record) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const WRITER: &str =
        r#""node":18446744073709551615,"worker_id":"a:8083","url":"http://a:8083","run":2,"clock_ms":3,"read_to":4"#;
    const KEY: &str = r#""key":"BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc=","timeout_ms":4000"#;

    #[test]
    fn version_1_has_these_bytes() {
        let (key, timeout_ms) = (Key([7; 32]), 4000);
        for (kind, fields) in [
            (Kind::Announce, r#""announce""#.to_owned()),
            (Kind::Claim { key, timeout_ms }, format!(r#""claim",{KEY}"#)),
            (
                Kind::Renew {
                    generation: 5,
                    term: 6,
                    key,
                    timeout_ms,
                    grace_ms: 9,
                    witnesses: ["a:8083".into()].into(),
                },
                format!(r#""renew","generation":5,"term":6,{KEY},"grace_ms":9,"witnesses":["a:8083"]"#),
            ),
            (Kind::Close, r#""close""#.to_owned()),
        ] {
            let address = Address { worker_id: "a:8083".into(), url: "http://a:8083".into() };
            for (peer_version, last_field) in [(1, ""), (2, r#","peer_version":2"#)] {
                let (kind, writer) = (kind.clone(), Peer { node: u64::MAX, address: address.clone() });
                let record = Record { kind, writer, run: 2, clock_ms: 3, read_to: 4, peer_version };
                let text = format!(r#"{{"version":1,"type":{fields},{WRITER}{last_field}}}"#);
                assert_eq!(String::from_utf8(record.encode().unwrap()).unwrap(), text);
                assert_eq!(Entry::decode(text.as_bytes()).unwrap(), Entry::Record(record));
            }
        }
    }

    #[test]
    fn a_later_version_is_recognised_whatever_it_holds() {
        assert_eq!(Entry::decode(br#"{"version":2,"type":[]}"#).unwrap(), Entry::Newer);
    }

    #[test]
    fn a_key_never_shows_in_a_log() {
        assert_eq!(format!("{:?}", Key([7; 32])), "[hidden]");
    }

    #[test]
    fn fuzz_member_records() {
        tain_fuzz::bytes(
            [format!(r#"{{"version":1,"type":"renew","generation":5,"term":6,{KEY},{WRITER}}}"#)],
            |bytes| {
                if let Ok(Entry::Record(record)) = Entry::decode(bytes) {
                    assert_eq!(Entry::decode(&record.encode().unwrap()).unwrap(), Entry::Record(record));
                }
            },
        );
    }

    proptest! {
        #[test]
        fn a_record_cut_short_is_an_error(length in 0..150usize) {
            let text = format!(r#"{{"version":1,"type":"claim",{KEY},{WRITER}}}"#);
            prop_assert!(Entry::decode(&text.as_bytes()[..length]).is_err());
        }
    }
}
