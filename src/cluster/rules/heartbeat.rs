//! The exchange by which a worker joins, keeps its lease and releases jobs, and when it takes place.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::assignment::Assignment;
use super::identity::Moment;
use super::record::{NodeId, Peer};
use crate::cluster::Job;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub from: Peer,
    pub run: u64,
    /// Rises within a run, so that a late heartbeat does not undo a newer one.
    pub serial: u64,
    pub report: Report,
    /// The worker claims no generation within a timeout of this moment, which is from a [`Grant`].
    pub pledge: Option<Moment>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The latest assignment that the worker has seen.
    pub epoch: u64,
    /// The jobs recalled in that assignment that it still runs.
    pub draining: BTreeSet<Job>,
    pub leaving: bool,
    /// It would start a job that it was given.
    pub ready: bool,
    /// It reads no renewals from the members topic.
    pub deaf: bool,
}

/// The leader's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Counted from when the heartbeat was sent.
    pub lease_ms: u32,
    /// A heartbeat may be late by any time, so a pledge is dated by the leader's own clock.
    pub made: Moment,
    pub epoch: u64,
    /// Left out when the worker already has it.
    pub assignment: Option<Arc<Assignment>>,
    pub voters: BTreeSet<NodeId>,
    pub notice: Option<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// The leader's calls to the worker's advertised address do not get through.
    Unreachable,
    /// Nothing depends on the leaving worker any more.
    Farewell,
}

/// Everything that is a reason to send a heartbeat at once when it changes.
#[derive(Clone, PartialEq, Eq)]
pub struct Occasion {
    pub leader: NodeId,
    pub term: u64,
    /// The latest assignment that Raft has brought.
    pub replicated_epoch: u64,
    pub report: Report,
}

/// Keeps at most one heartbeat on its way to the leader.
#[derive(Default)]
pub struct Pacer {
    last: Option<(Occasion, Instant)>,
    serial: u64,
    awaited: bool,
}

impl Pacer {
    /// The serial number of the heartbeat to send now, if one is due.
    pub fn due(&mut self, occasion: &Occasion, interval: Duration, now: Instant) -> Option<u64> {
        let due = self.last.as_ref().is_none_or(|(last, sent)| {
            last.leader != occasion.leader || (!self.awaited && (last != occasion || now - *sent >= interval))
        });
        due.then(|| {
            *self = Self { last: Some((occasion.clone(), now)), serial: self.serial + 1, awaited: true };
            self.serial
        })
    }

    /// Returns whether that was the latest heartbeat.
    pub fn answered(&mut self, serial: u64) -> bool {
        self.awaited &= serial != self.serial;
        serial == self.serial
    }
}
