//! Whether a failover would work, what it would lose, and whom it would leave out. Times are in milliseconds since 1970.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::applications::ApplicationReport;
use super::equal_offsets::Equality;
use crate::flow::{FlowSettings, ago, counted, some_of};
use crate::operations::admin::{Orphan, now};

/// Leaves room for the `offset.flush.interval.ms` and `emit.checkpoints.interval.seconds` that Java has, a minute each.
pub const MAX_AGE: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Readiness {
    pub source: String,
    pub target: String,
    pub at: u64,
    pub ready: bool,
    pub verdict: Verdict,
    pub headline: String,
    /// The target has every record that the source had then. `None` if no such time is known.
    pub complete_at: Option<u64>,
    /// How many records are known to be missing. `None` if that is not known of every topic.
    pub waiting: Option<u64>,
    pub topics: Vec<TopicLoss>,
    pub groups: Vec<GroupReadiness>,
    /// Those of `groups` that have state.
    pub applications: Vec<ApplicationReport>,
    /// The worst first.
    pub findings: Vec<Finding>,
    pub orphans: Vec<Orphan>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ready,
    NotReady,
    SourceDown,
    FailedOver,
    /// The target could not be asked.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicLoss {
    pub topic: Arc<str>,
    pub complete_at: Option<u64>,
    /// When the source's ends were last read, which is what `waiting` counts up to.
    pub seen_at: Option<u64>,
    pub waiting: Option<u64>,
    /// Records that were copied, and that the target has deleted sooner than the source.
    #[serde(default)]
    pub deleted: u64,
    /// Only of a topic under `tain.offsets=same`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<TopicOffsets>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicOffsets {
    /// The worst of its partitions'.
    pub state: Equality,
    /// Whether a consumer of the copy can see records that only fill an offset. `None` if that is not known.
    pub filler_visible: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupReadiness {
    pub group: String,
    pub ready: bool,
    pub failed_over: bool,
    /// It can be moved, and resumes at the very record.
    pub exact: bool,
    /// When the commits that a disaster would leave it with were read from the source.
    pub commits_read_at: Option<u64>,
    /// When those last changed.
    pub committed_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// Otherwise it is only worth knowing.
    pub blocking: bool,
    pub group: Option<String>,
    pub topic: Option<Arc<str>>,
    pub cause: String,
    pub remedy: Option<String>,
}

/// The worst first. The names are in the API and label a metric, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SourceDown,
    MirrorDown,
    NothingMirrored,
    Blocked,
    UnequalOffsets,
    Paused,
    Padding,
    Behind,
    DeletedOnTarget,
    SchemasMissing,
    GroupsUnlisted,
    MissingRight,
    ActiveOnTarget,
    NotMovable,
    StateInDoubt,
    AheadOnTarget,
    Skipped,
    UnmirroredTopic,
    ShareGroup,
    HeldBack,
    Inexact,
    CommitsStale,
    Interleaved,
    KeptLess,
    FillerVisible,
    AclsToGrant,
    GroupsLeftOut,
}

impl Finding {
    pub fn new(kind: FindingKind, cause: impl ToString) -> Self {
        let blocking = kind < FindingKind::Interleaved;
        Self { kind, blocking, group: None, topic: None, cause: cause.to_string(), remedy: None }
    }

    pub fn of_group(self, group: &str) -> Self {
        Self { group: Some(group.to_owned()), ..self }
    }

    pub fn of_topic(self, topic: &Arc<str>) -> Self {
        Self { topic: Some(topic.clone()), ..self }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// The cause, after what it is about.
    pub fn sentence(&self) -> String {
        match (&self.group, &self.topic) {
            (Some(group), _) => format!("group {group}: {}", self.cause),
            (None, Some(topic)) => format!("topic {topic}: {}", self.cause),
            (None, None) => self.cause.clone(),
        }
    }
}

impl Readiness {
    pub fn unknown(source: &str, target: &str, cause: impl std::fmt::Display) -> Self {
        let (source, target, headline) = (source.to_owned(), target.to_owned(), format!("UNKNOWN: {cause}."));
        Self { source, target, at: now(), headline, ..Self::default() }
    }

    /// `groups` need not say yet whether they are ready. Topics that were made after `listed_at` are not among `topics`.
    pub(crate) fn conclude(
        flow: &FlowSettings,
        is_failed_over: bool,
        listed_at: Option<u64>,
        topics: Vec<TopicLoss>,
        mut groups: Vec<GroupReadiness>,
        mut findings: Vec<Finding>,
    ) -> Self {
        findings.sort_by_key(|finding| finding.kind);
        let blocking = findings.iter().filter(|finding| finding.blocking);
        let held = std::collections::BTreeSet::from_iter(blocking.clone().filter_map(|it| it.group.as_ref()));
        groups.iter_mut().for_each(|it| it.ready = !it.failed_over && !held.contains(&it.group));
        let verdict = match blocking.map(|finding| finding.kind).next() {
            _ if is_failed_over => Verdict::FailedOver,
            Some(FindingKind::SourceDown) => Verdict::SourceDown,
            Some(_) => Verdict::NotReady,
            None => Verdict::Ready,
        };
        let mut readiness = Self {
            source: flow.source_alias.clone(),
            target: flow.target_alias.clone(),
            at: now(),
            ready: verdict == Verdict::Ready,
            verdict,
            complete_at: topics.iter().map(|topic| topic.complete_at).chain(listed_at.map(Some)).min().flatten(),
            waiting: topics.iter().map(|topic| topic.waiting).sum::<Option<u64>>().filter(|_| !topics.is_empty()),
            topics,
            groups,
            findings,
            ..Self::default()
        };
        readiness.headline = readiness.headline();
        readiness
    }

    fn headline(&self) -> String {
        let Self { source, target, .. } = self;
        let groups =
            |picks: fn(&&GroupReadiness) -> bool| counted(self.groups.iter().filter(picks).count() as u64, "group");
        let mut blocking = self.findings.iter().filter(|finding| finding.blocking);
        let worst = blocking.next().map(Finding::sentence).unwrap_or_default();
        match (self.verdict, blocking.count() as u64) {
            (Verdict::Ready, _) => format!("READY: a failover would move {} to {target}.", groups(|it| it.ready)),
            (Verdict::FailedOver, _) if self.groups.iter().any(|it| !it.failed_over) => format!(
                "FAILED OVER IN PART: {} moved to {target}, and {} not. Run the failover again.",
                groups(|it| it.failed_over),
                groups(|it| !it.failed_over),
            ),
            (Verdict::FailedOver, _) => format!("FAILED OVER: {} moved to {target}.", groups(|it| it.failed_over)),
            (Verdict::SourceDown, _) => format!(
                "SOURCE DOWN: {source} does not answer. Of {}, a failover would move {} with nothing to mend.",
                groups(|it| !it.failed_over),
                self.groups.iter().filter(|it| it.ready).count(),
            ),
            (_, 0) => format!("NOT READY: {worst}."),
            (_, more) => format!("NOT READY: {worst}; and {}.", counted(more, "more finding")),
        }
    }

    /// Whether offsets are equal, in one line, if any topic is to keep them.
    pub fn equal_offsets(&self) -> Option<String> {
        let kept = Vec::from_iter(self.topics.iter().filter_map(|it| Some((&it.topic, it.offsets?))));
        let named = |picks: fn(TopicOffsets) -> bool| {
            Some(some_of(kept.iter().filter(|it| picks(it.1)).map(|it| it.0))).filter(|names| !names.is_empty())
        };
        let all = counted(kept.len() as u64, "topic");
        let offsets = match (
            kept.iter().filter(|it| it.1.state == Equality::Equal).count(),
            named(|it| it.state != Equality::Equal),
        ) {
            (0, None) => return None,
            (_, None) => format!("Offsets are equal in {all}."),
            (equal, Some(others)) => format!("Offsets are equal in {equal} of {all}: not in {others}."),
        };
        Some(match (named(|it| it.filler_visible == Some(true)), named(|it| it.filler_visible.is_none())) {
            (Some(topics), _) => format!("{offsets} Filler is visible in {topics}."),
            (None, Some(topics)) => format!("{offsets} Filler may be visible in {topics}."),
            (None, None) => format!("{offsets} No filler is visible."),
        })
    }

    /// What the target lacks, in one sentence.
    pub fn loss(&self) -> String {
        let Self { source, target, at, .. } = self;
        let known = self.topics.iter().filter_map(|topic| topic.waiting).sum();
        let at_least = if known > 0 { format!(", at least {}", counted(known, "record")) } else { String::new() };
        let deleted = self.topics.iter().map(|topic| topic.deleted).sum();
        let but = if deleted > 0 {
            format!(", but for {} that it has deleted", counted(deleted, "record"))
        } else {
            String::new()
        };
        match self.complete_at {
            None if deleted > 0 => {
                format!("{target} is not complete: it has deleted the copies of {}.", counted(deleted, "record"))
            }
            None => {
                format!("What {target} lacks is unknown{at_least}: not every topic was ever seen to be complete there.")
            }
            Some(then) => format!(
                "{target} was last known complete {}{but}. It may lack whatever {source} has got since{at_least}.",
                ago(then, *at)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::tests::flow_config;

    fn concluded(topics: &[(Option<u64>, Option<u64>)], kinds: &[FindingKind]) -> Readiness {
        let topic = |&(complete_at, waiting): &_| TopicLoss {
            topic: "t".into(),
            complete_at,
            seen_at: None,
            waiting,
            deleted: 0,
            offsets: None,
        };
        let findings = kinds.iter().map(|kind| Finding::new(*kind, format!("{kind:?}"))).collect();
        let flow = FlowSettings::parse(&flow_config(&[])).unwrap();
        Readiness::conclude(&flow, false, None, topics.iter().map(topic).collect(), Vec::new(), findings)
    }

    #[test]
    fn one_topic_of_unknown_loss_makes_the_flows_unknown() {
        let totals = |topics: &[_]| Some(concluded(topics, &[])).map(|it| (it.complete_at, it.waiting)).unwrap();
        assert_eq!(totals(&[(Some(5), Some(1)), (Some(3), Some(2))]), (Some(3), Some(3)));
        assert_eq!([totals(&[(Some(5), Some(1)), (None, None)]), totals(&[])], [(None, None); 2]);
    }

    #[test]
    fn the_headline_names_the_worst_finding_and_a_note_is_none() {
        use FindingKind::{AclsToGrant, Blocked, Inexact};
        assert_eq!(
            concluded(&[], &[AclsToGrant, Inexact, Blocked]).headline,
            "NOT READY: Blocked; and 1 more finding."
        );
        assert!(concluded(&[], &[AclsToGrant]).ready);
    }
}
