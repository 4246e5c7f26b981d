//! What Java MirrorMaker reads and writes, byte for byte, so that either side can take over from the other.

mod assignment;
pub(crate) mod positions;
mod records;

pub use assignment::assigned_partitions;
pub(crate) use assignment::{
    ASSIGNED_GROUPS, ASSIGNED_PARTITIONS, TASK_COUNT, TASK_INDEX, assigned_groups, print_groups, print_partitions,
};
pub(crate) use records::{Checkpoint, Heartbeat, OffsetSync, record};
