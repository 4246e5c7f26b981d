//! Notices that an election on the target may have cost copies. Opening the partition again finds out.

use std::time::Instant;

use tain_kafka::writer::Receipt;
use tain_kafka::{Metadata, TopicPartition};

use super::lane::Phase;
use super::life::Closing;
use super::upkeep::STALL;
use super::{Copier, Ledger};
use crate::offset_map::{Landmark, Route};

/// What a lane knows of its target's log. It outlives the ledger, which an abort takes.
#[derive(Default)]
pub(super) struct TargetLog {
    /// The latest leader epoch in which the log is known to hold every copy.
    pub sound_in: i32,
    /// Since when a later one has been known of.
    doubted_since: Option<Instant>,
    /// An offset that was given out twice, until the rewind is stored.
    pub cut: Option<i64>,
}

impl TargetLog {
    /// Makes the batch the ledger's landmark, unless copies before it may be gone: the old one must then still show that.
    pub fn acknowledged(&mut self, ledger: &mut Ledger, offset: i64, receipt: &Receipt, leader_epoch: i32) {
        let follows_on = ledger.map.runs.last().is_some_and(|run| run.target_end() == offset);
        if leader_epoch <= self.sound_in || follows_on || ledger.landmark.is_none() {
            self.sound_in = self.sound_in.max(leader_epoch);
            let Receipt { producer, sequence, .. } = *receipt;
            let (leader_epoch, producer_id, producer_epoch) = (self.sound_in, producer.id, producer.epoch);
            ledger.landmark = Some(Landmark { offset, leader_epoch, producer_id, producer_epoch, sequence });
        }
    }
}

pub(super) fn leader_epoch(target: &Metadata, route: &Route) -> i32 {
    target
        .partition(&TopicPartition::new(route.target.clone(), route.source.partition))
        .map_or(-1, |it| it.leader_epoch)
}

impl Copier {
    /// The log lost copies that it had acknowledged, and a later batch took their place, out of order.
    pub(super) fn on_target_cut(&mut self, partition: &TopicPartition, cut: i64, now: Instant) {
        self.lanes.entry(partition.clone()).and_modify(|lane| lane.target_log.cut = Some(cut));
        self.doom(|| format!("the target has lost copies of {partition}"));
        self.close(partition, Closing::Asked, now);
    }

    /// A busy lane is soon sure again, when a batch lands right behind its last one. The others are opened again.
    pub(super) fn watch_elections(&mut self, now: Instant) {
        let mut due = Vec::new();
        for (partition, lane) in &mut self.lanes {
            let has_copies = lane.ledger.as_ref().is_some_and(|ledger| ledger.landmark.is_some());
            let doubted = has_copies && leader_epoch(&self.target, &lane.route) > lane.target_log.sound_in;
            let since = &mut lane.target_log.doubted_since;
            *since = doubted.then(|| since.unwrap_or(now));
            let is_calm = matches!(&lane.phase, Phase::Copying(flow) if flow.write_trouble.is_none() && !flow.stalled);
            if is_calm && since.is_some_and(|since| now - since >= STALL) {
                due.push(partition.clone());
            }
        }
        due.sort_unstable();
        due.iter().for_each(|partition| self.drain(partition, now + STALL, now));
    }
}
