//! What a translation, a failover or a failback found and did.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::admin::{Acl, Outcomes};
use tain_kafka::{Error, TopicPartition};

use super::applications::ApplicationReport;
use super::equal_offsets::EqualOffsetsReport;
use super::readiness::Readiness;
use super::schema_report::SchemaReport;
use crate::state::map::{Direction, Scope};

#[derive(Debug, Serialize, Deserialize)]
pub struct Translated {
    pub source: String,
    pub target: String,
    pub group: String,
    /// Why the commits are those last stored in the map.
    pub source_error: Option<String>,
    /// When those were last seen to change, in milliseconds since 1970.
    pub stored_at: Option<i64>,
    pub partitions: Vec<PartitionMove>,
    /// If the group is a stateful one. The offsets are then those of its recovery point.
    #[serde(default)]
    pub application: Option<ApplicationReport>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MoveReport {
    pub direction: Direction,
    pub dry_run: bool,
    /// In a drill, what the groups' names start with.
    pub drill: Option<String>,
    /// Why groups were placed by the commits last stored in the map.
    pub source_error: Option<String>,
    pub groups: Vec<GroupReport>,
    /// What else is left undone, such as groups in scope that may be missing from `groups`.
    pub unlisted: Option<String>,
    /// Those of `groups` that have no stored commits, and so could not be moved with the source dead.
    pub unfollowed: Vec<String>,
    /// After a failback, the groups that read the copies and were never failed over, so that nothing has moved them.
    pub unmarked: Vec<String>,
    pub marks_set: Vec<Scope>,
    pub marks_cleared: Vec<Scope>,
    /// All that stand afterwards.
    pub marks: Vec<Scope>,
    /// Source offsets that have not reached the target.
    pub not_copied: Vec<Gap>,
    /// Whether the mirror is to pass over them, after a failback.
    pub skips_stranded: bool,
    /// Records that only the target had, and that a restore has copied back.
    pub restored: Vec<Unshared>,
    /// Records that only the target has, after a failback.
    pub left_on_target: Vec<Unshared>,
    /// Topics that were deleted on the source, and that no restore brings back unasked.
    pub deleted: Vec<Arc<str>>,
    /// The keys of compacted topics that were written on the source again, so that both clusters end alike.
    pub rewritten_keys: u64,
    /// Records were restored, and nothing was failed back.
    pub copy_only: bool,
    pub acls: Option<RightsReport>,
    /// In a failover, the groups that still have members on the source, and who those are.
    pub active_on_source: BTreeMap<String, String>,
    /// After a failback, the target's own topics that the flow would take if the source had them.
    pub only_on_target: Vec<Arc<str>>,
    /// In a failover, what it loses and whom it leaves out.
    pub readiness: Option<Readiness>,
    /// In a failover or a restore, where the flow copies schemas.
    pub schemas: Option<SchemaReport>,
    /// Those of `groups` that have state.
    #[serde(default)]
    pub applications: Vec<ApplicationReport>,
    /// What was removed, if the order was to clean up after a drill.
    #[serde(default)]
    pub cleaned_up: Option<CleanedUp>,
    /// Whether the stranded records in `not_copied` have been copied since, with the marks left standing.
    #[serde(default)]
    pub copied_stranded: bool,
    /// After a failback, the partitions that had kept their offsets until then.
    #[serde(default)]
    pub equal_offsets: Vec<EqualOffsetsReport>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CleanedUp {
    pub groups: Vec<String>,
    pub topics: Vec<Arc<str>>,
}

impl MoveReport {
    pub fn new(direction: Direction, dry_run: bool, groups: Vec<GroupReport>) -> Self {
        Self {
            direction,
            dry_run,
            drill: None,
            source_error: None,
            groups,
            unlisted: None,
            unfollowed: Vec::new(),
            unmarked: Vec::new(),
            marks_set: Vec::new(),
            marks_cleared: Vec::new(),
            marks: Vec::new(),
            not_copied: Vec::new(),
            skips_stranded: false,
            restored: Vec::new(),
            left_on_target: Vec::new(),
            deleted: Vec::new(),
            rewritten_keys: 0,
            copy_only: false,
            acls: None,
            active_on_source: BTreeMap::new(),
            only_on_target: Vec::new(),
            readiness: None,
            schemas: None,
            applications: Vec::new(),
            cleaned_up: None,
            copied_stranded: false,
            equal_offsets: Vec::new(),
        }
    }

    /// `prefix` is what a drill puts before the groups' names.
    pub(crate) fn set_applications(&mut self, mut applications: Vec<ApplicationReport>, prefix: &str) {
        applications.retain_mut(|application| {
            application.group.insert_str(0, prefix);
            let group = self.groups.iter_mut().find(|it| it.group == application.group);
            group.map(|group| application.qualify(&mut group.partitions)).is_some()
        });
        self.applications = applications;
    }

    /// Whether all that was asked for is done.
    pub fn is_complete(&self) -> bool {
        self.groups.iter().all(GroupReport::has_moved)
            && self.unlisted.is_none()
            && self.applications.iter().all(|application| application.doubt.is_none())
            && self.acls.iter().all(|acls| acls.errors.is_empty())
            && self.schemas.iter().all(|schemas| schemas.error.is_none() && schemas.differences.is_empty())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GroupReport {
    pub group: String,
    pub state: GroupState,
    /// Why it has not moved, or what else to know.
    pub note: Option<String>,
    pub partitions: Vec<PartitionMove>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupState {
    Moved,
    AlreadyMoved,
    PartlyMoved,
    NotMoved,
}

impl GroupReport {
    /// `obstacle` is why nothing at all is committed.
    pub fn new(group: String, partitions: Vec<PartitionMove>, obstacle: Option<String>) -> Self {
        let failed = partitions.iter().filter(|partition| partition.new_offset.is_none()).count();
        let state = match (&obstacle, failed) {
            (None, 0) => GroupState::Moved,
            (None, failed) if failed < partitions.len() => GroupState::PartlyMoved,
            _ => GroupState::NotMoved,
        };
        Self { group, state, note: obstacle.or(first_failure(&partitions)), partitions }
    }

    /// For a dry run: the rows that `is_deferred` picks can be worked out only after a restore.
    pub fn defer(&mut self, is_deferred: impl Fn(&TopicPartition) -> bool) {
        let obstacle = self.note.clone().filter(|note| Some(note) != first_failure(&self.partitions).as_ref());
        let deferred: Vec<_> = self.partitions.extract_if(.., |row| is_deferred(&row.from)).collect();
        if !deferred.is_empty() {
            *self = Self::new(std::mem::take(&mut self.group), std::mem::take(&mut self.partitions), obstacle);
        }
        for mut row in deferred {
            row.fail("it is placed once the records are restored");
            self.partitions.push(row);
        }
    }

    pub fn already_moved(group: String) -> Self {
        Self { group, state: GroupState::AlreadyMoved, note: None, partitions: Vec::new() }
    }

    pub fn refuse(&mut self, obstacle: String) {
        (self.state, self.note) = (GroupState::NotMoved, Some(obstacle));
    }

    /// Takes in what became of its commits.
    pub fn take_outcome(&mut self, outcome: Result<Outcomes<TopicPartition, ()>, Error>) {
        let (group, mut rows) = (std::mem::take(&mut self.group), std::mem::take(&mut self.partitions));
        for row in &mut rows {
            if let Some(Err(error)) = outcome.as_ref().ok().zip(row.to.as_ref()).and_then(|(all, to)| all.get(to)) {
                row.fail(error);
            }
        }
        *self = Self::new(group, rows, outcome.err().map(|error| error.to_string()));
    }

    /// The commits to make.
    pub fn changes(&self) -> impl Iterator<Item = (&PartitionMove, &TopicPartition, i64)> {
        let rows = self.partitions.iter().filter(|_| self.state != GroupState::NotMoved);
        rows.filter_map(|row| row.change().map(|(to, offset)| (row, to, offset)))
    }

    pub fn has_moved(&self) -> bool {
        matches!(self.state, GroupState::Moved | GroupState::AlreadyMoved)
    }
}

fn first_failure(partitions: &[PartitionMove]) -> Option<String> {
    let failed = partitions.iter().find(|partition| partition.new_offset.is_none())?;
    Some(format!("{}: {}", failed.from, failed.note.as_ref()?))
}

/// A group's place in one partition of the cluster that it leaves, and of the one that it goes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionMove {
    pub from: TopicPartition,
    pub offset: i64,
    pub to: Option<TopicPartition>,
    /// Its commit there beforehand.
    pub old_offset: Option<i64>,
    /// `None` if it cannot be placed.
    pub new_offset: Option<i64>,
    /// It resumes at the very record.
    pub exact: bool,
    pub note: Option<String>,
}

impl PartitionMove {
    /// The commit to make, if one is needed.
    pub fn change(&self) -> Option<(&TopicPartition, i64)> {
        self.to.as_ref().zip(self.new_offset.filter(|new| Some(*new) != self.old_offset))
    }

    pub fn fail(&mut self, reason: impl ToString) {
        (self.new_offset, self.exact, self.note) = (None, false, Some(reason.to_string()));
    }
}

/// The offsets from `from` up to, but not including, `to`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub from: i64,
    pub to: i64,
}

impl Gap {
    pub fn new(partition: &TopicPartition, from: i64, to: i64) -> Option<Self> {
        (from < to).then(|| Self { partition: partition.clone(), from, to })
    }
}

/// Records that only one cluster has, and the offsets from the first of them to the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unshared {
    #[serde(flatten)]
    pub gap: Gap,
    pub records: u64,
    /// Otherwise `records` counts some offsets that were not read, and may be too high.
    pub exact: bool,
}

impl Unshared {
    pub fn and(self, later: Self) -> Self {
        let gap = Gap { from: self.gap.from.min(later.gap.from), to: self.gap.to.max(later.gap.to), ..self.gap };
        Self { gap, records: self.records + later.records, exact: self.exact && later.exact }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RightsReport {
    /// How many of the source's ACLs the map holds.
    pub kept: usize,
    /// Whether the command was to grant what is missing.
    pub asked: bool,
    pub granted: Vec<Acl>,
    /// What the target still lacks.
    pub missing: Vec<Acl>,
    pub errors: Vec<String>,
    /// Why the target's ACLs could not be read, where nothing was to be granted.
    pub unknown: Option<String>,
}
