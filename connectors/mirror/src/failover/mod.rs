//! `tain translate`, `tain failover` and `tain failback`: move applications between the two clusters.
//!
//! A failover writes a *mark* for what it takes, waits until every worker has seen it, and then places
//! the groups on the target. A failback places them on the source, and then clears the marks.
//!
//! Both promise that no group is placed past a record that it has not read, and that a rerun moves no
//! group a second time.

mod back;
mod census;
mod drain;
mod drill;
mod forward;
mod gaps;
mod home;
mod inverse;
mod journal;
mod leaving;
mod overhang;
mod report;
mod rights;
mod routes;
mod scope;
mod truncations;

use std::time::Duration;

pub use self::back::fail_back;
pub use self::drill::drill;
pub use self::forward::{fail_over, translate};
pub use self::home::{HomeOptions, Restore, Stranded};
pub use self::report::{Gap, GroupReport, GroupState, PartitionMove, Report, Translated, Unshared};
pub use self::rights::{Rights, review_rights};

#[derive(Clone, Default)]
pub struct Request {
    /// Names or patterns. With none of either kind, the scope is the whole flow.
    pub groups: Vec<String>,
    pub topics: Vec<String>,
    /// How long to wait for the applications to stop, in a planned move.
    pub drain: Option<Duration>,
    /// Lets groups pass over records that were written only on the cluster they move to.
    pub ignore_local: bool,
    pub dry_run: bool,
}
