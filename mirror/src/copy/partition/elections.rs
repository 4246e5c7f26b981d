//! Notices that an election on the target may have cost copies. Opening the partition again finds out.

use std::time::{Duration, Instant};

use tain_kafka::Metadata;
use tain_kafka::writer::Receipt;

use super::closing::Closing;
use super::upkeep::STALL;
use super::{PartitionCopy, Phase};
use crate::copy::progress::CopyProgress;
use crate::copy::task::TaskState;
use crate::flow::Side;
use crate::state::map::Landmark;

/// A leader cannot restart within this, and a new one is not written to before metadata has named it.
const PAUSE: Duration = Duration::from_secs(1);

/// What a partition knows of its target's log. It outlives the progress, which an abort takes.
#[derive(Default)]
pub(super) struct TargetLog {
    /// By the latest metadata, or -1.
    leader_epoch: i32,
    /// The latest leader epoch in which the log is known to hold every copy.
    sound_in: i32,
    /// The one in which the partition was opened.
    opened_in: i32,
    /// Since when a later one has been known of.
    doubted_since: Option<Instant>,
    acknowledged_at: Option<Instant>,
    /// The latest batch, while an election may lie between it and the landmark; and when that doubt last arose.
    unconfirmed: Option<(Landmark, Instant)>,
    /// An offset that was given out twice, until the rewind is stored.
    pub cut: Option<i64>,
    /// The log's end, when that was last found to lie before our last copy.
    short_end: Option<i64>,
}

impl TargetLog {
    /// Opening has held the log of the latest epoch against the landmark.
    pub fn validated(&mut self) {
        let Self { leader_epoch, cut, .. } = *self;
        *self = Self { leader_epoch, sound_in: leader_epoch, opened_in: leader_epoch, cut, ..Self::default() };
    }

    /// A busy log's end may be out of date by the time that it is known, and is then another at the next look.
    pub fn is_short_twice(&mut self, end: i64) -> bool {
        self.short_end.replace(end) == Some(end)
    }

    /// Makes the batch the landmark, unless copies before it may be gone: the old one must then still show that.
    pub fn acknowledged(&mut self, progress: &mut CopyProgress, offset: i64, receipt: &Receipt, now: Instant) {
        let Receipt { producer, sequence, leader_epoch: sent_in, .. } = *receipt;
        // Only a sequence that goes on is checked against the batch before it. Offsets may meet by chance.
        let follows_on = sequence != 0 && progress.map.runs.last().is_some_and(|run| run.target_end() == offset);
        let paused = self.acknowledged_at.replace(now).is_none_or(|at| now - at >= PAUSE);
        let is_suspect = !follows_on && progress.landmark.is_some() && (paused || self.leader_epoch > self.sound_in);
        let doubt = if is_suspect { Some(now) } else { self.unconfirmed.map(|(_, since)| since) };
        if doubt.is_none() {
            // A deposed leader's reply may come after the news of its successor, and says nothing of that one's log.
            self.sound_in = self.sound_in.max(sent_in);
        }
        let (leader_epoch, producer_id, producer_epoch) = (self.sound_in, producer.id, producer.epoch);
        let batch = Landmark { offset, leader_epoch, producer_id, producer_epoch, sequence };
        match doubt {
            Some(since) => self.unconfirmed = Some((batch, since)),
            None => progress.landmark = Some(batch),
        }
    }

    /// The new landmark, if metadata that was asked for at `asked_at` shows that there was no election.
    fn confirm(&mut self, asked_at: Instant) -> Option<Landmark> {
        let is_sound = self.leader_epoch == self.sound_in;
        self.unconfirmed.take_if(|(_, since)| is_sound && *since < asked_at).map(|(batch, _)| batch)
    }
}

impl PartitionCopy {
    pub fn on_target_metadata(&mut self, target: &Metadata) {
        self.target_log.leader_epoch =
            target.partition(&self.route.target_partition()).map_or(-1, |it| it.leader_epoch);
    }

    /// The log lost copies that it had acknowledged, and a later batch took their place, out of order.
    pub(super) fn on_target_cut(&mut self, cut: i64, task: &mut TaskState, now: Instant) {
        self.target_log.cut = Some(cut);
        self.writes.doubt();
        task.request_abort(|| format!("the target has lost copies of {}", self.route.source));
        self.close(Closing::Asked, task, now);
    }

    /// The target's latest metadata was asked for at `asked_at`.
    pub fn confirm_landmark(&mut self, asked_at: Instant) {
        if self.phase.open().is_some()
            && let (Some(batch), Some(progress)) = (self.target_log.confirm(asked_at), &mut self.progress)
        {
            (progress.landmark, self.commit.changed) = (Some(batch), true);
        }
    }

    /// A busy partition is soon sure again, when a batch lands right behind its last one. Says whether this one has
    /// waited so long that it must be [opened again](Self::revalidate).
    pub fn watch_elections(&mut self, task: &mut TaskState, now: Instant) -> bool {
        let (log, has_copies) = (&mut self.target_log, self.progress.as_ref().is_some_and(|it| it.landmark.is_some()));
        let doubted = has_copies && log.leader_epoch > log.sound_in;
        let waits = self.phase.open().is_some() && log.unconfirmed.is_some_and(|(_, at)| now - at >= PAUSE);
        let describing = &mut task.schedule.describing[Side::Target as usize];
        if waits && !doubted && !describing.is_running() {
            describing.want();
        }
        log.doubted_since = doubted.then(|| log.doubted_since.unwrap_or(now));
        let is_calm = matches!(&self.phase, Phase::Copying(state) if state.write_trouble.is_none() && !state.stalled);
        let padded_to = self.progress.as_ref().and_then(|it| it.map.kept_offsets?.padded_to);
        let may_show_padding = padded_to.is_some() && log.leader_epoch > log.opened_in;
        is_calm && (may_show_padding || log.doubted_since.is_some_and(|since| now - since >= STALL))
    }

    pub fn revalidate(&mut self, task: &mut TaskState, now: Instant) {
        self.drain(now + STALL, task, now);
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::batch::Producer;
    use tain_kafka::reader::Position;

    use super::*;

    fn receipt(offset: i64, sequence: i32, leader_epoch: i32) -> Receipt {
        let producer = Producer { id: 1, epoch: 0 };
        Receipt { offset: Some(offset), log_start: 0, bytes: 1, producer, sequence, leader_epoch }
    }

    /// Copies one record to each offset, at each second, all in epoch 3 as far as is known. Gives the landmark's offset.
    fn landmark_after(log: &mut TargetLog, start: Instant, writes: &[(i64, u64)]) -> i64 {
        let mut progress = CopyProgress::at(Position::at(0));
        log.leader_epoch = 3;
        log.validated();
        for (source, &(offset, second)) in (0..).zip(writes) {
            log.acknowledged(
                &mut progress,
                offset,
                &receipt(offset, source as i32, 3),
                start + Duration::from_secs(second),
            );
            progress.copied(std::slice::from_ref(&(source..source + 1)), Position::at(source + 1), Some(offset));
        }
        progress.landmark.unwrap().offset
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

    #[test]
    fn only_a_sequence_that_the_new_leader_has_checked_shows_its_log_to_be_sound() {
        let landmark_in_epoch_4 = |sequence, sent_in| {
            let (mut log, mut progress, now) =
                (TargetLog::default(), CopyProgress::at(Position::at(0)), Instant::now());
            log.acknowledged(&mut progress, 0, &receipt(0, 0, 3), now);
            progress.copied(std::slice::from_ref(&(0..1)), Position::at(1), Some(0));
            log.leader_epoch = 4;
            log.acknowledged(&mut progress, 1, &receipt(1, sequence, sent_in), now);
            progress.landmark.map(|it| (it.offset, it.leader_epoch, log.sound_in))
        };
        assert_eq!(landmark_in_epoch_4(1, 4), Some((1, 4, 4)));
        assert_eq!(landmark_in_epoch_4(1, 3), Some((1, 3, 3)), "a late reply of the old leader");
        assert_eq!(landmark_in_epoch_4(0, 4), Some((0, 3, 3)), "the first batch of a producer epoch");
    }
}
