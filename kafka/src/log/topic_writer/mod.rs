//! Writes single records to any partitions, in order, with one request to each leader for all that is waiting.

mod queue;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::Instrument;

use self::queue::Call;
use self::sender::Sender;
use crate::batch::Producer;
use crate::{Client, Error, TopicPartition};

#[derive(Clone, Debug)]
pub struct NewRecord {
    pub partition: TopicPartition,
    /// `None` is the time of the call that writes it.
    pub timestamp: Option<i64>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Arc<str>, Option<Bytes>)>,
}

impl NewRecord {
    pub fn size(&self) -> usize {
        let size = |field: &Option<Bytes>| field.as_ref().map_or(0, Bytes::len);
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + size(value)).sum();
        size(&self.key) + size(&self.value) + headers
    }
}

/// The first record of a call that was not acknowledged. It and any of the others may have been stored.
#[derive(Clone, Debug)]
pub struct Unwritten {
    pub record: NewRecord,
    pub cause: Error,
}

/// Under whose producer id the records are written.
#[derive(Clone, Debug)]
pub enum WriterIdentity {
    /// Needs no right on the cluster itself. A retry may store records twice, and in order.
    Anonymous,
    Idempotent,
    /// For partitions that have been added to the open transaction.
    Transactional(Arc<str>, Producer),
}

/// Clones share their connections. What is unsent when the last one is dropped stays unsent.
#[derive(Clone)]
pub struct TopicWriter {
    client: Client,
    calls: mpsc::UnboundedSender<(Arc<Call>, Vec<NewRecord>)>,
}

impl TopicWriter {
    /// It connects on first use.
    pub fn new(client: Client, identity: WriterIdentity) -> Self {
        let (calls, received) = mpsc::unbounded_channel();
        tokio::spawn(Sender::new(client.clone(), identity).run(received).in_current_span());
        Self { client, calls }
    }

    /// Returns once all replicas in sync have every record, or nothing more is tried, which is after `patience` at the
    /// latest. Records keep the order of the calls, and go out even if their caller stops waiting.
    pub async fn write(&self, mut records: Vec<NewRecord>, patience: Duration) -> Result<(), Box<Unwritten>> {
        let Some(first) = records.first().cloned() else { return Ok(()) };
        let (now, (reply, replied)) = (crate::epoch_millis(), oneshot::channel());
        records.iter_mut().for_each(|record| record.timestamp = record.timestamp.or(Some(now)));
        // A closed queue drops the call, and with it `reply`.
        self.calls.send((Call::new(records.len(), Instant::now() + patience, reply), records)).ok();
        replied.await.unwrap_or_else(|_| {
            let cause = Error::Disconnected { place: self.client.alias().into(), cause: "shutting down".into() };
            Err(Box::new(Unwritten { record: first, cause }))
        })
    }
}
