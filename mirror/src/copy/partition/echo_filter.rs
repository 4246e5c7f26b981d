//! Holds back a batch from an unknown producer until the source's maps have been read since it was
//! fetched, because only then is it known not to be an echo.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use tain_kafka::batch::{Header, Producer};

use super::closing::DRAIN;
use super::{PartitionCopy, Phase};
use crate::copy::batches::FetchedBatches;
use crate::copy::open::NotOpened;
use crate::copy::task::TaskState;
use crate::state::loops::LOCAL_FOR;
use crate::state::map::Route;
use crate::state::origins::Echoes;

const RENEW_AFTER: Duration = Duration::from_secs(3);
/// Forgetting them all costs one more read of the maps.
const MAX_PRODUCERS: usize = if cfg!(test) { 4 } else { 1024 };

/// What one open partition knows of its source's producers.
#[derive(Default)]
pub(super) struct EchoFilter {
    echoes: Echoes,
    /// `echoes` speaks for every batch that starts below this.
    until: i64,
    /// When the read behind `echoes` was asked for.
    as_of: Option<Instant>,
    /// The latest epoch of each id that was met below `until`. It speaks for their later batches too.
    met: HashMap<i64, i16, RandomState>,
    /// The next input waits for a read.
    is_holding: bool,
    wants_read: bool,
    /// What `until` and `as_of` become when the read under way ends.
    asked: Option<(i64, Instant)>,
}

impl EchoFilter {
    pub fn new(echoes: Echoes, until: i64) -> Self {
        Self { echoes, until, ..Self::default() }
    }

    pub fn passes(&mut self, fetched: &FetchedBatches, now: Instant) -> bool {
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

    pub fn echoes(&self) -> &Echoes {
        &self.echoes
    }

    pub fn wants_read(&self) -> bool {
        self.wants_read
    }
}

impl PartitionCopy {
    pub fn wants_echoes(&self) -> bool {
        self.echo_filter.wants_read && matches!(self.phase, Phase::Copying(_))
    }

    /// Gives the route for [`Command::FindEchoes`].
    pub fn begin_finding_echoes(&mut self, task: &TaskState, now: Instant) -> Route {
        let fetched = task.reader.position(&self.route.source).map_or(0, |position| position.offset);
        self.echo_filter.ask(self.bounds.map_or(0, |bounds| bounds.end).max(fetched), now);
        self.route.clone()
    }

    pub fn on_echoes_found(&mut self, outcome: Result<Echoes, NotOpened>, task: &mut TaskState, now: Instant) {
        // A partition that has reopened since did not ask.
        let (Phase::Copying(_), Some((_, asked_at))) = (&self.phase, self.echo_filter.asked) else { return };
        // A stream of short-lived producers must not keep the source listing its topics all the time.
        task.schedule.finding_echoes.postpone(now + (now - asked_at).min(Duration::from_secs(1)));
        match outcome {
            Ok(echoes) => {
                self.echo_filter.learn(echoes);
                self.advance(task, now);
            }
            Err(NotOpened::Blocked(blockage)) => self.run_dry(Some(blockage), task, now),
            Err(_) => self.drain(now + DRAIN, task, now),
        }
    }
}
