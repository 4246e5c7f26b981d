//! What Java MirrorMaker reads and writes, byte for byte, so that either side can take over from the other.

mod assignment;
pub mod positions;
mod records;

pub use self::assignment::{
    ASSIGNED_GROUPS, ASSIGNED_PARTITIONS, RATE_SHARE, TASK_COUNT, assigned_groups, assigned_partitions,
};
pub(crate) use self::assignment::{TASK_INDEX, print_groups, print_partitions};
pub(crate) use self::records::OffsetSync;
pub use self::records::{Checkpoint, Heartbeat, record};
