//! What lies past a copy's position: markers, aborted records and echoes, which are no lag, and then
//! the record whose age is the lag in seconds. A log does not change, so what was seen once is kept.

use tain_kafka::batch::{Batch, Batches};
use tain_kafka::reader::{PartitionReply, Visibility};

use crate::state::origins::Echoes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ahead {
    from: i64,
    /// Nothing from `from` up to here is to be copied.
    pub clear_to: i64,
    next: Next,
}

/// What is at `clear_to`, with its timestamp if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Unseen,
    Record(Option<i64>),
    /// It is in or behind an open transaction, and may yet be aborted.
    Undecided(Option<i64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pass {
    /// Reads what the copy would read.
    AsTheCopy,
    /// Reads uncommitted, only for a timestamp.
    IntoTransactions,
}

/// What to do after a fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    Done,
    FetchMore,
    LookIntoTransactions,
}

impl Ahead {
    /// Keeps what `last` has seen, if that still covers the position.
    pub fn of(position: i64, end: i64, last: Option<Self>) -> Self {
        let last = last.filter(|last| (last.from..=last.clear_to).contains(&position) && last.clear_to <= end);
        last.unwrap_or(Self { from: position, clear_to: position, next: Next::Unseen })
    }

    pub fn wants_fetch(&self, end: i64) -> bool {
        self.clear_to < end && !matches!(self.next, Next::Record(_))
    }

    pub fn timestamp(&self) -> Option<i64> {
        match self.next {
            Next::Unseen => None,
            Next::Record(timestamp) | Next::Undecided(timestamp) => timestamp,
        }
    }

    /// Passes offsets that hold no batch.
    pub fn pass_gap(&mut self, end: i64) {
        (self.clear_to, self.next) = (self.clear_to.max(end), Next::Unseen);
    }

    /// Takes whatever is next for a record, so that it is not asked for again.
    fn give_up(&mut self) {
        self.next = Next::Record(None);
    }

    /// Takes in a fetch from `clear_to`. Nothing past `end` counts, since the reading is as of then.
    pub fn take(&mut self, reply: &PartitionReply, end: i64, pass: Pass, echoes: &Echoes) -> Then {
        let mut visibility = Visibility::new(reply.aborted.clone());
        for batch in Batches::new(&reply.batches) {
            let Ok((is_shown, batch)) = batch.and_then(|batch| Ok((visibility.shows(&batch)?, batch))) else {
                self.give_up();
                return Then::Done;
            };
            if batch.header.end_offset() <= self.clear_to {
                continue;
            }
            if is_shown && !echoes.drops(&batch.header) {
                self.found(&batch, end, pass);
                return Then::Done;
            }
            (self.clear_to, self.next) = (batch.header.end_offset().min(end), Next::Unseen);
            if self.clear_to == end {
                return Then::Done;
            }
        }
        match (pass, self.next) {
            _ if self.clear_to < reply.bounds.stable => Then::FetchMore,
            (Pass::AsTheCopy, Next::Unseen) => Then::LookIntoTransactions,
            (Pass::AsTheCopy, _) => Then::Done,
            (Pass::IntoTransactions, _) => Then::FetchMore,
        }
    }

    fn found(&mut self, batch: &Batch<'_>, end: i64, pass: Pass) {
        let header = &batch.header;
        // With either flag, the base timestamp is not that of the first record.
        let by_newest = header.has_log_append_time() || header.has_delete_horizon();
        let timestamp =
            Some(if by_newest { header.max_timestamp } else { header.base_timestamp }).filter(|it| *it >= 0);
        if !batch.is_legacy() {
            self.clear_to = self.clear_to.max(header.base_offset).min(end);
        }
        self.next = if pass == Pass::AsTheCopy { Next::Record(timestamp) } else { Next::Undecided(timestamp) };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tain_kafka::batch::{BatchBuilder, Codec, Header, Producer};
    use tain_kafka::reader::{AbortedTransaction, LogBounds};

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Entry {
        Plain,
        Aborted,
        Marker,
        Open,
    }

    /// Each entry is a batch of one record with a producer of its own, and its offset for a timestamp.
    fn fetch(log: &[Entry], from: i64, batches: usize, pass: Pass) -> PartitionReply {
        let end = log.len() as i64;
        let stable = log.iter().position(|entry| *entry == Entry::Open).map_or(end, |at| at as i64);
        let visible = if pass == Pass::AsTheCopy { stable } else { end };
        let (mut bytes, mut aborted) = (Vec::new(), Vec::new());
        for offset in (from..visible).take(batches) {
            let mut builder = BatchBuilder::default();
            builder.push_fields(offset, Some(&[0, 0, 0, 1][..]), None, std::iter::empty());
            let batch = builder.build(Codec::None, None).unwrap();
            let flags = match log[offset as usize] {
                Entry::Plain => 0,
                Entry::Aborted | Entry::Open => Header::TRANSACTIONAL,
                Entry::Marker => Header::TRANSACTIONAL | Header::CONTROL,
            };
            if log[offset as usize] == Entry::Aborted && pass == Pass::AsTheCopy {
                aborted.push(AbortedTransaction { first_offset: offset, producer_id: offset });
            }
            let header = Header { base_offset: offset, flags, ..batch.header(Producer { id: offset, epoch: 0 }, 0) };
            bytes.extend(header.encode(&batch.payload));
            bytes.extend(&batch.payload);
        }
        let bounds = LogBounds { start: 0, stable, end };
        PartitionReply { bounds, aborted, batches: bytes.into(), ..PartitionReply::default() }
    }

    fn look(log: &[Entry], mut ahead: Ahead, batches: usize) -> Ahead {
        let (end, mut pass) = (log.len() as i64, Pass::AsTheCopy);
        while ahead.wants_fetch(end) {
            match ahead.take(&fetch(log, ahead.clear_to, batches, pass), end, pass, &Echoes::default()) {
                Then::Done => break,
                Then::FetchMore => {}
                Then::LookIntoTransactions => pass = Pass::IntoTransactions,
            }
        }
        ahead
    }

    #[test]
    fn an_open_transaction_is_lag_until_it_aborts() {
        let open = look(&[Entry::Marker, Entry::Open], Ahead::of(0, 2, None), 5);
        assert_eq!((open.clear_to, open.timestamp()), (1, Some(1)));
        let aborted = look(&[Entry::Marker, Entry::Aborted, Entry::Marker], Ahead::of(0, 3, Some(open)), 5);
        assert_eq!((aborted.clear_to, aborted.timestamp()), (3, None));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_first_record_to_copy_is_found_however_the_log_grows_and_is_fetched(
            log in prop::collection::vec(prop_oneof![
                1 => Just(Entry::Plain), 3 => Just(Entry::Aborted), 3 => Just(Entry::Marker), 1 => Just(Entry::Open),
            ], 0..12),
            batches in 1..4_usize,
        ) {
            let mut last = None;
            for end in 0..=log.len() {
                let ahead = look(&log[..end], Ahead::of(0, end as i64, last), batches);
                let first = log[..end].iter().position(|entry| matches!(entry, Entry::Plain | Entry::Open));
                let first = first.map(|at| at as i64);
                prop_assert_eq!((ahead.clear_to, ahead.timestamp()), (first.unwrap_or(end as i64), first));
                last = Some(ahead);
            }
        }
    }
}
