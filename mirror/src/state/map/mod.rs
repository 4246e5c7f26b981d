//! The offset map: which target offset holds each source record. It is kept on the target, so it
//! outlives the source, in a topic that also holds claims, origins, failover marks and seeks.
//!
//! Its promise: a translated offset never skips a record. It is exact wherever a range was copied
//! once, and says when it is not.

mod absences;
mod acls;
mod applications;
mod claims;
mod commands;
#[cfg(test)]
mod compaction_tests;
mod configs;
mod contents;
mod counts;
mod deletions;
mod equal_offsets;
mod foreign;
#[cfg(test)]
mod fuzz;
mod groups;
mod heads;
mod history;
mod lineages;
mod observations;
mod orders;
mod owners;
mod provenance;
mod records;
mod run;
mod runs;
mod schemas;
mod sources;
#[cfg(test)]
mod tests;
mod topic;

pub(crate) use self::acls::{AclSource, KeptAcl, MadeAcl};
pub use self::applications::Guarantee;
pub(crate) use self::applications::{
    DrillTopics, MovedPartition, MovedTopic, PointSlot, PointTopic, Prefix, RecoveryPoint, StateMove, TopicRole,
    TopicRoles,
};
pub use self::commands::{CommandId, CommandRecord};
pub(crate) use self::configs::AppliedConfigs;
pub use self::contents::MapState;
pub(crate) use self::contents::PartitionMap;
pub(crate) use self::deletions::{Deletions, EarlierCopies};
pub use self::equal_offsets::{EqualAtFailback, FILLER_HEADER, KeptOffsets, is_filler_tombstone};
pub(crate) use self::foreign::Marker;
pub(crate) use self::groups::{
    GroupCommits, OwnCommit, Placed, PlacedOffset, SyncedCommit, SyncedCommits, TopicCommits,
};
pub use self::groups::{GroupTopic, Inexact, SourceCommit};
pub(crate) use self::history::{Divergence, EpochStart};
pub(crate) use self::lineages::{Feed, Lineage, Origin, OriginRecords, Registered, Registration};
pub(crate) use self::observations::{Blocked, EarlierEnds, GroupObservation, Round, Seen, SourceCut, Watermarks};
pub use self::observations::{NoGroups, ShareGroup};
pub use self::orders::{OrderRecord, OrderState};
pub use self::owners::Owner;
pub(crate) use self::owners::{Ownership, Probe};
pub(crate) use self::provenance::{Landmark, LastWrite, Provenance};
pub(crate) use self::records::{Claim, MovedCommit, Restored, Seek};
pub use self::records::{Direction, Key, Mark, Move, Route, Scope};
pub(crate) use self::run::Run;
pub(crate) use self::runs::Runs;
#[cfg(test)]
pub(crate) use self::runs::Translation;
pub use self::schemas::SchemaContext;
pub(crate) use self::sources::{MapChoice, SourceCluster, SourceConnector, Sources};
pub use self::topic::{MapError, MapTopic};
