//! Holds the target's batches against the copies that the map shows from the landmark on. It does no I/O.
//!
//! That a mapped offset holds a batch of ours proves nothing. A deposed leader still appends the requests that it had
//! queued, so its log may have our batches at other offsets than those that its successor acknowledged (KIP-279). But
//! if every mapped offset holds one, none can have moved. Otherwise only those whose sequences follow on count.

use std::ops::Range;

use tain_kafka::batch::{Header, Producer, sequence_after};

use crate::state::map::{Landmark, LastWrite, Runs};
use crate::state::origins::Authors;

pub(super) struct RecentCopies {
    pub landmark: Landmark,
    /// The target offsets of the committed copies from the landmark on, rising.
    offsets: Vec<Range<i64>>,
    /// Unknown where the position was taken from the map.
    last_write: Option<LastWrite>,
    authors: Authors,
}

/// One pass over the log, from the landmark on.
pub(super) struct Scan<'a> {
    copies: &'a RecentCopies,
    read_to: i64,
    /// The last batch of the unbroken sequence that begins with the landmark.
    last_in_place: Option<Header>,
    found_replaced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    LandmarkLost,
    /// A later batch came in its place, and no copy is missing behind it.
    LandmarkCompacted,
    /// The log holds every copy up to `newest`, and those from `cut` on may be lost.
    Standing {
        newest: Landmark,
        cut: Option<i64>,
    },
}

impl RecentCopies {
    /// `until` is the target offset that is stored with the landmark.
    pub fn new(landmark: Landmark, runs: &Runs, until: i64, last_write: Option<LastWrite>, authors: Authors) -> Self {
        let original = runs.translate_back(landmark.offset);
        let runs = original.into_iter().flat_map(|original| runs.copied_from(original.offset));
        let offsets = runs.map(|run| run.target.max(landmark.offset)..run.target_end().min(until));
        Self { landmark, offsets: offsets.filter(|it| !it.is_empty()).collect(), last_write, authors }
    }

    /// Whether they are known to be one producer epoch's, with nothing between them.
    pub fn are_adjacent(&self) -> bool {
        let Landmark { offset, sequence, .. } = self.landmark;
        let records = self.offsets.last().map_or(0, |last| last.end - offset);
        i32::try_from(records).is_ok_and(|it| self.last_write == Some(LastWrite::of(self.producer(), sequence, it)))
    }

    pub fn first_from(&self, offset: i64) -> Option<i64> {
        let later = self.offsets.get(self.offsets.partition_point(|copies| copies.end <= offset));
        later.map(|copies| copies.start.max(offset))
    }

    pub fn scan(&self) -> Scan<'_> {
        Scan { copies: self, read_to: self.landmark.offset, last_in_place: None, found_replaced: false }
    }

    fn producer(&self) -> Producer {
        Producer { id: self.landmark.producer_id, epoch: self.landmark.producer_epoch }
    }

    /// A later write of ours cannot be one of them, any more than another producer's.
    fn may_include(&self, batch: &Header) -> bool {
        let Header { producer, sequence, .. } = *batch;
        let origin = |producer| self.authors.origin(producer);
        let is_ours = match self.last_write {
            Some(last) if last.producer_id == producer.id => {
                // Sequences start again at 0 after the highest.
                let is_past = last.last_sequence.wrapping_sub(sequence) & i32::MAX > i32::MAX / 2;
                producer.epoch < last.producer_epoch || (producer.epoch == last.producer_epoch && !is_past)
            }
            _ if producer.id == self.landmark.producer_id => true,
            Some(_) => false,
            None => origin(producer).is_some_and(|it| Some(it) == origin(self.producer())),
        };
        is_ours && !batch.is_control()
    }
}

impl Scan<'_> {
    /// The offset to read next, or `None` once the finding is certain.
    pub fn wants(&self) -> Option<i64> {
        let is_begun = self.read_to > self.copies.landmark.offset;
        let next = if is_begun { self.copies.first_from(self.read_to) } else { Some(self.read_to) };
        next.filter(|_| !self.found_replaced)
    }

    /// Takes the log's batches in order. Those that lie between the copies may be left out.
    pub fn on_batch(&mut self, batch: &Header) {
        let Some(wanted) = self.wants().filter(|wanted| *wanted < batch.end_offset()) else { return };
        let copies = self.copies;
        self.read_to = batch.end_offset();
        if batch.base_offset <= copies.landmark.offset {
            self.last_in_place = Some(*batch).filter(|it| copies.landmark.is(it));
            self.found_replaced = self.last_in_place.is_none();
        } else if copies.first_from(batch.base_offset.max(wanted)).is_some_and(|copy| copy < batch.end_offset()) {
            self.found_replaced = !copies.may_include(batch);
            let is_next = |last: Header| copies.first_from(last.end_offset()) == Some(batch.base_offset);
            if !self.found_replaced && self.last_in_place.is_some_and(|last| is_next(last) && follows(&last, batch)) {
                self.last_in_place = Some(*batch);
            }
        }
    }

    /// The log ends before the offset that is wanted.
    pub fn on_end(&mut self) {
        self.found_replaced = true;
    }

    pub fn finish(self) -> Finding {
        match self.last_in_place {
            Some(last) => {
                Finding::Standing { newest: Landmark::of(&last), cut: self.found_replaced.then(|| last.end_offset()) }
            }
            None if self.found_replaced => Finding::LandmarkLost,
            None => Finding::LandmarkCompacted,
        }
    }
}

fn follows(last: &Header, next: &Header) -> bool {
    match next.producer {
        Producer::ANONYMOUS => next.base_offset == last.end_offset(),
        producer if producer == last.producer => {
            next.sequence == sequence_after(last.sequence, last.last_offset_delta + 1)
        }
        _ => next.sequence == 0,
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::batch::Codec;

    use super::*;
    use crate::state::map::Run;

    const OURS: Producer = Producer { id: 7, epoch: 1 };
    const THEIRS: Producer = Producer { id: 8, epoch: 0 };

    fn batch(producer: Producer, sequence: i32, count: i32) -> Header {
        let (base_offset, leader_epoch, flags, base_timestamp, max_timestamp) = Default::default();
        let (codec, last_offset_delta) = (Codec::None, count - 1);
        Header {
            base_offset,
            leader_epoch,
            codec,
            flags,
            last_offset_delta,
            base_timestamp,
            max_timestamp,
            producer,
            sequence,
            count,
        }
    }

    fn append(log: &mut Vec<Header>, batch: Header) {
        log.push(Header { base_offset: log.last().map_or(0, Header::end_offset), ..batch });
    }

    /// Our batches in order, among others'.
    fn interleave(log: &mut Vec<Header>, ours: &[Header], random: &mut fastrand::Rng) {
        for next in ours {
            while random.u8(..3) == 0 {
                append(log, batch(THEIRS, 0, random.i32(1..3)));
            }
            append(log, *next);
        }
    }

    /// Of a log that begins with the landmark.
    fn copies_in(log: &[Header]) -> RecentCopies {
        let (mut runs, mut source) = (Runs::default(), 0);
        let ours = Vec::from_iter(log.iter().filter(|it| it.producer == OURS));
        for copy in &ours {
            runs.copy(Run { scanned_from: source, source, target: copy.base_offset, len: copy.count.into() });
            source += i64::from(copy.count);
        }
        let last = ours[ours.len() - 1];
        let last_write = Some(LastWrite::of(OURS, last.sequence, last.count));
        RecentCopies::new(Landmark::of(&log[0]), &runs, last.end_offset(), last_write, Authors::default())
    }

    fn finding(copies: &RecentCopies, log: &[Header]) -> Finding {
        let mut scan = copies.scan();
        while let Some(wanted) = scan.wants() {
            match log.iter().find(|it| it.end_offset() > wanted) {
                Some(batch) => scan.on_batch(batch),
                None => scan.on_end(),
            }
        }
        scan.finish()
    }

    #[test]
    fn the_cut_lies_behind_the_last_copy_that_is_where_it_was_acknowledged() {
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut sequence = if random.bool() { 0 } else { i32::MAX - random.i32(0..8) };
            let ours = Vec::from_iter((0..8).map(|_| {
                let next = batch(OURS, sequence, random.i32(1..3));
                sequence = sequence_after(sequence, next.count);
                next
            }));
            let mut acknowledged = vec![ours[0]];
            interleave(&mut acknowledged, &ours[1..random.usize(1..=6)], &mut random);
            // The other leader shares a start with it, and has appended the same requests in its own way, and more.
            let mut elected = acknowledged[..random.usize(1..=acknowledged.len())].to_vec();
            let shared = elected.iter().filter(|it| it.producer == OURS).count();
            interleave(&mut elected, &ours[shared..random.usize(shared..=8)], &mut random);
            (0..random.u8(..4)).for_each(|_| append(&mut elected, batch(THEIRS, 0, 2)));

            let copies = Vec::from_iter(acknowledged.iter().filter(|it| it.producer == OURS));
            let in_place = copies.iter().take_while(|it| elected.contains(it)).count();
            let last = copies[in_place - 1];
            let cut = (in_place < copies.len()).then(|| last.end_offset());
            let expected = Finding::Standing { newest: Landmark::of(last), cut };
            assert_eq!(finding(&copies_in(&acknowledged), &elected), expected, "seed {seed}");
        }
    }

    #[test]
    fn a_landmark_that_was_replaced_is_told_from_one_that_was_compacted() {
        let mut log = Vec::new();
        [batch(OURS, 0, 2), batch(THEIRS, 0, 1), batch(OURS, 2, 1)].into_iter().for_each(|it| append(&mut log, it));
        let copies = copies_in(&log);
        assert_eq!(finding(&copies, &log[1..]), Finding::LandmarkCompacted);
        assert_eq!(finding(&copies, &[]), Finding::LandmarkLost);
        assert_eq!(finding(&copies, &[batch(THEIRS, 0, 9)]), Finding::LandmarkLost);
        assert_eq!((copies.are_adjacent(), copies_in(&log[..1]).are_adjacent()), (false, true));
    }
}
