//! Gives a drill's stand-in internal topics of its own, which hold the application's state at its recovery point.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tain_kafka::TopicPartition;
use tokio::time::{Instant, sleep};

use super::appender::Appender;
use super::assessment::compacted;
use super::internal_logs::producer;
use super::recovery::{Recoveries, Recovery, Rollback};
use super::{AddedTopics, PARTITIONS_AT_ONCE};
use crate::flow::{Side, check_topic_name};
use crate::operations::admin::{CommandError, FlowAdmin, POLL, partitions_of};
use crate::operations::moves::GroupReport;
use crate::state::map::{DrillTopics, Key};

/// Streams names internal topics for the application's id, which is the group's name.
fn of_stand_in(prefix: &str, partition: &TopicPartition) -> TopicPartition {
    TopicPartition::new(format!("{prefix}{}", partition.topic), partition.partition)
}

impl Recoveries {
    fn of_stand_in(&mut self, prefix: &str, stand_in: &str) -> Option<&mut Recovery> {
        self.0.get_mut(stand_in.strip_prefix(prefix)?).filter(|recovery| recovery.rollback.is_some())
    }

    /// Places a stand-in at the start of its own repartition topics.
    pub fn aim_stand_in(&mut self, prefix: &str, plan: &mut GroupReport) {
        let Some(Rollback { found, .. }) = self.of_stand_in(prefix, &plan.group).and_then(|it| it.rollback.as_ref())
        else {
            return;
        };
        for row in plan.partitions.iter_mut().filter(|row| found.unread.contains_key(&row.from)) {
            (row.to, row.new_offset) = (Some(of_stand_in(prefix, &row.from)), Some(0));
        }
    }

    /// What the real group's commit says of the stream time.
    pub fn commit_metadata(&self, group: &str, partition: &TopicPartition) -> Option<&str> {
        Some(
            &self.0.get(group)?.commits.as_ref()?.get(&partition.topic)?.partitions.get(&partition.partition)?.metadata,
        )
    }

    /// Makes the stand-in's topics anew, unless it is a dry run.
    pub async fn give_state(
        &mut self,
        mirror: &FlowAdmin,
        prefix: &str,
        plan: &mut GroupReport,
        dry_run: bool,
    ) -> Result<(), CommandError> {
        let Some(recovery) = self.of_stand_in(prefix, &plan.group) else { return Ok(()) };
        let is_exactly_once = recovery.is_exactly_once();
        let Recovery { rollback: Some(rollback), report, .. } = recovery else { return Ok(()) };
        let originals =
            BTreeMap::from_iter(rollback.logs.values().map(|log| (of_stand_in(prefix, &log.partition).topic, log)));
        let earlier = mirror.map.state().applications().drills().get(&plan.group).cloned();
        let is_repeated = earlier.is_some();
        let mut earlier = earlier.unwrap_or_default();
        if is_repeated {
            earlier.topics.extend(AddedTopics::find(mirror).await?.of(&plan.group).cloned());
        }
        let listing = mirror.target.metadata(Some(&Vec::from_iter(originals.keys().cloned()))).await?;
        for name in originals.keys() {
            check_topic_name(name)
                .map_err(|fault| CommandError::Failed(format!("{name} cannot be a topic's name: {fault}")))?;
            if partitions_of(&listing, name).next().is_some() && !earlier.topics.contains(name) {
                return Err(CommandError::Failed(format!(
                    "no drill made the topic {name}; choose another prefix for --as-group"
                )));
            }
        }
        if dry_run || originals.is_empty() {
            return Ok(());
        }
        mirror.progress.begin(&format!("Copying the state for {}", plan.group), None);
        let topics = DrillTopics { topics: earlier.topics.iter().chain(originals.keys()).cloned().collect() };
        mirror.map.write(&[Key::Drill(plan.group.clone()).with(&topics)]).await?;
        remove_topics(mirror, &earlier.topics).await?;
        for (name, original) in &originals {
            original.create_like(mirror, &mirror.target, name).await?;
        }
        // A topic's commits go with it.
        plan.partitions
            .iter_mut()
            .for_each(|row| row.old_offset = row.old_offset.filter(|_| !rollback.logs.contains_key(&row.from)));

        let (producer, found) = (&producer(mirror, Side::Target)?, &rollback.found);
        let copies = Vec::from_iter(rollback.logs.values().map(|log| async move {
            let (to, table) = (of_stand_in(prefix, &log.partition), found.tables.get(&log.partition));
            let (mut appender, mut cursor) = (Appender::new(producer, &to, 0), log.cursor());
            for offsets in table.into_iter().chain(found.unread.get(&log.partition).into_iter().flatten()) {
                appender.copy(&mut cursor, log.within(offsets.clone())).await?;
            }
            let records = appender.finish().await?.end.unsigned_abs();
            let is_whole = log.is_whole_before(table.map_or(i64::MAX, |it| it.end)).await?;
            Ok::<_, CommandError>((records, (!is_whole).then(|| compacted(log))))
        }));
        for (records, doubt) in stream::iter(copies).buffered(PARTITIONS_AT_ONCE).try_collect::<Vec<_>>().await? {
            report.records_written += records;
            report.doubt = report.doubt.take().or(doubt.filter(|_| is_exactly_once));
        }
        Ok(())
    }
}

/// Returns once the target no longer lists them.
pub(crate) async fn remove_topics(mirror: &FlowAdmin, topics: &BTreeSet<Arc<str>>) -> Result<(), CommandError> {
    let (topics, deadline) = (Vec::from_iter(topics.iter().cloned()), Instant::now() + mirror.flow().admin_timeout);
    mirror.target.delete_topics(&topics).await.into_values().collect::<Result<(), _>>()?;
    loop {
        let listing = mirror.target.metadata(Some(&topics)).await?;
        match topics.iter().find(|topic| partitions_of(&listing, topic).next().is_some()) {
            None => return Ok(()),
            Some(topic) if Instant::now() >= deadline => {
                return Err(CommandError::Failed(format!("{topic} is still being deleted")));
            }
            Some(_) => sleep(POLL).await,
        }
    }
}
