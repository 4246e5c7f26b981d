//! A stretch over which source and target offsets advance together, and how many are packed.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tain_kafka::batch::varint;

/// `len` records from `source` on were copied to the offsets from `target` on, and the offsets from
/// `scanned_from` up to `source` hold nothing to copy. With no records it only says the latter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub scanned_from: i64,
    pub source: i64,
    pub target: i64,
    pub len: i64,
}

impl Run {
    /// Of copies that have their originals' offsets.
    pub fn in_place(start: i64, end: i64) -> Self {
        Self { scanned_from: start, source: start, target: start, len: (end - start).max(0) }
    }

    pub fn source_end(&self) -> i64 {
        self.source + self.len
    }

    pub fn target_end(&self) -> i64 {
        self.target + self.len
    }

    /// Whether `next` may follow it in a map.
    pub(super) fn precedes(&self, next: &Self) -> bool {
        self.source_end() <= next.scanned_from && self.target_end() <= next.target
    }

    /// Four numbers, small and never negative, that lead from `previous` to this run.
    fn deltas(&self, previous: &Self) -> [i64; 4] {
        let hole = self.scanned_from - previous.source_end();
        [hole, self.source - self.scanned_from, self.target - previous.target_end(), self.len]
    }

    fn after(previous: &Self, [hole, skipped, foreign, len]: [i64; 4]) -> Self {
        let scanned_from = previous.source_end() + hole;
        Self { scanned_from, source: scanned_from + skipped, target: previous.target_end() + foreign, len }
    }
}

/// One or more consecutive runs at a few bytes each. Stored as an array of their deltas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<[i64; 4]>", try_from = "Vec<[i64; 4]>")]
pub(super) struct Packed {
    pub first: Run,
    pub last: Run,
    /// In all its runs.
    pub records: i64,
    deltas: Bytes,
}

impl Packed {
    pub fn new(runs: &[Run]) -> Option<Self> {
        let mut deltas = Vec::new();
        for (previous, run) in std::iter::once(&Run::default()).chain(runs).zip(runs) {
            run.deltas(previous).into_iter().for_each(|delta| varint::put(&mut deltas, delta));
        }
        let records = runs.iter().map(|run| run.len).sum();
        Some(Self { first: *runs.first()?, last: *runs.last()?, records, deltas: deltas.into_boxed_slice().into() })
    }

    pub fn runs(&self) -> Vec<Run> {
        unfold(self.deltas())
    }

    fn deltas(&self) -> Vec<[i64; 4]> {
        let mut bytes = &self.deltas[..];
        let mut next = || varint::take(&mut bytes);
        std::iter::from_fn(|| Some([next()?, next()?, next()?, next()?])).collect()
    }
}

fn unfold(deltas: Vec<[i64; 4]>) -> Vec<Run> {
    let step = |previous: &mut Run, deltas| {
        *previous = Run::after(previous, deltas);
        Some(*previous)
    };
    deltas.into_iter().scan(Run::default(), step).collect()
}

impl From<Packed> for Vec<[i64; 4]> {
    fn from(packed: Packed) -> Self {
        packed.deltas()
    }
}

impl TryFrom<Vec<[i64; 4]>> for Packed {
    type Error = &'static str;

    fn try_from(deltas: Vec<[i64; 4]>) -> Result<Self, Self::Error> {
        let total =
            deltas.as_flattened().iter().try_fold(0_i64, |sum, &delta| sum.checked_add(delta).filter(|_| delta >= 0));
        total.ok_or("its runs do not rise")?;
        Self::new(&unfold(deltas)).ok_or("it has no runs")
    }
}
