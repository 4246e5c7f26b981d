//! Notices that an election on the target may have cost copies. Opening the partition again finds out.

use std::time::{Duration, Instant};

use tain_kafka::TopicPartition;
use tain_kafka::writer::Receipt;

use super::lane::Phase;
use super::life::Closing;
use super::upkeep::STALL;
use super::{Copier, Ledger};
use crate::flow::Side;
use crate::offset_map::Landmark;

/// A leader cannot restart within this, and a new one is not written to before metadata has named it.
const PAUSE: Duration = Duration::from_secs(1);

/// What a lane knows of its target's log. It outlives the ledger, which an abort takes.
#[derive(Default)]
pub(super) struct TargetLog {
    /// By the latest metadata, or -1.
    leader_epoch: i32,
    /// The latest leader epoch in which the log is known to hold every copy.
    sound_in: i32,
    /// Since when a later one has been known of.
    doubted_since: Option<Instant>,
    acknowledged_at: Option<Instant>,
    /// The latest batch, while an election may lie between it and the landmark; and when that doubt last arose.
    unconfirmed: Option<(Landmark, Instant)>,
    /// An offset that was given out twice, until the rewind is stored.
    pub cut: Option<i64>,
}

impl TargetLog {
    /// Opening has held the log of the latest epoch against the landmark.
    pub fn validated(&mut self) {
        *self = Self { leader_epoch: self.leader_epoch, sound_in: self.leader_epoch, cut: self.cut, ..Self::default() };
    }

    /// Makes the batch the ledger's landmark, unless copies before it may be gone: the old one must then still show that.
    pub fn acknowledged(&mut self, ledger: &mut Ledger, offset: i64, receipt: &Receipt, now: Instant) {
        let follows_on = ledger.map.runs.last().is_some_and(|run| run.target_end() == offset);
        let paused = self.acknowledged_at.replace(now).is_none_or(|at| now - at >= PAUSE);
        let is_suspect = !follows_on && ledger.landmark.is_some() && (paused || self.leader_epoch > self.sound_in);
        let doubt = if is_suspect { Some(now) } else { self.unconfirmed.map(|(_, since)| since) };
        if doubt.is_none() {
            self.sound_in = self.sound_in.max(self.leader_epoch);
        }
        let Receipt { producer, sequence, .. } = *receipt;
        let (leader_epoch, producer_id, producer_epoch) = (self.sound_in, producer.id, producer.epoch);
        let batch = Landmark { offset, leader_epoch, producer_id, producer_epoch, sequence };
        match doubt {
            Some(since) => self.unconfirmed = Some((batch, since)),
            None => ledger.landmark = Some(batch),
        }
    }

    /// The new landmark, if metadata that was asked for at `asked_at` shows that there was no election.
    fn confirm(&mut self, asked_at: Instant) -> Option<Landmark> {
        let is_sound = self.leader_epoch == self.sound_in;
        self.unconfirmed.take_if(|(_, since)| is_sound && *since < asked_at).map(|(batch, _)| batch)
    }
}

impl Copier {
    pub(super) fn note_leader_epochs(&mut self) {
        for (source, lane) in &mut self.lanes {
            let target = self.target.partition(&TopicPartition::new(lane.route.target.clone(), source.partition));
            lane.target_log.leader_epoch = target.map_or(-1, |it| it.leader_epoch);
        }
    }

    /// The log lost copies that it had acknowledged, and a later batch took their place, out of order.
    pub(super) fn on_target_cut(&mut self, partition: &TopicPartition, cut: i64, now: Instant) {
        if let Some(lane) = self.lanes.get_mut(partition) {
            lane.target_log.cut = Some(cut);
            lane.writes.doubt();
        }
        self.doom(|| format!("the target has lost copies of {partition}"));
        self.close(partition, Closing::Asked, now);
    }

    /// The target's metadata is new.
    pub(super) fn confirm_landmarks(&mut self) {
        for lane in self.lanes.values_mut().filter(|lane| lane.flow().is_some()) {
            if let (Some(batch), Some(ledger)) = (lane.target_log.confirm(self.target_asked_at), &mut lane.ledger) {
                (ledger.landmark, lane.storage.changed) = (Some(batch), true);
            }
        }
    }

    /// A busy lane is soon sure again, when a batch lands right behind its last one. The others are opened again.
    pub(super) fn watch_elections(&mut self, now: Instant) {
        let mut due = Vec::new();
        for (partition, lane) in &mut self.lanes {
            let has_copies = lane.ledger.as_ref().is_some_and(|ledger| ledger.landmark.is_some());
            let doubted = has_copies && lane.target_log.leader_epoch > lane.target_log.sound_in;
            let waits = lane.flow().is_some() && lane.target_log.unconfirmed.is_some_and(|(_, at)| now - at >= PAUSE);
            let describing = &mut self.describing[Side::Target as usize];
            if waits && !doubted && !describing.is_running() {
                describing.want();
            }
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

#[cfg(test)]
mod tests {
    use tain_kafka::batch::Producer;
    use tain_kafka::reader::Position;

    use super::*;

    /// Copies one record to each offset, at each second, all in epoch 3 as far as is known. Gives the landmark's offset.
    fn landmark_after(log: &mut TargetLog, start: Instant, writes: &[(i64, u64)]) -> i64 {
        let mut ledger = Ledger::at(Position::at(0));
        log.leader_epoch = 3;
        log.validated();
        for (source, &(offset, second)) in (0..).zip(writes) {
            let producer = Producer { id: 1, epoch: 0 };
            let receipt = Receipt { offset: Some(offset), log_start: 0, bytes: 1, producer, sequence: 0 };
            log.acknowledged(&mut ledger, offset, &receipt, start + Duration::from_secs(second));
            ledger.copied(std::slice::from_ref(&(source..source + 1)), Position::at(source + 1), Some(offset));
        }
        ledger.landmark.unwrap().offset
    }

    #[test]
    fn a_gap_after_a_pause_keeps_the_landmark_until_later_metadata_shows_no_election() {
        let (mut log, start) = (TargetLog::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        assert_eq!(landmark_after(&mut log, start, &[(0, 0), (5, 0), (6, 9)]), 6);
        assert_eq!(landmark_after(&mut log, start, &[(0, 0), (5, 9), (6, 9)]), 0);
        let confirmed = [(3, 8), (4, 10), (3, 10)].map(|(leader_epoch, second)| {
            log.leader_epoch = leader_epoch;
            log.confirm(at(second)).map(|batch| batch.offset)
        });
        assert_eq!(confirmed, [None, None, Some(6)]);
    }
}
