//! What `failover` and `failback` share: their options, and their report as text.

use tain_mirror::operations::moves::{
    EqualOffsetsReport, FindingKind, Gap, GroupReport, GroupState, MoveReport, PartitionMove, Readiness, RightsReport,
    Unshared,
};
use tain_mirror::state::map::{Direction, Scope};
use tain_rest_api::types::Text;

use super::applications::{advice, applications, doubts};
use super::flow::{Aliases, FlowArguments, time};
use super::output::{blocks, counted, or_dash, paragraph, table};
use super::ready;
use crate::operations::summary::{self, amount, listed};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("waiting").multiple(true)))]
pub struct MoveArguments {
    #[command(flatten)]
    pub flow: FlowArguments,
    /// Move only these groups, each with all its topics (names or patterns, with commas between)
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    pub groups: Vec<String>,
    /// Take only these topics, by their names on the source, and the groups that read them
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    pub topics: Vec<String>,
    /// First wait until the groups have left and the topics have stopped growing
    #[arg(long, group = "waiting")]
    pub drain: bool,
    /// Give up a drain after this long, with nothing changed, and a restore that gets nowhere for this long
    #[arg(long, default_value = "5m", value_parser = time, requires = "waiting")]
    pub timeout: Text,
    /// Pass over records that were written only on the cluster that a group goes to
    #[arg(long)]
    pub ignore_local: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The verdict comes last, where a long table cannot scroll it away.
pub fn render(report: &MoveReport, Aliases { source, target }: &Aliases) -> String {
    let (from, to, not_copied) = match report.direction {
        Direction::Failover => (source, target, format!("Known not to have arrived on {target}")),
        Direction::Failback if report.skips_stranded => {
            (target, source, format!("Stranded on {source}, and left there"))
        }
        Direction::Failback if report.copied_stranded => {
            (target, source, format!("Stranded on {source}, and now for {target} too"))
        }
        Direction::Failback => (target, source, format!("Stranded on {source}, to be copied when copying resumes")),
    };
    let tried = report.groups.iter().filter(|group| group.state != GroupState::NotMoved);
    let rows = tried.flat_map(|group| group.partitions.iter().map(|row| (group.group.as_str(), row)));
    let mut lines = Vec::from_iter(report.source_error.iter().map(|error| stale_commits(error)));
    let [set, cleared] = if report.dry_run { ["Would set", "Would clear"] } else { ["Set", "Cleared"] };
    let kept = Vec::from_iter(report.marks.iter().filter(|mark| !report.marks_set.contains(mark)).cloned());
    for (verb, marks) in [(set, &report.marks_set), (cleared, &report.marks_cleared), ("Left standing", &kept)] {
        lines.extend((!marks.is_empty()).then(|| format!("{verb} the marks on: {}", listed(marks.iter().map(mark)))));
    }
    lines.extend((!report.unfollowed.is_empty()).then(|| {
        let groups = listed(report.unfollowed.iter().cloned());
        format!("The flow has stored no commits of {groups}, so only a live {source} can place them.")
    }));
    lines.extend((!report.unmarked.is_empty()).then(|| {
        let groups = listed(report.unmarked.iter().cloned());
        format!("Never failed over, and still on {target}: {groups}. `failback --groups NAME` moves one.")
    }));
    lines.extend((!report.deleted.is_empty()).then(|| {
        let topics = listed(report.deleted.iter().map(ToString::to_string));
        format!("Deleted on {source}, and kept only on {target}: {topics}. `failback --restore --topics NAME` brings one back.")
    }));
    lines.extend((!report.only_on_target.is_empty()).then(|| {
        let topics = listed(&report.only_on_target);
        format!("Made on {target}, and not on {source}: {topics}. `failback --restore --topics NAME` brings one home.")
    }));
    lines.extend(report.active_on_source.iter().map(|(group, members)| {
        format!("STILL RUNNING: group {group} has members on {source} ({members}); what they read from now on is read again on {target}")
    }));
    lines.extend((report.rewritten_keys > 0).then(|| {
        let (verb, keys) =
            (if report.dry_run { "Would write" } else { "Wrote" }, counted(report.rewritten_keys, "key"));
        format!("{verb} {keys} on {source} again, so that compacted topics end alike on both clusters.")
    }));
    lines.extend(equal_offsets(&report.equal_offsets));
    let errors = report.acls.iter().flat_map(|acls| &acls.errors);
    lines.extend(errors.map(|error| format!("NOT GRANTED: {error}")));
    let unknown = report.acls.iter().flat_map(|acls| &acls.unknown);
    lines.extend(unknown.map(|error| format!("Cannot tell which ACLs are missing: {error}")));
    lines.extend(report.schemas.iter().flat_map(|it| super::schemas::of_move(it, to, report.dry_run)));
    let cleaned_up =
        report.cleaned_up.iter().flat_map(|it| [("Stand-ins", listed(&it.groups)), ("Topics", listed(&it.topics))]);
    lines.extend(cleaned_up.filter(|(_, names)| !names.is_empty()).map(|(kind, names)| format!("{kind}: {names}")));
    lines.extend(advice(report, to));
    // A dry run's findings say it.
    lines.extend(doubts(&report.applications).filter(|_| !report.dry_run || report.readiness.is_none()));
    lines.extend(report.groups.iter().filter_map(trouble));
    lines.extend(report.unlisted.iter().map(|why| format!("INCOMPLETE: {why}")));
    lines.extend(report.readiness.iter().flat_map(|readiness| judgement(readiness, report.dry_run)));
    lines.push(summary::of_move(report, to));
    let [restored, left] = if report.dry_run { ["Would restore", "Would leave"] } else { ["Restored", "Left"] };
    let hint = match (report.restored.is_empty(), report.marks_cleared.is_empty() || report.dry_run) {
        (false, _) => "",
        (true, true) => " (see --restore)",
        (true, false) => " (see --restore --topics)",
    };
    blocks([
        positions(rows, from, to),
        applications(&report.applications),
        report.readiness.iter().filter(|_| report.source_error.is_some()).map(ready::ages).collect(),
        gaps(&not_copied, &report.not_copied),
        unshared(&format!("{restored} {} to {source}", amount(&report.restored)), &report.restored),
        unshared(&format!("{left} {} only on {target}{hint}", amount(&report.left_on_target)), &report.left_on_target),
        report.acls.as_ref().map(|acls| rights(acls, target)).unwrap_or_default(),
        paragraph(lines),
    ])
}

fn equal_offsets(partitions: &[EqualOffsetsReport]) -> impl Iterator<Item = String> {
    let ends = partitions.iter().filter_map(|it| Some(format!("{} at {}", it.partition, it.ends_at?)));
    let (ends, all) = (Vec::from_iter(ends), partitions.len());
    let kept = (ends.len() < all)
        .then(|| format!("Offsets stay equal in {}.", counted((all - ends.len()) as u64, "partition")));
    kept.into_iter().chain((!ends.is_empty()).then(|| {
        format!("EQUAL OFFSETS END: {}. From there on, positions need `tain translate --offsets`.", listed(ends))
    }))
}

/// What the tables do not show. A dry run also says all that `tain ready` would.
fn judgement(readiness: &Readiness, dry_run: bool) -> Vec<String> {
    use FindingKind::{GroupsLeftOut, ShareGroup, UnmirroredTopic};
    if dry_run {
        return [readiness.loss()]
            .into_iter()
            .chain(ready::findings(readiness))
            .chain([readiness.headline.clone()])
            .collect();
    }
    let left_out =
        readiness.findings.iter().filter(|it| matches!(it.kind, UnmirroredTopic | ShareGroup | GroupsLeftOut));
    left_out.map(|finding| format!("NOT COVERED: {}", finding.sentence())).chain([readiness.loss()]).collect()
}

pub fn positions<'a>(rows: impl Iterator<Item = (&'a str, &'a PartitionMove)>, from: &str, to: &str) -> String {
    let rows = rows.map(|(group, row)| {
        [
            group.to_owned(),
            row.from.to_string(),
            row.offset.to_string(),
            or_dash(row.to.as_ref()),
            or_dash(row.old_offset),
            or_dash(row.new_offset),
            or_dash(row.new_offset.map(|_| if row.exact { "yes" } else { "no" })),
            row.note.clone().unwrap_or_default(),
        ]
    });
    let [from, to] = [from, to].map(|alias| paragraph([format!("ON {alias}")]));
    table(["GROUP", &from, "OFFSET", &to, "OLD", "NEW", "EXACT", "NOTE"], rows)
}

pub fn stale_commits(error: &str) -> String {
    format!("Used the commits last stored in the map, so later ones are read again: {error}")
}

fn gaps(title: &str, gaps: &[Gap]) -> String {
    let row = |Gap { partition, from, to }: &Gap| {
        [partition.to_string(), from.to_string(), (to - 1).to_string(), (to - from).to_string()]
    };
    titled(title, table(["PARTITION", "FIRST", "LAST", "OFFSETS"], gaps.iter().map(row)))
}

fn unshared(title: &str, parts: &[Unshared]) -> String {
    let row = |Unshared { gap: Gap { partition, from, to }, records, exact }: &Unshared| {
        let bound = if *exact { "" } else { "up to " };
        [partition.to_string(), from.to_string(), (to - 1).to_string(), format!("{bound}{records}")]
    };
    titled(title, table(["PARTITION", "FIRST", "LAST", "RECORDS"], parts.iter().map(row)))
}

fn titled(title: &str, table: String) -> String {
    if table.is_empty() { table } else { format!("{}:\n{table}", paragraph([title.to_owned()])) }
}

fn rights(RightsReport { kept, asked, granted, missing, .. }: &RightsReport, target: &str) -> String {
    let lacking = format!("ACLs that {target} lacks{}:", if *asked { "" } else { "; --acls grants them" });
    let lists = [(format!("Granted on {target}:"), granted), (lacking, missing)];
    let lists = lists.into_iter().filter(|(_, acls)| !acls.is_empty());
    let lines = lists.flat_map(|(title, acls)| [title].into_iter().chain(acls.iter().map(|acl| format!("  {acl}"))));
    let none = "The map holds no ACL to grant: the source has none, or sync.topic.acls.enabled is false.";
    paragraph(lines.chain((*asked && *kept == 0).then(|| none.to_owned())))
}

fn mark(scope: &Scope) -> String {
    match scope {
        Scope::Flow => "the whole flow".to_owned(),
        Scope::Topic(topic) => format!("topic {topic}"),
        Scope::Group(group) => format!("group {group}"),
    }
}

fn trouble(report: &GroupReport) -> Option<String> {
    let state = match report.state {
        GroupState::Moved | GroupState::AlreadyMoved => return None,
        GroupState::PartlyMoved => "ONLY PARTLY MOVED",
        GroupState::NotMoved => "NOT MOVED",
    };
    Some(format!("{state}: group {}: {}", report.group, report.note.as_deref().unwrap_or_default()))
}
