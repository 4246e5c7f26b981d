//! Reads a topic for as long as the worker runs.

use std::sync::Arc;

use bytes::Bytes;
use tain_kafka::batch::Fields;
use tain_kafka::{Client, TopicReader};
use tokio::sync::watch;

use super::entry::{Entry, Malformed, PROVENANCE_HEADER};

pub(super) struct Progress {
    /// By partition, the offset below which every record has been applied.
    pub positions: Vec<i64>,
    /// What has gone wrong since a position last moved, or every partition last answered.
    pub trouble: Option<tain_kafka::Error>,
}

/// It reads committed records only: an offset of an aborted transaction covers records that were never copied.
pub(super) struct Follower {
    topic: Arc<str>,
    reader: TopicReader,
    progress: watch::Sender<Progress>,
}

impl Follower {
    pub fn new(client: Client, topic: Arc<str>, starts: Vec<i64>) -> Self {
        let reader = TopicReader::new(client, topic.clone(), &starts);
        Self { topic, reader, progress: watch::Sender::new(Progress { positions: starts, trouble: None }) }
    }

    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    pub async fn run(self, mut apply: impl FnMut(i64, Entry) -> Result<(), Malformed> + Send) {
        let Self { topic, mut reader, progress } = self;
        let mut visit = |partition: i32, offset: i64, fields: Fields<'_>| {
            if let Err(fault) = apply(offset, incoming(&fields)) {
                tracing::warn!("passing over the record at offset {offset} of {topic}-{partition}: {fault}");
            }
        };
        loop {
            // The reader logs an error, and tries again by itself.
            let trouble = reader.next(&mut visit).await.err();
            // Only progress wakes those who wait.
            progress.send_if_modified(|progress| {
                let has_moved = !reader.positions().eq(progress.positions.iter().copied());
                if has_moved {
                    *progress = Progress { positions: reader.positions().collect(), trouble: None };
                }
                progress.trouble = trouble.or(progress.trouble.take().filter(|_| !reader.is_reading()));
                has_moved
            });
        }
    }
}

fn incoming(Fields { key, value, headers }: &Fields<'_>) -> Entry {
    let provenance = headers.iter().find(|(name, _)| *name == PROVENANCE_HEADER.as_bytes());
    Entry {
        key: Bytes::copy_from_slice(key.unwrap_or_default()),
        value: value.map(Bytes::copy_from_slice),
        provenance: provenance.and_then(|(_, value)| value.map(Bytes::copy_from_slice)),
    }
}
