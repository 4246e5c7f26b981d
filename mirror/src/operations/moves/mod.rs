//! `tain translate`, `tain failover` and `tain failback`: move applications between the two clusters.
//!
//! A failover writes a *mark* for what it takes, waits until every worker has seen it, and then places
//! the groups on the target. A failback places them on the source, and then clears the marks.
//!
//! Both promise that no group is placed past a record that it has not read, and that a rerun moves no
//! group a second time.

mod applications;
mod drain;
mod equal_offsets;
pub(crate) mod gaps;
mod inventory;
mod move_log;
mod pairs;
mod readiness;
mod report;
mod schema_report;
mod scope;
mod skips;

use std::time::Duration;

pub use self::applications::{ApplicationReport, StateDoubt};
pub(crate) use self::drain::{DrainProgress, Growth, QUIET, active, drain, yet_to_leave};
pub(crate) use self::equal_offsets::{Agreement, agreement, has_kept_offsets};
pub use self::equal_offsets::{EqualOffsetsReport, Equality};
pub(crate) use self::gaps::known_ends;
pub(crate) use self::inventory::{CommitsByGroup, FlowInventory};
pub(crate) use self::move_log::MoveLog;
pub(crate) use self::pairs::{PartitionPair, divergences, pairs, pairs_of, routes_of};
pub use self::readiness::{Finding, FindingKind, GroupReadiness, MAX_AGE, Readiness, TopicLoss, TopicOffsets, Verdict};
pub use self::report::{
    CleanedUp, Gap, GroupReport, GroupState, MoveReport, PartitionMove, RightsReport, Translated, Unshared,
};
pub use self::schema_report::{SchemaReport, SubjectDifference};
pub(crate) use self::scope::{MoveScope, TopicNames};
pub(crate) use self::skips::Skips;

#[derive(Clone, Default)]
pub struct MoveRequest {
    /// Names or patterns. With none of either kind, the scope is the whole flow.
    pub groups: Vec<String>,
    pub topics: Vec<String>,
    /// How long to wait for the applications to stop, in a planned move.
    pub drain: Option<Duration>,
    /// Lets groups pass over records that were written only on the cluster they move to.
    pub ignore_local: bool,
    /// In a failover, also grants the applications their rights on the target.
    pub acls: bool,
    pub dry_run: bool,
}
