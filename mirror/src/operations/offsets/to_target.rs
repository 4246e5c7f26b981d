//! Takes the source's offsets through the steps that a group's commits take.

use std::collections::BTreeMap;

use tain_kafka::admin::Commit;
use tain_kafka::{Error, TopicPartition};

use super::file::Entry;
use super::{Place, check_within, row, source_cuts, way_back};
use crate::groups::{GroupPosition, SourceCommits};
use crate::operations::admin::{CommandError, FlowAdmin};
use crate::operations::moves::{CommitsByGroup, FlowInventory, PartitionMove, Skips, pairs_of};
use crate::state::map::{GroupCommits, Inexact, SourceCommit, TopicCommits};

pub(super) async fn translate(
    inventory: &FlowInventory<'_>,
    entries: &[Entry],
    ignore_local: bool,
) -> Result<Vec<PartitionMove>, CommandError> {
    let mirror = inventory.mirror();
    let pairs = pairs_of(inventory, entries.iter().map(|it| &it.partition.topic)).await?;
    let by_source = BTreeMap::from_iter(pairs.iter().map(|pair| (&pair.source, pair)));
    // A position bears no leader epoch, so one past a cut may be of either log.
    let cuts = source_cuts(inventory, &pairs).await?;
    let intact_to = |entry: &Entry| cuts.get(&entry.partition).map_or(entry.offset, |cut| entry.offset.min(*cut));
    let check = |entry: &Entry| match by_source.get(&entry.partition) {
        _ if !inventory.topics.contains(&entry.partition.topic) => {
            Err(format!("the flow copies no such topic from {}", mirror.source.alias()))
        }
        _ if inventory.outage.is_some() => Ok(()),
        Some(pair) => check_within(entry, pair.source_log.as_ref().map_err(Error::to_string)?),
        None => Err(format!("the flow copies no such partition from {} to a topic of its own", mirror.source.alias())),
    };
    let mut offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
    for entry in entries.iter().filter(|entry| entry.is_position() && check(entry).is_ok()) {
        offsets.entry(name_of(entry)).or_default().insert(entry.partition.clone(), intact_to(entry));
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
        let way_back = by_source.get(&entry.partition).map(|pair| way_back(inventory, pair)).transpose()?.flatten();
        let inexact = (intact_to(entry) < entry.offset).then_some(Inexact::Truncated).or(translated.inexact);
        Ok((translated.partition.clone(), translated.offset, way_back.or(inexact.map(|why| why.to_string()))))
    };
    let mut rows = Vec::from_iter(entries.iter().map(|entry| row(entry, place(entry))));
    Skips::of(&mirror.map.state(), &pairs).qualify_all(&mut rows);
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
