//! Takes recovery points in rounds, and keeps a few of each application in the map topic.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use tain_kafka::{LogRecord, Metadata, epoch_millis};

use super::recognise::{Application, Catalog};
use super::sampler::PointSampler;
use super::usable::{locate, obstacle};
use crate::groups::Groups;
use crate::groups::commits::each_commit;
use crate::groups::context::GroupContext;
use crate::state::map::{GroupCommits, Key, MapError, MapState, PointSlot, RecoveryPoint, Scope, TopicRole};

/// Two usable ones, and enough others that a copy which is steadily behind reaches one now and then.
const SLOTS: usize = 8;
const AT_ONCE: usize = 8;
/// An idle application's point is stored again this often, so that its age says when it was last true.
const RENEWAL_MILLIS: u64 = 15_000;
/// An exact point is worth more than a newer one that is in doubt, for this long.
const PREFERENCE_MILLIS: u64 = 60_000;
/// A group's first point may be stored before its commits are.
const GRACE_MILLIS: u64 = 600_000;

pub struct PointKeeper<'a> {
    groups: &'a Groups,
    samplers: BTreeMap<String, PointSampler>,
}

/// What a round has to say.
#[derive(Default)]
pub struct PointRound {
    pub records: Vec<LogRecord>,
    /// The groups of which no point could be taken.
    pub failures: Vec<(String, MapError)>,
}

impl<'a> PointKeeper<'a> {
    pub fn new(groups: &'a Groups) -> Self {
        Self { groups, samplers: BTreeMap::new() }
    }

    /// It asks nothing of the source unless one of the groups may have state.
    pub async fn round(&mut self, assigned: &[String]) -> Result<PointRound, MapError> {
        let (groups, context) = (self.groups, &*self.groups.context);
        let candidates = self.candidates(assigned);
        self.samplers.retain(|group, _| candidates.contains_key(group));
        let mut round = PointRound { records: of_gone_groups(&context.map.state()), ..PointRound::default() };
        if candidates.is_empty() {
            return Ok(round);
        }
        let (before, listed) = tokio::join!(context.patiently(context.source.metadata(None)), groups.reader.list());
        let (before, names) = (before?, listed.groups);
        let catalog = Catalog::of_source(groups, &before, names.clone());
        for group in candidates.keys() {
            self.samplers.entry(group.clone()).or_default();
        }
        let (catalog, before) = (&catalog, &before);
        let takes = Vec::from_iter(self.samplers.iter_mut().zip(candidates.values()).map(
            |((group, sampler), commits)| async move {
                let take = async {
                    if is_being_reset(context, group, before).await? {
                        return Ok(None);
                    }
                    let application = catalog.recognise(group, commits).await?;
                    Ok(match application.is_stateless() {
                        true => Some(RecoveryPoint { at: epoch_millis().unsigned_abs(), ..RecoveryPoint::default() }),
                        false => sampler.take(groups, &application, before).await?,
                    })
                };
                (group.clone(), take.await)
            },
        ));
        let taken: Vec<(String, Result<_, MapError>)> = stream::iter(takes).buffer_unordered(AT_ONCE).collect().await;

        // A topic that was made meanwhile may hold part of what the commits stand for.
        let after = context.patiently(context.source.metadata(None)).await?;
        let new = Vec::from_iter(after.topics.keys().filter(|topic| !before.topics.contains_key(*topic)));
        let state = context.map.state();
        for (group, outcome) in taken {
            // A source that comes back empty must not pass for one whose applications have no state.
            let is_sound = names.contains(&group) && !new.iter().any(|topic| topic.starts_with(&group));
            match outcome {
                Ok(Some(point)) if is_sound => round.records.extend(self.changes(&state, &group, point)),
                Ok(_) if lacks_topics(&state, &group, &after) => round.records.extend(of_rewound(&state, &group)),
                Ok(_) => {}
                Err(error) => round.failures.push((group, error)),
            }
        }
        Ok(round)
    }

    fn candidates(&self, assigned: &[String]) -> BTreeMap<String, GroupCommits> {
        let context = &self.groups.context;
        let stored = |group: &String| {
            let state = context.map.state();
            let is_marked = state.mark_over(&Scope::Group(group.clone())).is_some();
            let commits = state.groups().commits().get(group).filter(|_| !is_marked)?;
            Catalog::is_candidate(context, &state, group, commits).then(|| (group.clone(), commits.clone()))
        };
        assigned.iter().filter_map(stored).collect()
    }

    fn changes(&self, state: &MapState, group: &str, point: RecoveryPoint) -> Vec<LogRecord> {
        let (context, stored) = (&self.groups.context, state.applications().points(group));
        let age = |other: &RecoveryPoint| point.at.saturating_sub(other.at);
        let is_same = |other: &RecoveryPoint| RecoveryPoint { at: other.at, ..point.clone() } == *other;
        let is_current = |other| is_same(other) && (age(other) < RENEWAL_MILLIS || point.is_stateless());
        if stored.first().is_some_and(|(_, newest)| is_preferred(newest, &point) || is_current(newest)) {
            return Vec::new();
        }
        let application = Application { group: group.to_owned(), roles: point.roles(), is_hidden: point.is_hidden };
        let has_use = !point.is_stateless() && obstacle(context, state, &application).is_none();
        let others = stored.iter().filter(|(_, it)| has_use && it.roles() == application.roles && !is_same(it));
        let judged = others.map(|(slot, it)| (*slot, it.at, locate(&context.settings.flow, state, group, it).is_ok()));
        let kept = to_keep(judged, point.at);
        let key = |slot| Key::Point(PointSlot { group: group.to_owned(), slot });
        let slot = (0..=u8::MAX).find(|slot| !kept.contains(slot)).unwrap_or(0);
        let dropped = stored.iter().map(|(it, _)| *it).filter(|it| *it != slot && !kept.contains(it));
        [key(slot).with(&point)].into_iter().chain(dropped.map(|it| key(it).tombstone())).collect()
    }
}

/// A point of other topics is of no use to the application as it is now, however exact.
fn is_preferred(stored: &RecoveryPoint, new: &RecoveryPoint) -> bool {
    let is_recent = new.at.saturating_sub(stored.at) < PREFERENCE_MILLIS;
    let is_alike = (stored.roles(), stored.is_hidden) == (new.roles(), new.is_hidden);
    stored.doubt.is_none() && new.doubt.is_some() && is_recent && is_alike
}

fn lacks_topics(state: &MapState, group: &str, listing: &Metadata) -> bool {
    let known = state.applications().roles(group).unwrap_or_default();
    known.iter().any(|(topic, role)| *role != TopicRole::Output && !listing.topics.contains_key(topic))
}

/// Until it runs again, it would pass for one with no such state, while the target still has that.
async fn is_being_reset(context: &GroupContext, group: &str, listing: &Metadata) -> Result<bool, MapError> {
    if !lacks_topics(&context.map.state(), group, listing) {
        return Ok(false);
    }
    let described = context.source.describe_groups(&[group.to_owned()]).await.into_values().next();
    Ok(described.transpose()?.is_none_or(|it| it.members.is_empty()))
}

/// A reset rewinds the commits before it deletes the topics. A point from between the two has the old state.
fn of_rewound(state: &MapState, group: &str) -> Option<LogRecord> {
    let points = state.applications().points(group);
    let [(slot, newest), (_, before), ..] = points[..] else { return None };
    let is_rewound = each_commit(&newest.commits).any(|(at, _, it)| before.commit(&at) > Some(it.offset));
    is_rewound.then(|| Key::Point(PointSlot { group: group.to_owned(), slot }).tombstone())
}

/// The slots that stay beside a new point, of points given by slot, time and usability, the newest first.
fn to_keep(points: impl Iterator<Item = (u8, u64, bool)>, now: u64) -> BTreeSet<u8> {
    let (mut usable, mut pending) = (Vec::new(), Vec::new());
    for (slot, at, is_usable) in points {
        match (is_usable, usable.len()) {
            (true, ..2) => usable.push(slot),
            (false, 0) => pending.push((slot, at)),
            _ => {}
        }
    }
    // The oldest is the next to become usable. Of the others, that one goes which leaves the shortest gap.
    while usable.len() + pending.len() >= SLOTS {
        let gap = |index: &usize| {
            index.checked_sub(1).map_or(now, |newer| pending[newer].1).saturating_sub(pending[index + 1].1)
        };
        let index = (0..pending.len() - 1).min_by_key(gap).unwrap_or(0);
        pending.remove(index);
    }
    usable.into_iter().chain(pending.into_iter().map(|(slot, _)| slot)).collect()
}

/// Tombstones for the groups that have left the source.
fn of_gone_groups(state: &MapState) -> Vec<LogRecord> {
    let (records, now, mut keys) = (state.applications(), epoch_millis().unsigned_abs(), Vec::new());
    for group in BTreeSet::from_iter(records.groups()) {
        let times =
            records.newest_point(group).map(|it| it.at).into_iter().chain(records.state_move(group).map(|it| it.at));
        let is_old = times.max().is_some_and(|at| now.saturating_sub(at) > GRACE_MILLIS);
        if is_old
            && !state.groups().commits().contains_key(group)
            && state.mark_over(&Scope::Group(group.clone())).is_none()
        {
            keys.extend(
                records.points(group).into_iter().map(|(slot, _)| Key::Point(PointSlot { group: group.clone(), slot })),
            );
            keys.extend(records.state_move(group).map(|_| Key::StateMove(group.clone())));
        }
    }
    keys.iter().map(Key::tombstone).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::map::PointTopic;

    #[test]
    fn an_exact_point_outlives_one_in_doubt_only_if_it_is_recent_and_of_the_same_topics() {
        let exact = RecoveryPoint::default();
        let in_doubt = RecoveryPoint { at: 1, doubt: Some("why".into()), ..exact.clone() };
        assert!(is_preferred(&exact, &in_doubt));
        let store = PointTopic { role: TopicRole::Changelog, topic_id: None, partitions: Vec::new() };
        assert!(!is_preferred(&exact, &RecoveryPoint { topics: [("new".into(), store)].into(), ..in_doubt.clone() }));
        assert!(!is_preferred(&RecoveryPoint { is_hidden: true, ..exact.clone() }, &in_doubt));
        assert!(!is_preferred(&exact, &RecoveryPoint { at: PREFERENCE_MILLIS, ..in_doubt }));
    }

    #[test]
    fn a_copy_that_is_steadily_behind_always_has_a_point_not_much_older_than_its_lag() {
        for lag in [0, 3, 20, 500] {
            let mut points = Vec::<(u8, u64)>::new();
            for now in 0..5000 {
                let kept = to_keep(points.iter().map(|&(slot, at)| (slot, at, at + lag < now)), now);
                points.retain(|(slot, _)| kept.contains(slot));
                points.insert(0, ((0..).find(|slot| !kept.contains(slot)).unwrap(), now));
                let age = points.iter().find(|(_, at)| at + lag < now).map(|(_, at)| now - at);
                assert!(
                    points.len() <= SLOTS && (now <= lag || age.is_some_and(|it| it <= lag * 3 / 2 + 1)),
                    "{lag} {age:?}"
                );
            }
        }
    }
}
