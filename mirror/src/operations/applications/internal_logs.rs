//! An application's internal partitions on one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tain_kafka::admin::{ConfigEntry, OffsetAt, Operation};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, TopicPartition, epoch_millis};
use tokio::time::{Instant, sleep};

use super::TRANSACTION_PATIENCE;
use super::appender::Appender;
use super::tables::Table;
use crate::flow::{ClientKind, Side};
use crate::operations::admin::{
    CommandError, FlowAdmin, POLL, PartitionLog, RecordAuthor, RecordCursor, RecordSource, describe_logs, partitions_of,
};
use crate::state::map::{TopicRole, TopicRoles};
use crate::state::origins::Authors;
use crate::topics::{COMPACTION_LAG, new_copy, partition_count, replica_count, target_defaults};

const DAY_MILLIS: i64 = 86_400_000;
/// For clocks that differ, and for the time that reading a changelog takes.
const MARGIN_MILLIS: i64 = 1_800_000;

/// Streams gives each kind of store's changelog other configs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Store {
    KeyValue,
    /// It drops windows by the newest that its changelog names, even in a tombstone. So records that are past a point must go.
    Windowed,
    /// It keeps each key's history, from which nothing can be taken back.
    Versioned,
}

pub(super) struct InternalLog {
    pub partition: TopicPartition,
    pub role: TopicRole,
    pub log: PartitionLog,
    pub configs: Arc<BTreeMap<String, ConfigEntry>>,
    admin: Client,
    reader: Client,
    producer: Client,
}

pub(super) type InternalLogs = BTreeMap<TopicPartition, InternalLog>;

/// Those of the internal topics that the cluster has, up to their last stable offsets.
pub(super) async fn describe(mirror: &FlowAdmin, side: Side, roles: &TopicRoles) -> Result<InternalLogs, CommandError> {
    let (admin, reader) = match side {
        Side::Source => (&mirror.source, &mirror.source_reader),
        Side::Target => (&mirror.target, &mirror.target),
    };
    let (producer, mut topics) = (producer(mirror, side)?, Vec::new());
    topics.extend(roles.iter().filter(|(_, role)| **role != TopicRole::Output).map(|(topic, _)| topic.clone()));
    let listing = admin.metadata(Some(&topics)).await?;
    topics.retain(|topic| partitions_of(&listing, topic).next().is_some());
    let partitions = Vec::from_iter(topics.iter().flat_map(|topic| partitions_of(&listing, topic)));
    let (logs, described) =
        tokio::join!(describe_logs(admin, partitions, Isolation::ReadCommitted), admin.describe_topic_configs(&topics));
    let configs = BTreeMap::from_iter(described.into_iter().map(|(topic, configs)| (topic, configs.map(Arc::new))));
    let internal = |(partition, log): (TopicPartition, Result<_, Error>)| {
        let (role, log, configs) = (roles[&partition.topic], log?, configs[&partition.topic].clone()?);
        let (admin, reader, producer) = (admin.clone(), reader.clone(), producer.clone());
        Ok((partition.clone(), InternalLog { partition, role, log, configs, admin, reader, producer }))
    };
    logs?.into_iter().map(internal).collect()
}

/// The same once no transaction is open there, as one is for a while after its producer was killed.
pub(super) async fn describe_settled(
    mirror: &FlowAdmin,
    side: Side,
    roles: &TopicRoles,
) -> Result<InternalLogs, CommandError> {
    let (deadline, mut has_waited) = (Instant::now() + TRANSACTION_PATIENCE, false);
    loop {
        let logs = describe(mirror, side, roles).await?;
        let Some(admin) = logs.values().next().map(|it| &it.admin) else { return Ok(logs) };
        let ends = admin
            .list_offsets(&Vec::from_iter(logs.keys().cloned()), OffsetAt::Latest, Isolation::ReadUncommitted)
            .await;
        let mut open = None;
        for (partition, end) in ends {
            open = open.or((end?.offset > logs[&partition].log.end).then_some(partition));
        }
        let Some(open) = open.map(|partition| format!("{partition} on {}", admin.alias())) else { return Ok(logs) };
        if Instant::now() >= deadline {
            return Err(CommandError::Failed(format!(
                "{open} is still being written, or has a transaction that stays open"
            )));
        }
        if !std::mem::replace(&mut has_waited, true) {
            mirror.progress.begin(&format!("Waiting for a transaction in {open} to end"), None);
        }
        sleep(POLL).await;
    }
}

pub(super) fn producer(mirror: &FlowAdmin, side: Side) -> Result<Client, CommandError> {
    let settings = mirror.flow().client(side, ClientKind::Producer, "state");
    Ok(Client::new(mirror.flow().alias(side), settings.map_err(|error| CommandError::BadRequest(error.to_string()))?))
}

/// A right without which these logs cannot be rewritten. A broker that does not report rights is taken to grant them.
pub(super) async fn missing_right(logs: &InternalLogs) -> Result<Option<String>, Error> {
    let Some(InternalLog { admin, reader, producer, .. }) = logs.values().next() else { return Ok(None) };
    for (client, right, name) in
        [(reader, Operation::Read, "Read"), (producer, Operation::Write, "Write"), (admin, Operation::Delete, "Delete")]
    {
        let needing = logs.values().filter(|it| right != Operation::Delete || it.store() == Some(Store::Windowed));
        let topics = Vec::from_iter(BTreeSet::from_iter(needing.map(|it| it.partition.topic.clone())));
        if let Some((topic, _)) = client.topic_rights(&topics).await?.into_iter().find(|(_, it)| !it.allow(right)) {
            return Ok(Some(format!(
                "Tain lacks {name} on topic {topic} on {}, which moving its state needs",
                client.alias()
            )));
        }
    }
    Ok(None)
}

impl InternalLog {
    /// `None` for a repartition topic.
    pub fn store(&self) -> Option<Store> {
        (self.role == TopicRole::Changelog).then(|| match self.has_policy("delete") {
            true => Store::Windowed,
            false if self.millis(COMPACTION_LAG) > DAY_MILLIS => Store::Versioned,
            false => Store::KeyValue,
        })
    }

    fn config(&self, key: &str) -> &str {
        self.configs.get(key).and_then(|entry| entry.value.as_deref()).unwrap_or_default()
    }

    fn has_policy(&self, policy: &str) -> bool {
        self.config("cleanup.policy").contains(policy)
    }

    fn millis(&self, key: &str) -> i64 {
        self.config(key).parse().unwrap_or(0)
    }

    /// Whether compaction leaves a record of this time alone, and all that follow it.
    pub fn spares(&self, timestamp: i64) -> bool {
        !self.has_policy("compact")
            || epoch_millis().saturating_sub(timestamp) < self.millis(COMPACTION_LAG) - MARGIN_MILLIS
    }

    /// Whether it still has every tombstone that was written since then.
    pub fn has_tombstones_since(&self, at: u64) -> bool {
        epoch_millis().saturating_sub_unsigned(at) < self.millis("delete.retention.ms") - MARGIN_MILLIS
    }

    pub fn cursor(&self) -> RecordCursor {
        RecordCursor::new(&self.reader, &self.partition, Isolation::ReadCommitted, self.log.start)
    }

    pub fn appender(&self) -> Appender<'_> {
        Appender::new(&self.producer, &self.partition, self.log.end)
    }

    /// As far as the log has them.
    pub fn within(&self, offsets: Range<i64>) -> Range<i64> {
        offsets.start.max(self.log.start)..offsets.end.min(self.log.end)
    }

    pub fn table(&self, offsets: Range<i64>, changed_from: i64) -> Table<RecordCursor> {
        Table { log: self.cursor(), offsets: self.within(offsets), changed_from }
    }

    /// Of the first record among these offsets, if there is one.
    pub async fn first_timestamp(&self, offsets: Range<i64>) -> Result<Option<i64>, Error> {
        Ok(self.cursor().first_in(self.within(offsets)).await?.map(|record| record.timestamp))
    }

    /// Whether the records before `cut` still give the table of that time, which later ones may have been compacted against.
    pub async fn is_whole_before(&self, cut: i64) -> Result<bool, Error> {
        if self.first_timestamp(cut..i64::MAX).await?.is_none_or(|timestamp| self.spares(timestamp)) {
            return Ok(true);
        }
        // Compaction leaves gaps.
        let (mut cursor, mut offsets) = (self.cursor(), self.within(0..cut));
        while cursor.first_in(offsets.clone()).await?.is_some_and(|record| record.offset == offsets.start) {
            offsets.start += 1;
        }
        Ok(offsets.is_empty())
    }

    /// Makes a topic with the partitions and configs of this one's.
    pub async fn create_like(&self, mirror: &FlowAdmin, cluster: &Client, name: &Arc<str>) -> Result<(), Error> {
        let mut listing = self.admin.metadata(Some(std::slice::from_ref(&self.partition.topic))).await?;
        let listed = listing.topics.remove(&self.partition.topic).unwrap_or_default();
        let (partitions, replicas) = (partition_count(&listed), replica_count(&listed));
        let defaults = target_defaults(&mirror.settings, cluster, name, replicas).await;
        let topic = new_copy(&mirror.settings, name.clone(), partitions, replicas, &self.configs, &defaults);
        cluster.create_topics(std::slice::from_ref(&topic)).await.into_values().try_for_each(|it| it.map(drop))?;
        cluster.ensure_topic(&topic).await.map(drop)
    }

    pub async fn delete_before(&self, offset: i64) -> Result<(), Error> {
        self.admin.delete_records(&self.partition, offset).await
    }
}

/// The first record among these offsets of a copy that the flow did not write.
pub(super) async fn first_local_record(
    mirror: &FlowAdmin,
    copy: &TopicPartition,
    log: PartitionLog,
    ranges: Vec<Range<i64>>,
) -> Result<Option<i64>, Error> {
    let mut authors = Authors::default();
    authors.learn(mirror.map.state().origins(), copy, log.id);
    for mut offsets in ranges.into_iter().map(|it| it.start.max(log.start)..it.end.min(log.end)) {
        let cursor = RecordCursor::new(&mirror.target, copy, Isolation::ReadCommitted, log.start);
        let mut cursor = cursor.recognising(authors.clone(), None);
        while let Some(offset) = cursor.first_in(offsets.clone()).await?.map(|record| record.offset) {
            if cursor.author(offset) == RecordAuthor::Local {
                return Ok(Some(offset));
            }
            offsets.start = offset + 1;
        }
    }
    Ok(None)
}
