//! The topic says the same before and after compaction, whoever wrote what, and however late.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tain_connector::AssignmentStamp;
use tain_kafka::batch::Producer;
use tain_kafka::{LogRecord, TopicPartition};
use uuid::Uuid;

use super::contents::{MapState, PartitionMap};
use super::lineages::{Origin, Registration};
use super::records::{Claim, Key, Route};
use super::run::Run;
use super::*;

const OWNERS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Under the assignment of this number.
    Claim(u64),
    /// So many runs.
    Copy(i64),
    TruncateSource(i64),
    Recreate,
    Commit,
    Register {
        epoch: i16,
        withdrawn: bool,
    },
    Release,
    /// The oldest of the records that the owner has sent reaches the topic. It may be resent later.
    Arrive {
        resent: bool,
    },
    ArriveAll,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![
        3 => (0..3_u64).prop_map(Step::Claim),
        5 => (1..14_i64).prop_map(Step::Copy),
        1 => (1..30_i64).prop_map(Step::TruncateSource),
        1 => Just(Step::Recreate),
        5 => Just(Step::Commit),
        1 => (0..2_i16, any::<bool>()).prop_map(|(epoch, withdrawn)| Step::Register { epoch, withdrawn }),
        1 => Just(Step::Release),
        4 => prop::bool::weighted(0.2).prop_map(|resent| Step::Arrive { resent }),
        4 => Just(Step::ArriveAll),
    ];
    vec((0..OWNERS, step), 1..120)
}

#[derive(Default)]
struct Owner {
    claim: Option<Claim>,
    map: PartitionMap,
    sent: VecDeque<LogRecord>,
}

/// Owners who never notice that they have been replaced.
#[derive(Default)]
struct Topic {
    owners: [Owner; OWNERS],
    log: Vec<LogRecord>,
    state: MapState,
    tokens: u128,
    /// The claims that their claimants could have taken for won.
    winners: Vec<(u64, Uuid)>,
}

fn route() -> Route {
    Route { source: TopicPartition::new("t", 0), target: "A.t".into() }
}

impl Topic {
    fn step(&mut self, owner: usize, step: Step) {
        let (Owner { claim, map, sent }, state, route) = (&mut self.owners[owner], &self.state, route());
        let round = claim.as_ref().map_or(0, |claim| claim.round);
        let last = map.runs.last().unwrap_or_default();
        match step {
            Step::Claim(epoch) => {
                self.tokens += 1;
                let (token, assignment) =
                    (Uuid::from_u128(self.tokens), AssignmentStamp { epoch, ..Default::default() });
                let new = Claim::new(state.next_round(&route), token, Producer::ANONYMOUS, false, assignment, 0);
                sent.push_back(new.record(&route));
                (*claim, *map) = (Some(new), state.map(&route).cloned().unwrap_or_default());
            }
            Step::Copy(runs) => (0..runs).for_each(|run| {
                let (scanned_from, target) = (last.source_end() + run * 2, last.target_end() + run);
                map.runs.copy(Run { scanned_from, source: scanned_from + 1, target, len: 1 });
            }),
            Step::TruncateSource(count) => map.runs.cut_source((last.source_end() - count).max(0)),
            Step::Recreate => map.runs.clear(),
            Step::Commit => {
                sent.extend(claim.iter().flat_map(|claim| state.claims_to_remove(&route, claim.token)));
                sent.extend(state.changes(&route, round, map));
            }
            Step::Register { epoch, withdrawn } => {
                let origin = Origin { cluster: "a".into(), topic: "t".into(), id: None };
                let (target_id, upstream, from, unmarked) = Default::default();
                let lineage = Lineage { target_id, origin, upstream, connector: owner.to_string(), ended: false };
                let Lineage { origin, upstream, .. } = lineage.clone();
                let keys = [Key::Origin(route.feed()), Key::producer(&route, Producer { id: 1, epoch })];
                let registration = Registration { round, target_id, origin, upstream, from, unmarked };
                sent.extend(match withdrawn {
                    true => keys.map(|key| key.tombstone()),
                    false => [keys[0].with(&lineage), keys[1].with(&registration)],
                });
            }
            Step::Release => sent.extend(claim.clone().map(|claim| Claim { released: true, ..claim }.record(&route))),
            Step::Arrive { resent } => {
                let record = if resent { sent.front().cloned() } else { sent.pop_front() };
                self.append(record);
            }
            Step::ArriveAll => {
                let records = std::mem::take(sent);
                self.append(records);
            }
        }
    }

    fn append(&mut self, records: impl IntoIterator<Item = LogRecord>) {
        for record in records {
            self.state.apply(&record).unwrap();
            self.log.push(record);
            let won = self.state.claim(&route()).and_then(|claim| self.state.claim_won_by(&route(), claim.token));
            self.winners.extend(won.map(|claim| (claim.round, claim.token)));
        }
    }
}

/// What the cleaner leaves of `log` once it has got as far as `cleaned`, and has dropped the tombstones before `expired`.
fn compacted(log: &[LogRecord], cleaned: usize, expired: usize) -> impl Iterator<Item = &LogRecord> {
    let is_kept = move |(at, record): &(usize, &LogRecord)| {
        let is_replaced = || log[at + 1..cleaned].iter().any(|later| later.key == record.key);
        *at >= cleaned || !(is_replaced() || (*at < expired && record.value.is_none()))
    };
    log.iter().enumerate().filter(is_kept).map(|(_, record)| record)
}

/// All that a reader can learn.
fn reading(state: &MapState) -> String {
    let (route, origins) = (route(), state.origins());
    let origins =
        (Vec::from_iter(origins.lineages()), Vec::from_iter(origins.writers_on(&route)), origins.targets().count());
    format!("{:?}", (state.claim(&route), state.next_round(&route), state.map(&route), origins))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_log_compacted_at_any_point_gives_the_same_state(steps in steps(), cuts in vec(any::<[Index; 2]>(), 4)) {
        let mut topic = Topic::default();
        steps.into_iter().for_each(|(owner, step)| topic.step(owner, step));
        let whole = topic.log.len();
        let cuts = cuts.iter().map(|[cleaned, expired]| (cleaned.index(whole + 1), expired.index(whole + 1)));
        for (cleaned, expired) in cuts.chain([(whole, 0), (whole, whole)]) {
            let mut state = MapState::default();
            compacted(&topic.log, cleaned, expired).for_each(|record| state.apply(record).unwrap());
            prop_assert_eq!(reading(&state), reading(&topic.state), "cleaned to {}", cleaned);
        }
    }

    #[test]
    fn a_round_has_one_winner_and_late_records_never_spoil_the_last_owners_map(steps in steps()) {
        let mut topic = Topic::default();
        steps.into_iter().for_each(|(owner, step)| topic.step(owner, step));
        for (round, token) in &topic.winners {
            prop_assert!(topic.winners.iter().all(|other| other.0 != *round || other.1 == *token), "round {}", round);
        }

        let round = topic.owners.iter().flat_map(|it| &it.claim).fold(topic.state.next_round(&route()), |round, it| round.max(it.round + 1));
        let mut map = topic.state.map(&route()).cloned().unwrap_or_default();
        map.runs.clear();
        (0..20).for_each(|run| map.runs.copy(Run { scanned_from: run * 3, source: run * 3 + 2, target: run, len: 1 }));
        topic.append(topic.state.changes(&route(), round, &map));
        (0..OWNERS).for_each(|owner| topic.step(owner, Step::ArriveAll));
        prop_assert_eq!(topic.state.map(&route()), Some(&map));
    }
}

#[test]
fn a_new_owner_writes_only_the_chunks_that_it_changes_and_the_old_keys_go() {
    let mut topic = Topic::default();
    for owner in 0..OWNERS {
        [Step::Claim(0), Step::ArriveAll, Step::Copy(5), Step::Commit, Step::ArriveAll]
            .into_iter()
            .for_each(|step| topic.step(owner, step));
    }
    [Step::Copy(1), Step::Commit, Step::ArriveAll].into_iter().for_each(|step| topic.step(OWNERS - 1, step));
    let count = |records: &[&LogRecord], kind: &str| {
        records.iter().filter(|it| it.key.as_ref().is_some_and(|key| key[2..].starts_with(kind.as_bytes()))).count()
    };
    let left = Vec::from_iter(compacted(&topic.log, topic.log.len(), topic.log.len()));
    assert_eq!(["claim", "head", "chunk"].map(|kind| count(&left, kind)), [1, 1, 3]);
    assert_eq!(count(&Vec::from_iter(&topic.log), "chunk"), 3);
}
