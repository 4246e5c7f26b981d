//! Holds the positions that no task is watching against both logs.
//!
//! A task notices when a log loses records, and goes back. A paused or stopped one does not, and its position would go on
//! counting records as copied which the source has replaced, or whose copies are gone.

use std::collections::{BTreeMap, HashMap};

use tain_kafka::{Client, Error, Metadata, TopicPartition};
use tokio::time::timeout;

use super::{Copied, CopyPosition, PATIENCE, patiently};
use crate::state::map::Provenance;

/// Partitions with their stored positions, which say what they were true of.
pub struct IdlePartitions(Vec<(TopicPartition, i64, Provenance)>);

impl IdlePartitions {
    pub fn of(stored: impl IntoIterator<Item = (TopicPartition, Copied)>) -> Self {
        let proven = |(partition, copied): (_, Copied)| match copied.position {
            CopyPosition::At(next) => Some((partition, next, copied.provenance?)),
            CopyPosition::NeverCopied | CopyPosition::Unknown => None,
        };
        Self(stored.into_iter().filter_map(proven).collect())
    }

    /// Takes each of `copies` back to where the source's log parts from what was copied. Where its leader does not say,
    /// the position is unknown.
    pub async fn follow_source(
        &self,
        source: &Client,
        listing: &Metadata,
        copies: &mut BTreeMap<TopicPartition, Copied>,
    ) {
        let askable = self.0.iter().filter(|(partition, _, stored)| {
            let is_same_topic = stored.source_id == listing.topic_id(&partition.topic);
            stored.source_epoch >= 0 && is_same_topic && listing.leader(partition).is_ok()
        });
        let epochs = askable.clone().map(|(partition, _, stored)| (partition.clone(), stored.source_epoch)).collect();
        let mut ends = timeout(PATIENCE, source.epoch_ends(&epochs)).await.unwrap_or_default();
        for (partition, next, _) in askable {
            match ends.remove(partition) {
                Some(Ok(Some(end))) if end.offset >= *next => {}
                Some(Ok(Some(end))) => set(copies, partition, CopyPosition::At(end.offset)),
                Some(Ok(None) | Err(_)) | None => set(copies, partition, CopyPosition::Unknown),
            }
        }
    }

    /// A deleted copy is made again from the start. Of one that has lost its tail, only a task can say how much is left.
    pub async fn follow_target(
        &self,
        target: &Client,
        copies: &mut BTreeMap<TopicPartition, Copied>,
    ) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        let listing = patiently(target, target.metadata(None)).await?;
        let names: HashMap<_, _> = listing.topics.iter().filter_map(|(name, topic)| Some((topic.id?, name))).collect();
        let mut written = Vec::new();
        for (partition, _, stored) in &self.0 {
            match stored.target_id.map(|id| names.get(&id)) {
                Some(Some(&name)) => {
                    let copy = TopicPartition::new(name.clone(), partition.partition);
                    let next = stored.target_offset.filter(|_| listing.leader(&copy).is_ok());
                    written.extend(next.map(|next| (partition, copy, next)));
                }
                Some(None) => set(copies, partition, CopyPosition::NeverCopied),
                None => {}
            }
        }
        let asked = Vec::from_iter(written.iter().map(|(_, copy, _)| copy.clone()));
        let logs = patiently(target, async { Ok(target.log_ranges(&asked).await) }).await?;
        for (partition, copy, next) in written {
            if !logs[&copy].as_ref().is_ok_and(|log| log.end >= next) {
                set(copies, partition, CopyPosition::Unknown);
            }
        }
        Ok(())
    }
}

fn set(copies: &mut BTreeMap<TopicPartition, Copied>, partition: &TopicPartition, position: CopyPosition) {
    copies.entry(partition.clone()).and_modify(|copied| copied.position = position);
}
