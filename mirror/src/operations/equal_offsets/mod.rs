//! What the commands can tell of a copy under `tain.offsets=same`, from outside the task that writes it.

mod filler;
mod inspection;
mod preview;

pub(crate) use self::filler::is_filler;
pub(crate) use self::inspection::{Inspected, Unequal, failback_end, inspect, keeps_offsets};
pub use self::preview::{PreviewedPartition, Readers, preview};
pub use super::moves::Equality;
