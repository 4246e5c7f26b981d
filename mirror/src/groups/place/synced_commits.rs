//! The records that tell Tain's commits on the target from the group's own.

use std::collections::BTreeMap;

use tain_kafka::LogRecord;

use super::Placement;
use super::moves::{CommitKept, PartitionPlacement};
use crate::state::map::{GroupTopic, Key, MapState, OwnCommit, SyncedCommit, SyncedCommits};

/// What has to be written before the placement's commits are made.
pub(super) fn changes(group: &str, placement: &Placement, map: &MapState) -> Vec<LogRecord> {
    let stored = |topic: &str| map.groups().notes(group).and_then(|notes| notes.get(topic));
    let mut topics = BTreeMap::<_, SyncedCommits>::new();
    for step in placement.steps.iter().filter(|_| placement.unplaced.is_none()) {
        let Ok(translated) = &step.position.translated else { continue };
        let topic = &translated.partition.topic;
        let notes = topics.entry(topic).or_insert_with(|| stored(topic).cloned().unwrap_or_default());
        note(notes, translated.partition.partition, translated.offset, step);
    }
    let changed =
        topics.into_iter().filter(|(topic, notes)| stored(topic).unwrap_or(&SyncedCommits::default()) != notes);
    changed
        .map(|(topic, notes)| Key::Notes(GroupTopic { group: group.to_owned(), topic: topic.clone() }).with(&notes))
        .collect()
}

fn note(
    notes: &mut SyncedCommits,
    partition: i32,
    target: i64,
    PartitionPlacement { position, present, action }: &PartitionPlacement,
) {
    let source = position.commit.offset;
    let ours = present.filter(|present| notes.partitions.get(&partition).is_some_and(|note| note.explains(*present)));
    match (action, *present) {
        (Ok(_), _) => {
            notes.partitions.insert(partition, SyncedCommit { source, target, replaces: ours });
            notes.own.remove(&partition);
            notes.drill = false;
        }
        // The commit was made, so one of the earlier offset is from now on somebody's rewind.
        (_, Some(present)) if ours.is_some() => {
            notes.partitions.entry(partition).and_modify(|note| _ = note.replaces.take_if(|_| note.target == present));
        }
        (Err(CommitKept::OwnOnTarget | CommitKept::AheadOnTarget | CommitKept::InPlace), Some(present)) => {
            let known = notes.own.remove(&partition).filter(|own| own.target == present);
            notes.own.insert(partition, known.unwrap_or(OwnCommit { target: present, source }));
        }
        _ => {}
    }
}
