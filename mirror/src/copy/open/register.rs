//! Decides what the map topic must say of a producer before its first batch. It does no I/O.

use std::ops::Range;

use tain_kafka::LogRecord;
use tain_kafka::batch::Producer;

use super::validate::{LeaderLog, StoredPosition};
use crate::flow::differ;
use crate::state::map::{Key, Lineage, OriginRecords, Registered, Registration, Route};

/// A claimed partition that is about to be written.
pub struct NewRegistration<'a> {
    pub route: &'a Route,
    pub round: u64,
    pub producer: Producer,
    /// The claim before ours had the same producer id and epoch, as happens under exactly-once.
    pub epoch_in_use: bool,
    pub lineage: &'a Lineage,
    pub stored: Option<StoredPosition>,
    pub target: Option<LeaderLog>,
    /// The target offset at which the stored map ends.
    pub mapped_end: Option<i64>,
}

#[derive(Debug, Default)]
pub struct RegistrationChanges {
    pub records: Vec<LogRecord>,
    /// Another mirror has written the partition since we last did.
    pub is_takeover: bool,
}

/// The epoch already stands for other origins, and one epoch cannot stand for two.
#[derive(Debug)]
pub struct EpochSpent;

impl Registration {
    /// Whether those who read it learn all that `lineage` says of the records.
    pub(super) fn covers(&self, lineage: &Lineage) -> bool {
        self.origin == lineage.origin && self.upstream.is_superset(&lineage.upstream)
    }
}

impl NewRegistration<'_> {
    pub fn changes(&self, known: &OriginRecords) -> Result<RegistrationChanges, EpochSpent> {
        let latest = known.latest_on(self.route);
        let unmarked = self.unmarked(latest);
        let same_id = latest.filter(|it| it.producer.id == self.producer.id && self.is_of_target(it.registration));
        let is_covered = same_id.is_some_and(|it| it.registration.covers(self.lineage));
        if same_id.is_some() && !is_covered && self.epoch_in_use && self.producer.id >= 0 {
            return Err(EpochSpent);
        }
        let is_takeover = unmarked.is_some();
        let fresh = (is_takeover || !is_covered).then(|| self.registration(unmarked, known));
        let mut records = Vec::from_iter(fresh.iter().map(|it| Key::producer(self.route, self.producer).with(it)));

        let kept: Vec<_> = known.writers_on(self.route).map(|it| it.registration).chain(&fresh).collect();
        let is_replaced = |it: &Registered<'_>| fresh.is_some() && it.producer == self.producer;
        let outlived =
            known.writers_on(self.route).filter(|it| !is_replaced(it) && self.is_outlived(it.registration, &kept));
        records.extend(outlived.map(|it| Key::producer(self.route, it.producer).tombstone()));
        Ok(RegistrationChanges { records, is_takeover })
    }

    fn is_of_target(&self, registration: &Registration) -> bool {
        !differ(registration.target_id, self.lineage.target_id)
    }

    /// What may have been copied by Java, or by us without a producer id or a map, and is not yet noted.
    fn unmarked(&self, latest: Option<Registered<'_>>) -> Option<Range<i64>> {
        // A restore is given its start, which says nothing of another mirror.
        let log = self.target.filter(|_| !self.lineage.ended)?;
        let start = match (latest, self.stored) {
            (Some(it), _) if it.producer.id < 0 && self.producer.id >= 0 && self.is_of_target(it.registration) => {
                it.registration.from
            }
            (Some(_), Some(StoredPosition { provenance: None, .. })) => self.mapped_end,
            (None, Some(_)) => None,
            _ => return None,
        };
        let range = start.map_or(log.start, |start| start.max(log.start))..log.end;
        let noted = latest.and_then(|it| it.registration.unmarked.clone());
        let is_noted = noted.is_some_and(|noted| noted.start <= range.start && range.end <= noted.end);
        (!range.is_empty() && !is_noted).then_some(range)
    }

    /// Under the key of an earlier one, it answers for what that one did too.
    fn registration(&self, unmarked: Option<Range<i64>>, known: &OriginRecords) -> Registration {
        let same_key = known.writers_on(self.route).find(|it| it.producer == self.producer).map(|it| it.registration);
        let earlier = same_key.filter(|it| self.is_of_target(it));
        let ranges = unmarked.into_iter().chain(earlier.and_then(|it| it.unmarked.clone()));
        let Lineage { target_id, origin, upstream, .. } = self.lineage.clone();
        Registration {
            round: self.round,
            target_id,
            origin,
            upstream,
            // Anonymous copies go back to the first of their registrations, which all share a key.
            from: earlier.filter(|_| self.producer.id < 0).and_then(|it| it.from).or(self.target.map(|log| log.end)),
            unmarked: ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)),
        }
    }

    /// Whether the target's log can no longer hold a batch that it speaks for.
    fn is_outlived(&self, registration: &Registration, all: &[&Registration]) -> bool {
        let Some(log) = self.target else { return false };
        let has_taken_over = |later: &&Registration| {
            let began_after = later.round > registration.round && later.from >= registration.from;
            began_after && self.is_of_target(later) && later.from.is_some_and(|at| at <= log.start)
        };
        !self.is_of_target(registration) || all.iter().any(has_taken_over)
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::{TopicId, TopicPartition};

    use super::*;
    use crate::state::map::{MapState, Origin};
    use crate::state::origins::Authors;

    #[derive(Default)]
    struct Opener {
        state: MapState,
        round: u64,
        source_id: u128,
        stored: Option<StoredPosition>,
        epoch_in_use: bool,
    }

    fn route() -> Route {
        Route { source: TopicPartition::new("t", 0), target: "t".into() }
    }

    impl Opener {
        /// Returns how many records it took, or `None` for a new epoch.
        fn open(&mut self, id: i64, epoch: i16, log: Range<i64>) -> Option<usize> {
            let origin =
                Origin { cluster: "a".into(), topic: "t".into(), id: Some(TopicId::from_u128(self.source_id)) };
            let (target_id, upstream, connector, ended) = Default::default();
            self.round += 1;
            let new_registration = NewRegistration {
                route: &route(),
                round: self.round,
                producer: Producer { id, epoch },
                epoch_in_use: self.epoch_in_use,
                lineage: &Lineage { target_id, origin, upstream, connector, ended },
                stored: self.stored,
                target: Some(LeaderLog { id: None, start: log.start, end: log.end }),
                mapped_end: Some(20),
            };
            let records = new_registration.changes(self.state.origins()).ok()?.records;
            records.iter().for_each(|record| self.state.apply(record).unwrap());
            Some(records.len())
        }

        fn authors(&self) -> Authors {
            let mut authors = Authors::default();
            authors.learn(self.state.origins(), &route().source, None);
            authors
        }

        fn source_of(&self, id: i64, epoch: i16) -> Option<u128> {
            Some(self.authors().origin(Producer { id, epoch })?.id?.as_u128())
        }

        fn unmarked(&self) -> Vec<(i64, i64)> {
            self.authors().unmarked_where(|_| true).into_iter().map(|range| (range.start, range.end)).collect()
        }
    }

    #[test]
    fn one_registration_serves_every_later_epoch_until_the_origin_changes() {
        let mut opener = Opener::default();
        assert_eq!([opener.open(7, 2, 0..0), opener.open(7, 3, 0..10)], [Some(1), Some(0)]);
        (opener.source_id, opener.epoch_in_use) = (1, true);
        assert_eq!(opener.open(7, 3, 0..20), None);
        opener.epoch_in_use = false;
        assert_eq!(opener.open(7, 4, 0..20), Some(1));
        assert_eq!([1, 2, 3, 4, 9].map(|epoch| opener.source_of(7, epoch)), [None, Some(0), Some(0), Some(1), Some(1)]);
    }

    #[test]
    fn a_registration_goes_once_the_log_has_dropped_its_last_batch() {
        let mut opener = Opener::default();
        opener.open(7, 0, 0..0);
        opener.open(8, 0, 0..10);
        opener.open(8, 1, 9..30);
        assert!(opener.source_of(7, 0).is_some());
        opener.open(8, 2, 10..30);
        assert_eq!([opener.source_of(7, 0), opener.source_of(8, 0)], [None, Some(0)]);
    }

    #[test]
    fn what_java_or_an_anonymous_producer_may_have_written_is_noted_once() {
        let mut opener = Opener { stored: Some(StoredPosition { next: 5, provenance: None }), ..Opener::default() };
        assert_eq!([opener.open(7, 0, 2..10), opener.open(7, 1, 2..10)], [Some(1), Some(0)]);
        opener.open(7, 2, 2..30);
        assert_eq!(opener.unmarked(), [(2, 10), (20, 30)]);

        let mut opener = Opener::default();
        opener.open(-1, -1, 0..4);
        assert!(opener.state.origins().is_anonymous(&route().feed()) && opener.source_of(-1, -1).is_none());
        opener.open(7, 0, 0..9);
        assert!(!opener.state.origins().is_anonymous(&route().feed()));
        assert_eq!(opener.unmarked(), [(4, 9)]);
    }
}
