//! Takes the source's offsets through the steps that a group's commits take.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::admin::Commit;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};

use super::file::Entry;
use super::{Place, check_within, row};
use crate::groups::{GroupPosition, SourceCommits};
use crate::operations::admin::{CommandError, FlowAdmin, PartitionLogs, describe_logs};
use crate::operations::moves::{CommitsByGroup, FlowInventory, PartitionMove, note_skips};
use crate::state::map::{GroupCommits, SourceCommit, TopicCommits};

pub(super) async fn translate(
    inventory: &FlowInventory<'_>,
    entries: &[Entry],
    ignore_local: bool,
) -> Result<Vec<PartitionMove>, CommandError> {
    let mirror = inventory.mirror();
    let mirrored = entries.iter().map(|it| &it.partition).filter(|it| inventory.topics.contains(&it.topic));
    let logs = match inventory.outage {
        Some(_) => PartitionLogs::new(),
        None => {
            describe_logs(&mirror.source, BTreeSet::from_iter(mirrored.cloned()), Isolation::ReadUncommitted).await?
        }
    };
    let check = |entry: &Entry| match logs.get(&entry.partition) {
        _ if !inventory.topics.contains(&entry.partition.topic) => {
            Err(format!("the flow copies no such topic from {}", mirror.source.alias()))
        }
        log => log.map_or(Ok(()), |log| check_within(entry, log.as_ref().map_err(Error::to_string)?)),
    };
    let mut offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
    for entry in entries.iter().filter(|entry| entry.is_position() && check(entry).is_ok()) {
        offsets.entry(name_of(entry)).or_default().insert(entry.partition.clone(), entry.offset);
    }
    let mut all = CommitsByGroup::new();
    for (name, offsets) in offsets {
        let commits = match inventory.outage {
            Some(_) => by_the_map(mirror, offsets),
            None => {
                let commit =
                    |(partition, offset)| (partition, Commit { offset, metadata: String::new(), leader_epoch: -1 });
                mirror.groups.reader.adopt(&name, offsets.into_iter().map(commit).collect(), &inventory.listing).await?
            }
        };
        all.insert(name, SourceCommits { commits, stale: inventory.outage.clone(), ..SourceCommits::default() });
    }
    mirror.groups.reader.await_maps(&mut all).await;
    let positions = mirror.groups.translator.translate_with(&all, ignore_local).await?;
    let place = |entry: &Entry| -> Result<Place, String> {
        check(entry)?;
        let TopicPartition { topic, partition } = &entry.partition;
        if !entry.is_position() {
            return Ok((TopicPartition::new(mirror.target_topic(topic)?, *partition), entry.offset, None));
        }
        let all = positions.get(&name_of(entry)).map_or(&[][..], Vec::as_slice);
        let found = all.binary_search_by_key(&&entry.partition, |it| &it.source).map(|index| &all[index]);
        let GroupPosition { translated, .. } = found.map_err(|_| "the map has nothing of this partition")?;
        let translated = translated.as_ref().map_err(ToString::to_string)?;
        Ok((translated.partition.clone(), translated.offset, translated.inexact.map(|why| why.to_string())))
    };
    let mut rows = Vec::from_iter(entries.iter().map(|entry| row(entry, place(entry))));
    note_skips(inventory, &mut rows).await?;
    Ok(rows)
}

/// No real group's commits or notes may have a say.
fn name_of(entry: &Entry) -> String {
    format!("__tain-offsets-{}", entry.group.as_deref().unwrap_or_default())
}

/// With the source dead, the offsets count as those of the topics that were last copied.
fn by_the_map(mirror: &FlowAdmin, offsets: BTreeMap<TopicPartition, i64>) -> GroupCommits {
    let (state, mut commits) = (mirror.map.state(), GroupCommits::new());
    for (partition, offset) in offsets {
        let topic_id = state.maps_from(&partition).find_map(|(_, map)| map.source_id);
        let topic = commits.entry(partition.topic).or_insert(TopicCommits { topic_id, ..TopicCommits::default() });
        topic.partitions.insert(partition.partition, SourceCommit { offset, ..SourceCommit::default() });
    }
    commits
}
