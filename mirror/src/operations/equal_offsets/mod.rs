//! What the commands can tell of a copy under `tain.offsets=same`, from outside the task that writes it.

mod filler;
mod inspection;
mod preview;

use serde::{Deserialize, Serialize};

pub(crate) use self::filler::is_filler;
pub(crate) use self::inspection::{Inspected, Unequal, failback_end, inspect, keeps_offsets};
pub use self::preview::{PreviewedPartition, Readers, preview};

/// Whether a copy has its original's offsets. The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Equality {
    Equal,
    /// They are equal below the offset at which a failback found the logs to differ.
    EndedAtFailback,
    /// The copy has yet to reach the source's first offset.
    Padding,
    Unknown,
    Unequal,
}
