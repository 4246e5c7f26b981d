//! A record as a client sees it, and the comparison of two topics.

use std::fmt::{self, Debug};
use std::ops::Range;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    /// Where it was read. Producing ignores it.
    pub offset: i64,
    /// Producing `None` writes the current time, and so does 0. Reading gives `None` for a record that has none.
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// A record for partition 0, with no key. `Record::default()` has no value either.
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().to_vec()), ..Self::default() }
    }

    pub fn with_key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), ..self }
    }

    pub fn with_header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.map(<[u8]>::to_vec)));
        self
    }

    pub fn with_timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    pub fn in_partition(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    /// The key as text, empty if it is null.
    pub fn key_text(&self) -> String {
        String::from_utf8_lossy(self.key.as_deref().unwrap_or_default()).into_owned()
    }

    /// The value as text, empty if it is null.
    pub fn value_text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }

    /// Whether one is a faithful copy of the other: all but the offset agrees.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        (self.partition, self.timestamp, &self.key, &self.value, &self.headers)
            == (other.partition, other.timestamp, &other.key, &other.value, &other.headers)
    }
}

impl From<&BorrowedMessage<'_>> for Record {
    fn from(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis(),
            key: message.key().map(<[u8]>::to_vec),
            value: message.payload().map(<[u8]>::to_vec),
            headers: headers.map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec))).collect(),
        }
    }
}

impl Debug for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value) = (excerpt(&self.key), excerpt(&self.value));
        write!(out, "[{}@{} time={:?} key={key} value={value}", self.partition, self.offset, self.timestamp)?;
        self.headers.iter().try_for_each(|(name, value)| write!(out, " {name:?}={}", excerpt(value)))?;
        write!(out, "]")
    }
}

fn excerpt(bytes: &Option<Vec<u8>>) -> String {
    const SHOWN: usize = 200;
    match bytes {
        None => "null".to_owned(),
        Some(bytes) if bytes.len() <= SHOWN => format!("\"{}\"", bytes.escape_ascii()),
        Some(bytes) => format!("\"{}\"... ({} bytes)", bytes[..SHOWN].escape_ascii(), bytes.len()),
    }
}

/// Records with the key `key-N` and the value `value-N`, dealt out over `partitions` in turn.
pub fn numbered(numbers: Range<usize>, partitions: usize) -> Vec<Record> {
    let record =
        |n| Record::new(format!("value-{n}")).with_key(format!("key-{n}")).in_partition((n % partitions) as i32);
    numbers.map(record).collect()
}

/// Panics at the first place where `copy` differs from `source` in anything but offsets.
#[track_caller]
pub fn assert_same_records(source: &[Record], copy: &[Record]) {
    let agreeing = source.iter().zip(copy).take_while(|(original, copied)| copied.is_copy_of(original)).count();
    assert!(
        agreeing == source.len() && agreeing == copy.len(),
        "the source has {} records and the copy {}, and they differ after {agreeing}:\nsource: {:?}\n  copy: {:?}",
        source.len(),
        copy.len(),
        source.get(agreeing),
        copy.get(agreeing),
    );
}
