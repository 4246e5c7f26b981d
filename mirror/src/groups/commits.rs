//! A group's commits on the source, as one step hands them to the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_kafka::{Error, TopicPartition};

use crate::state::map::{GroupCommits, SourceCommit, TopicCommits};

/// How many groups to take through the steps at once. The first are done while the rest wait,
/// and a reply stays within a few megabytes.
pub const GROUPS_PER_BATCH: usize = 200;

/// Where a group stands on the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceCommits {
    /// On the topics that the flow selects.
    pub commits: GroupCommits,
    /// The other topics on which it has commits, and which will be missing on the target.
    pub unmirrored: BTreeSet<Arc<str>>,
    /// Why the source could not be asked, in which case `commits` are those last stored.
    pub stale: Option<Error>,
}

pub(super) fn each_commit(
    commits: &GroupCommits,
) -> impl Iterator<Item = (TopicPartition, &TopicCommits, &SourceCommit)> {
    commits.iter().flat_map(|(name, topic)| {
        topic.partitions.iter().map(move |(&number, commit)| (TopicPartition::new(name.clone(), number), topic, commit))
    })
}
