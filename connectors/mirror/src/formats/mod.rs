//! What Java MirrorMaker reads and writes, byte for byte, so that either side can take over from the other.

mod assignment;
pub mod positions;
mod records;

pub use assignment::{
    ASSIGNED_GROUPS, ASSIGNED_PARTITIONS, TASK_COUNT, TASK_INDEX, assigned_groups, assigned_partitions, print_groups,
    print_partitions,
};
pub use records::{Checkpoint, Heartbeat, MalformedRecord, OffsetSync, record};
