//! A log for tests of what reads through a [`RecordSource`].

use std::collections::BTreeMap;
use std::ops::Range;

use tain_kafka::Error;
use tain_kafka::batch::{RawRecord, varint};

use super::cursor::{RecordAuthor, RecordSource};
use crate::state::map::FILLER_HEADER;

#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryLog {
    pub start: i64,
    pub end: i64,
    pub bodies: BTreeMap<i64, Vec<u8>>,
    authors: BTreeMap<i64, RecordAuthor>,
}

impl MemoryLog {
    pub fn body(value: &str) -> Vec<u8> {
        let mut body = Vec::new();
        [-1, value.len() as i64].into_iter().for_each(|length| varint::put(&mut body, length));
        [&body, value.as_bytes(), &[0]].concat()
    }

    pub fn push(&mut self, value: &str, author: RecordAuthor) -> i64 {
        self.push_body(Self::body(value), author)
    }

    /// A record of a one-byte key, with a one-byte value or none.
    pub fn put(&mut self, key: u8, value: Option<u8>, author: RecordAuthor) -> i64 {
        // As a varint, a length of 1 is 2, and that of a null is 1.
        self.push_body(value.map_or(vec![2, key, 1, 0], |value| vec![2, key, 2, value, 0]), author)
    }

    /// A filler tombstone of a one-byte key.
    pub fn fill(&mut self, key: u8) -> i64 {
        let name = FILLER_HEADER.as_bytes();
        self.push_body([&[2, key, 1, 2, 2 * name.len() as u8], name, &[1]].concat(), RecordAuthor::Counterpart)
    }

    /// The last value that was [put](Self::put) for each key.
    pub fn table(&self) -> BTreeMap<u8, Option<u8>> {
        self.bodies.values().map(|body| (body[1], (body[2] == 2).then(|| body[3]))).collect()
    }

    pub fn push_body(&mut self, body: Vec<u8>, author: RecordAuthor) -> i64 {
        self.bodies.insert(self.end, body);
        self.authors.insert(self.end, author);
        self.end += 1;
        self.end - 1
    }

    pub fn expire(&mut self, start: i64) {
        (self.start, self.bodies) = (start, self.bodies.split_off(&start));
    }
}

impl RecordSource for &MemoryLog {
    async fn first_in(&mut self, offsets: Range<i64>) -> Result<Option<RawRecord<'_>>, Error> {
        let first = self.bodies.range(offsets.start..).next().filter(|(offset, _)| offsets.contains(offset));
        Ok(first.map(|(&offset, body)| RawRecord { offset, timestamp: 1, body }))
    }

    fn author(&self, offset: i64) -> RecordAuthor {
        self.authors.get(&offset).copied().unwrap_or(RecordAuthor::Local)
    }

    fn log_start(&self) -> i64 {
        self.start
    }

    fn log_end(&self) -> i64 {
        self.end
    }
}
