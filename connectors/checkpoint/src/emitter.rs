//! Writes checkpoints, each only when it says something new.

use std::collections::HashSet;

use tain_connector::{Failure, StoredOffset, TaskContext};
use tain_kafka::{TopicId, TopicPartition};
use tain_mirror::flow::formats::{self, Checkpoint, positions};
use tain_mirror::groups::{GroupPosition, Groups, LastCheckpoints, Positions, TargetOffset, Unread};

use super::metrics::CheckpointMetrics;

#[derive(Default)]
pub(super) struct Emitter {
    /// Only what the target has acknowledged, and only of this task's groups. A group that is missing
    /// gets no checkpoint yet, since that could repeat or lower one that has not been read back.
    last: LastCheckpoints,
    /// The topic's id and its end, when it was last looked at.
    log: (Option<TopicId>, i64),
}

impl Emitter {
    /// Drops the groups that have gone to other tasks, and reads back what was written for new ones.
    pub async fn follow(&mut self, groups: &Groups, assigned: &[String]) {
        self.notice_a_new_topic(groups).await;
        let ours: HashSet<_> = assigned.iter().collect();
        self.last.0.retain(|group, _| ours.contains(group));
        if self.last.0.len() < ours.len() {
            self.adopt(assigned, groups.reader.last_checkpoints().await.as_deref().map_err(|unread| *unread));
        }
    }

    /// An idle group's checkpoints have to be written again if their topic was deleted. Writing reports any failure.
    async fn notice_a_new_topic(&mut self, groups: &Groups) {
        let (target, topic) = (&groups.context.target, groups.context.settings.flow.checkpoints_topic());
        let partitions = [TopicPartition::new(topic.as_str(), 0)];
        let Ok(listing) = target.metadata(Some(&[partitions[0].topic.clone()])).await else { return };
        let log = match listing.topic_id(&topic) {
            Some(id) => (Some(id), 0),
            None if listing.leader(&partitions[0]).is_err() => return,
            None => match target.log_ranges(&partitions).await.into_values().next() {
                Some(Ok(offsets)) => (None, offsets.end),
                _ => return,
            },
        };
        let (id, end) = std::mem::replace(&mut self.log, log);
        if (id.is_some() && id != log.0) || log.1 < end {
            self.last.0.values_mut().for_each(|checkpoints| checkpoints.clear());
        }
    }

    fn adopt(&mut self, assigned: &[String], written: Result<&LastCheckpoints, Unread>) {
        // A flow may have the right to write checkpoints, and none to read them.
        for group in assigned.iter().filter(|_| written.err() != Some(Unread::NotYet)) {
            let read_back = || written.ok().and_then(|written| written.0.get(group).cloned()).unwrap_or_default();
            self.last.0.entry(group.clone()).or_insert_with(read_back);
        }
    }

    pub async fn emit(
        &mut self,
        topic: &str,
        positions: &Positions,
        at: i64,
        context: &TaskContext,
        metrics: &CheckpointMetrics,
    ) -> Result<(), Failure> {
        let due: Vec<_> = positions.iter().flat_map(|(group, positions)| self.due(group, positions)).collect();
        if due.is_empty() {
            let is_held = positions.keys().any(|group| !self.last.0.contains_key(group));
            return if is_held { Err(Failure::new(format!("still reading back {topic}"))) } else { Ok(()) };
        }
        let record = |checkpoint: &Checkpoint| formats::record(topic, at, checkpoint.key(), checkpoint.value());
        context.sink.send(due.iter().map(record).collect()).await?;
        metrics.checkpointed(&due, at);
        // Nothing reads these offsets back, but tools expect the offsets API to list them.
        let mut offsets = Vec::new();
        for checkpoint in due {
            let partition = positions::checkpoint_partition(&checkpoint.group, &checkpoint.partition);
            if self.last.put(checkpoint).is_none() {
                offsets.push((partition, Some(StoredOffset { fields: positions::offset(0), provenance: None })));
            }
        }
        if offsets.is_empty() { Ok(()) } else { context.offsets.commit(offsets).await }
    }

    fn due<'a>(&'a self, group: &'a str, positions: &'a [GroupPosition]) -> impl Iterator<Item = Checkpoint> + 'a {
        positions.iter().filter_map(move |GroupPosition { commit, translated, .. }| {
            let translated = translated.as_ref().ok()?;
            let checkpoint = Checkpoint {
                group: group.to_owned(),
                partition: translated.partition.clone(),
                upstream: commit.offset,
                downstream: translated.offset,
                metadata: commit.metadata.clone(),
            };
            let last = self.last.0.get(group)?.get(&translated.partition);
            last.is_none_or(|last| replaces(&checkpoint, translated, last)).then_some(checkpoint)
        })
    }
}

/// A checkpoint goes down only with the group, or when the maps overrule it.
fn replaces(new: &Checkpoint, translated: &TargetOffset, last: &Checkpoint) -> bool {
    new != last
        && (new.downstream > last.downstream || new.upstream < last.upstream || translated.overrules(last.downstream))
}

#[cfg(test)]
mod tests {
    use tain_mirror::state::map::{Inexact, SourceCommit};

    use super::*;

    /// Whether a new translation is written after the checkpoint 180 to 80.
    fn is_due(upstream: i64, offset: i64, inexact: Option<Inexact>, map_end: i64) -> bool {
        let partition = TopicPartition::new("A.t", 0);
        let mut emitter = Emitter::default();
        let (group, metadata) = ("g".to_owned(), String::new());
        emitter.last.put(Checkpoint { group, partition: partition.clone(), upstream: 180, downstream: 80, metadata });
        let translated = Ok(TargetOffset { partition, offset, inexact, map_end: Some(map_end) });
        let commit = SourceCommit { offset: upstream, ..SourceCommit::default() };
        emitter.due("g", &[GroupPosition { source: TopicPartition::new("t", 0), commit, translated }]).count() == 1
    }

    #[test]
    fn an_idle_group_is_silent_and_a_moving_one_is_followed_both_ways() {
        assert!(!is_due(180, 80, None, 100));
        assert!(is_due(190, 90, None, 100));
        assert!(is_due(110, 1, Some(Inexact::CopiedByJava), 100));
    }

    #[test]
    fn a_slow_read_back_holds_checkpoints_and_a_refused_one_does_not() {
        let (group, partition) = ("g".to_owned(), TopicPartition::new("A.t", 0));
        let translated = Ok(TargetOffset { partition, offset: 80, inexact: None, map_end: None });
        let commit = SourceCommit { offset: 180, ..SourceCommit::default() };
        let positions = [GroupPosition { source: TopicPartition::new("t", 0), commit, translated }];
        let due_after = |reads: &[Result<&LastCheckpoints, Unread>]| {
            let mut emitter = Emitter::default();
            reads.iter().for_each(|read| emitter.adopt(std::slice::from_ref(&group), *read));
            emitter.due(&group, &positions).next()
        };
        let (empty, mut written) = (LastCheckpoints::default(), LastCheckpoints::default());
        written.put(due_after(&[Err(Unread::Refused)]).unwrap());
        assert_eq!(due_after(&[Err(Unread::NotYet)]), None);
        assert_eq!(due_after(&[Err(Unread::NotYet), Ok(&written)]), None);
        assert!(due_after(&[Err(Unread::NotYet), Ok(&empty)]).is_some());
    }

    #[test]
    fn a_checkpoint_falls_after_a_cut_but_not_with_a_coarser_map() {
        assert!(is_due(180, 60, Some(Inexact::AheadOfCopy), 60));
        assert!(!is_due(185, 60, Some(Inexact::Coarse), 100));
    }
}
