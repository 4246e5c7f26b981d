//! What a partition can say of itself: what holds it up, and how far behind it is.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tain_connector::problems::ProblemKind;
use tain_connector::{Padding, PartitionState};
use tain_kafka::{TopicId, TopicPartition};

use super::{PartitionCopy, Phase};
use crate::copy::blockage::{Blockage, Reach};
use crate::copy::meter::Meter;
use crate::copy::progress::CopyProgress;
use crate::copy::task::TaskState;

/// A leader election is over well within this, and is not worth a warning.
pub const READ_PATIENCE: Duration = Duration::from_secs(5);
const OPENING_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PartitionStatus {
    #[serde(flatten)]
    pub source: TopicPartition,
    pub target: Arc<str>,
    pub state: PartitionState,
    /// The next source offset to copy.
    pub position: Option<i64>,
    pub source_end: Option<i64>,
    pub lag: Option<i64>,
    /// Whether `tain.rate.limit.bytes` is what keeps it behind.
    pub rate_limited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub padding: Option<Padding>,
    #[serde(flatten)]
    pub meter: Meter,
    #[serde(skip)]
    pub source_id: Option<TopicId>,
    /// The policy's name for the copy.
    #[serde(skip)]
    pub remote: Arc<str>,
}

impl PartitionCopy {
    pub fn blockage(&self, now: Instant) -> Option<Blockage> {
        // A comparison comes after every other step, so whatever held those up is over.
        if let Phase::Opening { since, comparing } = &self.phase
            && now - *since >= OPENING_PATIENCE
            && (comparing.is_some() || self.blocked.is_none())
        {
            return Some(Blockage::slow_opening(comparing.as_ref()));
        }
        let state = self.phase.open();
        if let Some(state) = state.filter(|state| state.stalled) {
            return Some(Blockage::stalled(state.write_trouble.as_deref()));
        }
        let read_trouble = state.and_then(|state| state.read_trouble.as_ref());
        if let Some((_, cause)) = read_trouble.filter(|(since, _)| now - *since >= READ_PATIENCE) {
            return Some(Blockage::new(ProblemKind::SourceUnavailable, format!("it cannot be read: {cause}")));
        }
        if let Some(state) = state.filter(|state| state.is_unserved) {
            let cause = format!(
                "the source gives no records from offset {} on, though it has later ones",
                state.prepared.offset
            );
            let remedy = "see the broker's log; with tiered storage, its reads may be failing";
            return Some(Blockage::new(ProblemKind::SourceUnavailable, cause).remedy(remedy));
        }
        let open = state.and_then(|state| state.open_transaction.as_ref());
        let waiting = open.and_then(|open| Some(Blockage::open_transaction(open.offset, open.owner.as_ref()?)));
        self.blocked.as_ref().map(|blocked| blocked.blockage.clone()).or(waiting)
    }

    /// What keeps it from ever copying again under this config.
    pub fn dead_end(&self) -> Option<&Blockage> {
        self.blocked
            .as_ref()
            .map(|blocked| &blocked.blockage)
            .filter(|it| it.reach == Reach::ForGood && self.is_stored())
    }

    pub fn is_left_to_another(&self) -> bool {
        self.is_left_to_another
    }

    pub fn is_stalled(&self) -> bool {
        self.phase.open().is_some_and(|state| state.stalled)
    }

    /// `echoes` counts those among the source's offsets, given the target topic's id. They are no lag.
    pub fn status(
        &self,
        task: &TaskState,
        echoes: impl Fn(Range<i64>, Option<TopicId>) -> i64,
        now: Instant,
    ) -> PartitionStatus {
        let state = match &self.phase {
            _ if task.paused => PartitionState::Paused,
            _ if self.blocked.as_ref().is_some_and(|it| it.blockage.kind == ProblemKind::Paused) => {
                PartitionState::Paused
            }
            _ if self.blockage(now).is_some() => PartitionState::Blocked,
            _ if self.padding().is_some() => PartitionState::Padding,
            Phase::Copying(state) if state.merging => PartitionState::Merging,
            Phase::Copying(_) | Phase::Draining { .. } => PartitionState::Copying,
            Phase::Closed { .. } | Phase::Opening { .. } | Phase::Starting(..) => PartitionState::Opening,
        };
        let source_end = self.bounds.map(|bounds| bounds.end);
        let lag = self.progress.as_ref().zip(source_end).map(|(CopyProgress { position, map, .. }, end)| {
            let has_echoes = position.offset < end && self.echo_filter.echoes().drops_any();
            (end - position.offset - if has_echoes { echoes(position.offset..end, map.target_id) } else { 0 }).max(0)
        });
        let is_limited = task.rate_limiter.as_ref().is_some_and(|it| it.holds_back(&self.route.source, now));
        PartitionStatus {
            source: self.route.source.clone(),
            target: self.route.target.clone(),
            state,
            position: self.position().map(|position| position.offset),
            source_end,
            lag,
            rate_limited: is_limited && !task.writer.is_held_up(),
            padding: self.padding(),
            meter: self.meter,
            source_id: self.progress.as_ref().and_then(|progress| progress.map.source_id),
            remote: self.remote.clone(),
        }
    }
}
