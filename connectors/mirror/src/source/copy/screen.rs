//! Holds back a batch from an unknown producer until the source's maps have been read since it was
//! fetched, because only then is it known not to be an echo.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_kafka::TopicPartition;
use tain_kafka::batch::{Header, Producer};

use super::lane::{Lane, Phase};
use super::{Command, Copier, Fetched, PartitionReport};
use crate::origins::{Echoes, Origins};
use crate::source::open::Refusal;

/// From Kafka 4.0 on a producer takes a new epoch with each transaction (KIP-890), which must not cost
/// a wait each. So an id that was local stays so, at any epoch, for this long after the maps were read.
pub const LOCAL_FOR: Duration = Duration::from_secs(5);
const RENEW_AFTER: Duration = Duration::from_secs(3);
/// Forgetting them all costs one more read of the maps.
const MAX_PRODUCERS: usize = if cfg!(test) { 4 } else { 1024 };
const LOCATE_EVERY: Duration = Duration::from_secs(10);
const DRAIN: Duration = Duration::from_secs(2);

/// What one open lane knows of its source's producers.
#[derive(Default)]
pub(super) struct Screen {
    pub echoes: Echoes,
    /// `echoes` speaks for every batch that starts below this.
    until: i64,
    /// When the read behind `echoes` was asked for.
    as_of: Option<Instant>,
    /// The latest epoch of each id that was met below `until`. It speaks for their later batches too.
    met: HashMap<i64, i16>,
    /// The next input waits for a read.
    is_holding: bool,
    wants_read: bool,
    /// What `until` and `as_of` become when the read under way ends.
    asked: Option<(i64, Instant)>,
}

impl Screen {
    pub fn new(echoes: Echoes, until: i64) -> Self {
        Self { echoes, until, ..Self::default() }
    }

    pub fn passes(&mut self, fetched: &Fetched, now: Instant) -> bool {
        if !self.is_holding {
            let mut previous = Producer::ANONYMOUS;
            let mut is_known = |header: Header| {
                header.is_control()
                    || std::mem::replace(&mut previous, header.producer) == header.producer
                    || self.knows(&header, now)
            };
            let all_known = fetched.headers().all(&mut is_known);
            self.is_holding = !all_known;
            self.wants_read |= self.is_holding;
        }
        !self.is_holding
    }

    fn knows(&mut self, header: &Header, now: Instant) -> bool {
        let Producer { id, epoch } = header.producer;
        let met = self.met.get(&id).copied();
        if id < 0 || met == Some(epoch) {
            return true;
        }
        if header.base_offset < self.until {
            if met.is_none() && self.met.len() >= MAX_PRODUCERS {
                self.met.clear();
            }
            self.met.insert(id, epoch);
            return true;
        }
        let age = self.as_of.filter(|_| met.is_some() && !self.echoes.knows(id)).map(|as_of| now - as_of);
        self.wants_read |= self.asked.is_none() && age.is_some_and(|age| age >= RENEW_AFTER);
        age.is_some_and(|age| age < LOCAL_FOR)
    }

    /// `end` is an offset that the source's log has reached, past all that is fetched.
    pub fn ask(&mut self, end: i64, now: Instant) {
        (self.asked, self.wants_read) = (Some((end, now)), false);
    }

    pub fn learn(&mut self, echoes: Echoes) {
        let Some((until, as_of)) = self.asked.take() else { return };
        (self.echoes, self.until, self.as_of) = (echoes, until.max(self.until), Some(as_of));
        (self.is_holding, self.wants_read) = (false, false);
    }

    pub fn wants_read(&self) -> bool {
        self.wants_read
    }
}

impl Copier {
    pub(super) fn screen_if_due(&mut self, now: Instant) {
        if !self.screening.begin(now, None) {
            return;
        }
        let mut routes = Vec::new();
        let waits = |_: &TopicPartition, lane: &Lane| lane.screen.wants_read && matches!(lane.phase, Phase::Copying(_));
        for partition in self.partitions_where(waits) {
            let Some(lane) = self.lanes.get_mut(&partition) else { continue };
            let fetched = self.reader.position(&partition).map_or(0, |position| position.offset);
            lane.screen.ask(lane.bounds.map_or(0, |bounds| bounds.end).max(fetched), now);
            routes.push(lane.route.clone());
        }
        if routes.is_empty() {
            return self.screening.end(Ok(()), now);
        }
        let (source, target) = (Arc::clone(&self.source), Arc::clone(&self.target));
        self.commands.push(Command::Screen { routes, source, target });
    }

    pub(super) fn on_screened(&mut self, outcomes: Vec<(TopicPartition, Result<Echoes, Refusal>)>, now: Instant) {
        self.screening.end(Ok(()), now);
        for (partition, outcome) in outcomes {
            let Some(lane) = self.lanes.get_mut(&partition) else { continue };
            // A lane that has reopened since did not ask.
            let (Phase::Copying(_), Some((_, asked_at))) = (&lane.phase, lane.screen.asked) else { continue };
            // A stream of short-lived producers must not keep the source listing its topics all the time.
            self.screening.postpone(now + (now - asked_at).min(Duration::from_secs(1)));
            match outcome {
                Ok(echoes) => {
                    lane.screen.learn(echoes);
                    self.pump(&partition, now);
                }
                Err(Refusal::Blocked(blockage)) => self.run_dry(&partition, Some(blockage), now),
                Err(_) => self.drain(&partition, now + DRAIN, now),
            }
        }
    }

    /// Takes out of a partition's lag the echoes that the opposite flow has mapped by now.
    pub fn discount_echoes(&self, report: &mut PartitionReport, origins: &Origins, local_only: bool) {
        let lane = self.lanes.get(&report.source).filter(|lane| lane.screen.echoes.drops_any());
        let (Some(ledger), Some(lag), Some(end)) =
            (lane.and_then(|it| it.ledger.as_ref()), &mut report.lag, report.source_end)
        else {
            return;
        };
        let from = |offset| match local_only {
            true => origins.copies_from(&report.source, offset),
            false => origins.echoes_from(&report.source, ledger.map.target_id, offset),
        };
        if *lag > 0 {
            *lag = (*lag - (from(ledger.position.offset) - from(end))).max(0);
        }
    }

    /// The comparison after a crash reads the target from our last copy on. Where others write to that topic
    /// and we have little to write, the point is moved up, so that the reading stays short.
    pub(super) fn locate_if_due(&mut self, now: Instant) {
        if self.transactions.is_some() || self.next_locate.take_if(|at| *at <= now).is_none() {
            return;
        }
        let mut routes = Vec::new();
        for lane in self.lanes.values_mut().filter(|lane| !lane.scatters() && lane.blocked.is_none()) {
            if let Phase::Copying(flow) = &mut lane.phase {
                flow.is_locating = true;
                routes.push(lane.route.clone());
            }
        }
        routes.sort_unstable();
        match routes.is_empty() {
            true => self.on_located(Vec::new(), now),
            false => self.commands.push(Command::Locate(routes)),
        }
    }

    pub(super) fn on_located(&mut self, ends: Vec<(TopicPartition, i64)>, now: Instant) {
        self.next_locate = Some(now + LOCATE_EVERY);
        for (partition, end) in ends {
            // With nothing in flight, whatever we write from now on lands at or past that end.
            if let Some(lane) = self.lanes.get_mut(&partition).filter(|_| self.writer.is_idle(&partition))
                && let (Phase::Copying(flow), Some(ledger)) = (&mut lane.phase, &mut lane.ledger)
                && std::mem::take(&mut flow.is_locating)
                && ledger.target_offset.is_some_and(|offset| offset < end)
            {
                ledger.map.note_gap_before(end, 0);
                (ledger.target_offset, lane.storage.changed) = (Some(end), true);
            }
        }
    }
}
