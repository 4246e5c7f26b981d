//! `tain.offsets=same`: the record at source offset n lands at target offset n, or its partition blocks.
//!
//! A broker numbers records densely, so each offset at which the source has nothing to copy takes a *filler*. `gaps` cuts
//! the input into stretches without a gap, which the engine copies as ever, and the gaps between them, which `fillers`
//! fills. Nothing may be written twice, and three things see to that:
//!
//! - The position is the target's end. Opening (`alignment`) holds what lies past the map against the source.
//! - Every owner keeps the producer's id, epoch and sequence, so a broker takes a batch only in the place that it was
//!   meant for, whoever sends it and however late.
//! - No write is sent again, since a broker may have forgotten the producer. After any doubt the partition is reopened.

mod aligning;
mod alignment;
mod comparison;
mod fillers;
mod filling;
mod gaps;
#[cfg(test)]
mod tests;

pub(super) use self::aligning::align;
pub(super) use self::alignment::Alignment;
#[cfg(test)]
pub(super) use self::alignment::{Aligner, TargetFacts};
pub(super) use self::fillers::{Fill, Filler, FillerQueue, Gap};
#[cfg(test)]
pub(super) use self::filling::batches_of;
pub(super) use self::filling::fill;
pub(super) use self::gaps::{Cut, GapRules, Stretch, cut, cut_unopened};
