//! Says whether the target has all of a recovery point, and where. It needs only the map.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tain_kafka::{TopicId, TopicPartition};

use super::recognise::Application;
use crate::flow::{FlowSettings, differ};
use crate::groups::commits::each_commit;
use crate::groups::context::GroupContext;
use crate::groups::translate::positions::route;
use crate::state::map::{MapState, PartitionMap, Prefix, RecoveryPoint, SourceCommit, TopicRole};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error("its topic {0} is not mirrored")]
    NotMirrored(Arc<str>),
    #[error("its topic {0} is copied to {1}, where it does not look")]
    Renamed(Arc<str>, Arc<str>),
    #[error("Tain may not see whether it has internal topics")]
    Hidden,
    #[error("its output {0} does not exist")]
    NoOutput(Arc<str>),
    #[error("no recovery point of it is stored")]
    NoPoint,
    #[error("the copy of {0} has reached none of its recovery points")]
    NotCopied(TopicPartition),
}

impl Unusable {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NotMirrored(_) => "add that topic to `topics`",
            Self::Renamed(..) => "mirror its topics under their own names, as IdentityReplicationPolicy does",
            Self::Hidden => {
                "grant Tain's principal Describe and Read on the topics whose names start with the group's and a dash"
            }
            Self::NoOutput(_) => "correct tain.groups.outputs",
            Self::NoPoint => "run a checkpoint connector that selects it, and wait a few seconds",
            Self::NotCopied(_) => "this ends once the copy has caught up; see `tain lag`",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PointOnTarget {
    pub point: RecoveryPoint,
    /// For each changelog partition, the target offsets that hold the point's table.
    pub tables: BTreeMap<TopicPartition, Range<i64>>,
    /// For each repartition partition, the copies that the point holds and the group has not read.
    pub unread: BTreeMap<TopicPartition, Vec<Range<i64>>>,
}

/// Why no point of the application will do, however long one waits.
pub(crate) fn obstacle(context: &GroupContext, state: &MapState, application: &Application) -> Option<Unusable> {
    let of_topic = |(topic, role): (&Arc<str>, &TopicRole)| {
        if !context.follows(topic) {
            return Some(Unusable::NotMirrored(topic.clone()));
        }
        let copy = route(&context.settings.flow, state, &TopicPartition::new(topic.clone(), 0));
        let copy = copy.map_or_else(|_| "several topics".into(), |(copy, _)| copy);
        (*role != TopicRole::Output && copy != *topic).then(|| Unusable::Renamed(topic.clone(), copy))
    };
    application.roles.iter().find_map(of_topic).or(application.is_hidden.then_some(Unusable::Hidden))
}

pub(crate) fn newest_usable(context: &GroupContext, state: &MapState, group: &str) -> Result<PointOnTarget, Unusable> {
    let newest = state.applications().newest_point(group).ok_or(Unusable::NoPoint)?;
    let application = Application { group: group.to_owned(), roles: newest.roles(), is_hidden: newest.is_hidden };
    obstacle(context, state, &application).map_or(Ok(()), Err)?;
    let mut outcome = Err(Unusable::NoPoint);
    // A point from before the application had a topic says nothing of what that topic holds now.
    for (_, point) in state.applications().points(group).into_iter().filter(|(_, it)| it.roles() == application.roles) {
        outcome = outcome.or_else(|_| locate(&context.settings.flow, state, group, point));
    }
    outcome
}

pub(crate) fn locate(
    flow: &FlowSettings,
    state: &MapState,
    group: &str,
    point: &RecoveryPoint,
) -> Result<PointOnTarget, Unusable> {
    let map_of = |partition: &TopicPartition| route(flow, state, partition).ok()?.1;
    for (partition, topic, commit) in each_commit(&point.commits) {
        // A topic that came from the target has no map in this direction.
        if !map_of(&partition).map_or(commit.placed.is_some(), |map| covers(map, topic.topic_id, commit)) {
            return Err(Unusable::NotCopied(partition));
        }
    }
    if let Some((name, _)) = point.topics.iter().find(|(_, topic)| topic.partitions.is_empty()) {
        return Err(Unusable::NoOutput(name.clone()));
    }
    let (mut tables, mut unread) = (BTreeMap::new(), BTreeMap::new());
    for (partition, topic, prefix) in point.prefixes() {
        let lacking = || Unusable::NotCopied(partition.clone());
        let end = SourceCommit { offset: prefix.end, seen_in: prefix.seen_in, ..SourceCommit::default() };
        let map = map_of(&partition).filter(|map| covers(map, topic.topic_id, &end)).ok_or_else(lacking)?;
        match topic.role {
            TopicRole::Output => {}
            TopicRole::Changelog => {
                let cut =
                    map.runs.translate(prefix.end).filter(|_| !is_in_hole(map, prefix.end)).ok_or_else(lacking)?;
                let cut = cut.offset.max(shared_to(state, group, &partition, map).unwrap_or(0));
                // A failback writes a windowed changelog anew, and its copy then holds the table twice.
                let start = prefix.start.and_then(|start| map.runs.translate(start)).map_or(0, |start| start.offset);
                tables.insert(partition, start..cut);
            }
            TopicRole::Repartition => {
                let copies = copies_from(map, point.commit(&partition).unwrap_or(0), prefix).ok_or_else(lacking)?;
                unread.insert(partition, copies);
            }
        }
    }
    Ok(PointOnTarget { point: point.clone(), tables, unread })
}

/// The target offset before which the last move left both clusters with one table, whoever wrote the records.
pub(crate) fn shared_to(state: &MapState, group: &str, changelog: &TopicPartition, map: &PartitionMap) -> Option<i64> {
    let topic = state.applications().state_move(group)?.topics.get(&changelog.topic)?;
    let is_current = !differ(topic.source_id, map.source_id) && !differ(topic.target_id, map.target_id);
    topic.partitions.get(&changelog.partition).filter(|_| is_current).map(|moved| moved.offset)
}

fn covers(map: &PartitionMap, id: Option<TopicId>, end: &SourceCommit) -> bool {
    let is_reached = map.runs.last().is_some_and(|last| end.offset <= last.source_end());
    is_reached && !differ(map.source_id, id) && map.runs.divergence(end).is_none()
}

/// A hole's first offset still follows a copy.
fn is_in_hole(map: &PartitionMap, offset: i64) -> bool {
    map.runs.hole_at(offset).is_some() && map.runs.hole_at(offset - 1).is_some()
}

fn copies_from(map: &PartitionMap, commit: i64, Prefix { end, except, .. }: &Prefix) -> Option<Vec<Range<i64>>> {
    let starts = [commit].into_iter().chain(except.iter().map(|it| it.end));
    let mut copies = Vec::<Range<i64>>::new();
    for (start, end) in starts.zip(except.iter().map(|it| it.start).chain([*end])) {
        for next in map.runs.copies_of(start..end)? {
            match copies.last_mut().filter(|last| last.end == next.start) {
                Some(last) => last.end = next.end,
                None => copies.push(next),
            }
        }
    }
    Some(copies)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::map::Run;

    #[test]
    fn unread_records_are_found_around_markers_and_exceptions_but_not_across_a_hole() {
        let mut map = PartitionMap::default();
        map.runs.copy(Run { scanned_from: 0, source: 0, target: 100, len: 4 });
        map.runs.copy(Run { scanned_from: 4, source: 5, target: 104, len: 5 });
        map.runs.copy(Run { scanned_from: 20, source: 20, target: 109, len: 5 });
        let found = |commit, end, except: &[(i64, i64)]| {
            let except = except.iter().map(|it| it.0..it.1).collect();
            let copies = copies_from(&map, commit, &Prefix { end, except, ..Prefix::default() })?;
            Some(Vec::from_iter(copies.into_iter().map(|it| (it.start, it.end))))
        };
        assert_eq!(found(2, 10, &[]), Some(vec![(102, 109)]));
        assert_eq!(found(2, 9, &[(3, 4), (6, 8)]), Some(vec![(102, 103), (104, 105), (107, 108)]));
        assert_eq!([found(4, 5, &[]), found(15, 15, &[])], [Some(vec![]), Some(vec![])]);
        assert_eq!([found(9, 21, &[]), found(15, 21, &[]), found(20, 26, &[])], [None, None, None]);
        assert_eq!([10, 11, 19, 20].map(|offset| is_in_hole(&map, offset)), [false, true, true, false]);
    }
}
