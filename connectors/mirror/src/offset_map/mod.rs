//! The offset map: which target offset holds each source record. It is kept on the target, so it
//! outlives the source, in a topic that also holds claims, origins, failover marks and seeks.
//!
//! Its promise: a translated offset never skips a record. It is exact wherever a range was copied
//! once, and says when it is not.

mod counts;
mod foreign;
#[cfg(test)]
mod fuzz;
mod groups;
mod origins;
mod provenance;
mod records;
mod run;
mod runs;
mod state;
#[cfg(test)]
mod tests;
mod topic;

pub use foreign::Marker;
pub use groups::{
    GroupCommits, GroupRecords, GroupTopic, Inexact, Note, Placed, SourceCommit, Spot, TopicCommits, TopicNotes,
};
pub use origins::{Feed, Lineage, Origin, OriginRecords, Registered, Registration};
pub(crate) use provenance::{Landmark, Provenance};
pub use records::{
    Claim, Direction, FORMAT_VERSION, Key, Mark, Move, MovedCommit, Present, Restored, Route, Scope, Seek,
};
pub use run::Run;
pub use runs::{Runs, Translation};
pub use state::{MapState, PartitionMap};
pub use topic::{MapError, MapTopic};
