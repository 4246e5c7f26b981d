//! The offset map: which target offset holds each source record. It is kept on the target, so it
//! outlives the source, in a topic that also holds claims, origins, failover marks and seeks.
//!
//! Its promise: a translated offset never skips a record. It is exact wherever a range was copied
//! once, and says when it is not.

mod acls;
mod claims;
mod commands;
#[cfg(test)]
mod compaction_tests;
mod configs;
mod counts;
mod deletions;
mod foreign;
#[cfg(test)]
mod fuzz;
mod groups;
mod heads;
mod history;
mod origins;
mod owners;
mod provenance;
mod records;
mod run;
mod runs;
mod state;
#[cfg(test)]
mod tests;
mod topic;

pub(crate) use acls::{AclRecords, AclSource, KeptAcl, MadeAcl};
pub(crate) use commands::{CommandId, CommandRecord, CommandRecords};
pub(crate) use configs::AppliedConfigs;
pub(crate) use deletions::{Deletion, Deletions, EarlierCopies, SourceTopic};
pub(crate) use foreign::Marker;
pub(crate) use groups::{
    GroupCommits, GroupRecords, GroupTopic, Inexact, Note, OwnCommit, Placed, SourceCommit, Spot, TopicCommits,
    TopicNotes,
};
pub(crate) use history::{Divergence, EpochStart};
pub(crate) use origins::{Feed, Lineage, Origin, OriginRecords, Registered, Registration};
pub(crate) use owners::{Owner, Ownership, Probe};
pub(crate) use provenance::{Landmark, LastWrite, Provenance};
pub(crate) use records::{Claim, FORMAT_VERSION, Key, Mark, Move, MovedCommit, Restored, Route, Seek};
pub use records::{Direction, Scope};
pub(crate) use run::Run;
pub(crate) use runs::Runs;
#[cfg(test)]
pub(crate) use runs::Translation;
pub(crate) use state::{MapState, PartitionMap};
pub use topic::MapError;
pub(crate) use topic::MapTopic;
