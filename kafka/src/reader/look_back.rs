//! Notices a diverged log where the broker does not, as before Kafka 2.7.
//!
//! Two logs that have a record of one leader epoch at one offset are the same up to there. So batches of the position's
//! own epoch follow on from it, and those of another do if the batch before them is still of the position's.

use super::{PartitionReply, Position};
use crate::ErrorCode;
use crate::batch::Batches;

/// Each state holds the leader epoch that was met at the position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LookBack {
    #[default]
    Idle,
    Looking(i32),
    Passed(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Continuity {
    Intact,
    /// Drop the reply, and fetch again.
    Unknown,
    Diverged,
}

impl LookBack {
    pub fn fetch_from(self, position: Position) -> Position {
        if matches!(self, Self::Looking(_)) { Position::at(position.offset - 1) } else { position }
    }

    /// `reply` answers a fetch from [`Self::fetch_from`].
    pub fn judge(&mut self, position: Position, reply: &PartitionReply) -> Continuity {
        if !reply.is_unchecked && *self == Self::Idle {
            return if reply.diverged { Continuity::Diverged } else { Continuity::Intact };
        }
        let first = Batches::new(&reply.batches).next().and_then(Result::ok).map(|batch| batch.header);
        match (*self, first) {
            _ if reply.diverged => return Continuity::Diverged,
            // Either the log starts at the position or it ends before, and a fetch from there tells which.
            (Self::Looking(epoch), _) if reply.error == Some(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                *self = Self::Passed(epoch)
            }
            (Self::Looking(_), Some(it)) if it.base_offset < position.offset && it.leader_epoch != position.epoch => {
                return Continuity::Diverged;
            }
            (Self::Looking(epoch), Some(_)) => *self = Self::Passed(epoch),
            (_, Some(it)) if position.offset > 0 && position.epoch >= 0 && it.leader_epoch != position.epoch => {
                if *self == Self::Passed(it.leader_epoch) {
                    return Continuity::Intact;
                }
                *self = Self::Looking(it.leader_epoch);
            }
            _ => return Continuity::Intact,
        }
        Continuity::Unknown
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::{BatchBuilder, Codec, Header, Producer};

    /// `log` has the leader epoch of each offset, and one batch for each.
    fn fetch(log: &[i32], start: usize, offset: i64) -> PartitionReply {
        let reply = PartitionReply { is_unchecked: true, ..PartitionReply::default() };
        if !(start..=log.len()).contains(&(offset as usize)) {
            return PartitionReply { error: Some(ErrorCode::OFFSET_OUT_OF_RANGE), ..reply };
        }
        let Some(&leader_epoch) = log.get(offset as usize) else { return reply };
        let mut builder = BatchBuilder::default();
        builder.push_fields(0, None, None, std::iter::empty());
        let batch = builder.build(Codec::None, None).unwrap();
        let header = Header { base_offset: offset, leader_epoch, ..batch.header(Producer::ANONYMOUS, -1) };
        PartitionReply { batches: [&header.encode(&batch.payload)[..], &batch.payload].concat().into(), ..reply }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_reader_goes_on_only_if_the_log_still_has_what_it_read(read in 1..6usize, kept in 1..8usize, start in 0..6usize) {
            let log = [vec![1; kept], vec![2; 8]].concat();
            let (position, start) = (Position { offset: read as i64, epoch: 1 }, start.min(read));
            let mut look_back = LookBack::default();
            let mut verdicts = (0..3).map(|_| {
                let reply = fetch(&log, start, look_back.fetch_from(position).offset);
                look_back.judge(position, &reply)
            });
            let is_seen_cut = kept < read && start < read;
            let expected = if is_seen_cut { Continuity::Diverged } else { Continuity::Intact };
            prop_assert_eq!(verdicts.find(|it| *it != Continuity::Unknown), Some(expected));
        }
    }
}
