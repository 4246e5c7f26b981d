//! The engine that copies records, as a library: a source task runs it, and so does a restore.
//!
//! From the top down: `engine` does the I/O for `copier`, a state machine that routes events to each `partition`.
//! Those share a `task`. `open` finds where a partition goes on, `batches` decides what becomes of fetched bytes, and
//! `commit` stores the `progress`. `equal_offsets` fills the gaps of the partitions that keep their offsets.

mod batches;
mod blockage;
mod commit;
mod context;
mod copier;
mod engine;
mod equal_offsets;
mod hanging;
mod incident;
mod meter;
mod open;
mod options;
mod partition;
mod probes;
mod progress;
mod purpose;
#[cfg(test)]
mod simulation;
mod spawn;
mod standby;
mod status;
mod task;

pub use self::engine::{CopyControls, CopyEngine};
#[cfg(test)]
pub(crate) use self::open::{LeaderLog, NewRegistration};
pub use self::options::{CopyOptions, Share};
pub use self::partition::PartitionStatus;
pub(crate) use self::progress::CopyProgress;
pub use self::purpose::Mirroring;
pub(crate) use self::purpose::{Purpose, Terms};
pub use self::status::{CopySnapshot, CopyStatus};
