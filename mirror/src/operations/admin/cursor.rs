//! Walks a partition's records, holding one fetch and one opened batch at a time.

use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tain_kafka::batch::{BatchError, Batches, ORDINARY_BYTES, Producer, RawRecord};
use tain_kafka::reader::Visibility;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogReader, TopicId, TopicPartition};

use crate::state::origins::Authors;

pub(crate) trait RecordSource {
    /// Cheap as long as the ranges start no earlier than the last did.
    async fn first_in(&mut self, offsets: Range<i64>) -> Result<Option<RawRecord<'_>>, Error>;
    /// Who wrote the record that was given last, which lies at `offset`.
    fn author(&self, offset: i64) -> RecordAuthor;
    /// It rises while retention runs.
    fn log_start(&self) -> i64;
    fn log_end(&self) -> i64;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordAuthor {
    Local,
    /// A flow copied it from the log that this one is held against.
    Counterpart,
    /// A flow copied it from another topic.
    Elsewhere,
    /// It may be a copy that bears no known producer, as Java's do.
    Unknown,
}

struct Recognition {
    authors: Authors,
    counterpart: Option<TopicId>,
    unmarked: Vec<Range<i64>>,
}

pub(crate) struct RecordCursor {
    client: Client,
    partition: TopicPartition,
    isolation: Isolation,
    reader: Option<LogReader>,
    /// The lowest offset that can be served without reading again.
    floor: i64,
    log_start: i64,
    /// Where the log ended at the latest fetch.
    log_end: Option<i64>,
    unopened: Bytes,
    visibility: Visibility,
    batch: OpenBatch,
    recognition: Option<Recognition>,
}

#[derive(Default)]
struct OpenBatch {
    /// Each record's offset, timestamp and place in `bodies`.
    records: Vec<(i64, i64, Range<usize>)>,
    bodies: Vec<u8>,
    next: usize,
    producer: Option<Producer>,
}

impl RecordCursor {
    pub fn new(client: &Client, partition: &TopicPartition, isolation: Isolation, log_start: i64) -> Self {
        let (client, partition) = (client.clone(), partition.clone());
        let (reader, floor, log_end, unopened, visibility, batch, recognition) = Default::default();
        Self {
            client,
            partition,
            isolation,
            reader,
            floor,
            log_start,
            log_end,
            unopened,
            visibility,
            batch,
            recognition,
        }
    }

    /// `counterpart` is the topic of the log that this one is held against.
    pub fn recognising(self, authors: Authors, counterpart: Option<TopicId>) -> Self {
        let unmarked = authors.unmarked(counterpart);
        Self { recognition: Some(Recognition { authors, counterpart, unmarked }), ..self }
    }

    /// Returns false at the log's end, or at `end`.
    async fn fetch(&mut self, from: i64, end: i64) -> Result<bool, Error> {
        let start = || LogReader::new(self.client.clone(), self.partition.clone(), from, self.isolation);
        let reader = self.reader.get_or_insert_with(start);
        if reader.position() >= self.log_end.map_or(end, |log_end| log_end.min(end)) {
            return Ok(false);
        }
        let reply = loop {
            match reader.next_batches(Duration::ZERO).await {
                // A quota answers with nothing, and the reader has waited it out.
                Err(error) if error.code() == Some(tain_kafka::ErrorCode::REQUEST_TIMED_OUT) => {}
                outcome => break outcome?,
            }
        };
        self.log_end = Some(reply.bounds.readable_end(self.isolation));
        (self.log_start, self.unopened) = (reply.bounds.start, reply.batches);
        self.visibility = Visibility::new(reply.aborted);
        Ok(true)
    }

    fn open_next_batch(&mut self) -> Result<(), BatchError> {
        let OpenBatch { records, bodies, next, producer } = &mut self.batch;
        records.clear();
        bodies.clear();
        bodies.shrink_to(ORDINARY_BYTES);
        *next = 0;
        let Some(batch) = Batches::new(&self.unopened).next().transpose()? else {
            self.unopened.clear();
            return Ok(());
        };
        batch.verify()?;
        *producer = Some(batch.header.producer);
        if self.visibility.shows(&batch)? {
            for record in batch.open(&mut Vec::new())? {
                let RawRecord { offset, timestamp, body } = record?;
                records.push((offset, timestamp, bodies.len()..bodies.len() + body.len()));
                bodies.extend_from_slice(body);
            }
        }
        self.unopened.advance(batch.size());
        Ok(())
    }

    fn damaged(&self, error: &BatchError) -> Error {
        let cause = format!("a batch of {} at or after offset {} is unusable: {error}", self.partition, self.floor);
        Error::Malformed { place: self.client.alias().to_owned(), cause }
    }
}

impl RecordSource for RecordCursor {
    async fn first_in(&mut self, offsets: Range<i64>) -> Result<Option<RawRecord<'_>>, Error> {
        if offsets.is_empty() {
            return Ok(None);
        }
        if offsets.start < self.floor {
            let fresh = Self::new(&self.client, &self.partition, self.isolation, self.log_start);
            *self = Self { recognition: self.recognition.take(), ..fresh };
        }
        self.floor = offsets.start;
        loop {
            // A log may start inside a batch, which the broker sends whole.
            let from = offsets.start.max(self.log_start);
            let OpenBatch { records, next, .. } = &mut self.batch;
            *next += records[*next..].iter().take_while(|(offset, ..)| *offset < from).count();
            if let Some((offset, timestamp, body)) = records.get(*next).cloned() {
                let record = RawRecord { offset, timestamp, body: &self.batch.bodies[body] };
                return Ok(offsets.contains(&offset).then_some(record));
            }
            if !self.unopened.is_empty() {
                self.open_next_batch().map_err(|error| self.damaged(&error))?;
            } else if !self.fetch(from, offsets.end).await? {
                return Ok(None);
            }
        }
    }

    fn author(&self, offset: i64) -> RecordAuthor {
        let Some(Recognition { authors, counterpart, unmarked }) = &self.recognition else {
            return RecordAuthor::Unknown;
        };
        match self.batch.producer.and_then(|producer| authors.origin(producer)) {
            Some(origin) if origin.is(*counterpart) => RecordAuthor::Counterpart,
            Some(_) => RecordAuthor::Elsewhere,
            None if unmarked.iter().any(|range| range.contains(&offset)) => RecordAuthor::Unknown,
            None => RecordAuthor::Local,
        }
    }

    fn log_start(&self) -> i64 {
        self.log_start
    }

    fn log_end(&self) -> i64 {
        self.log_end.unwrap_or(i64::MAX)
    }
}
