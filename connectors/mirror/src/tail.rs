//! Reads a small one-partition topic up to its end, again and again.

use std::time::Duration;

use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogReader, LogRecord, TopicPartition};

/// What is known from the records read so far.
pub(crate) trait Digest: Default {
    /// An error says why the record is passed over.
    fn take(&mut self, record: LogRecord) -> Result<(), String>;
}

pub(crate) struct Tail<D> {
    client: Client,
    partition: TopicPartition,
    reader: LogReader,
    pub digest: D,
}

impl<D: Digest> Tail<D> {
    pub fn new(client: &Client, topic: &str) -> Self {
        let partition = TopicPartition::new(topic, 0);
        let reader = LogReader::new(client.clone(), partition.clone(), 0, Isolation::ReadCommitted);
        Self { client: client.clone(), partition, reader, digest: D::default() }
    }

    /// Reads all that was written before the call, from the start again if the topic was cut or recreated.
    /// Dropping the call loses nothing.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        match self.read_to_end().await {
            Err(error) if LogReader::lost_its_place(&error) => {
                *self = Self::new(&self.client, &self.partition.topic);
                self.read_to_end().await
            }
            outcome => outcome,
        }
    }

    async fn read_to_end(&mut self) -> Result<(), Error> {
        let mut end = None;
        while end.is_none_or(|end| self.reader.position() < end) {
            let page = self.reader.next(Duration::ZERO).await?;
            end.get_or_insert(page.bounds.stable);
            let refused = |(offset, record)| self.digest.take(record).err().map(|reason| (offset, reason));
            let refused: Vec<_> = page.records.into_iter().filter_map(refused).collect();
            if let Some((offset, reason)) = refused.first() {
                let (count, topic) = (refused.len(), &self.partition.topic);
                tracing::warn!(
                    "passing over {count} of the records in {topic}; the first, at {offset}, because {reason}"
                );
            }
        }
        Ok(())
    }
}
