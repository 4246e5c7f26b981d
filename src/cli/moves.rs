//! What `failover` and `failback` share: their options, and their report as text.

use std::time::Duration;

use tain_mirror::operations::admin::{CommandError, FlowAdmin};
use tain_mirror::operations::moves::{
    Gap, GroupReport, GroupState, MoveReport, MoveRequest, PartitionMove, RightsReport, Unshared,
};
use tain_mirror::state::map::{Direction, Scope};

use super::Exit;
use super::duration::duration;
use super::flow::{Aliases, FlowArguments};
use super::output::{blocks, counted, or_dash, paragraph, table};

const NAMES_SHOWN: usize = 12;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("waiting").multiple(true)))]
pub struct MoveArguments {
    #[command(flatten)]
    pub flow: FlowArguments,
    /// Move only these groups, each with all its topics (names or patterns, with commas between)
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    groups: Vec<String>,
    /// Take only these topics, by their names on the source, and the groups that read them
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topics: Vec<String>,
    /// First wait until the groups have left and the topics have stopped growing
    #[arg(long, group = "waiting")]
    drain: bool,
    /// Give up a drain after this long, with nothing changed, and a restore that gets nowhere for this long
    #[arg(long, default_value = "5m", value_parser = duration, requires = "waiting")]
    pub timeout: Duration,
    /// Pass over records that were written only on the cluster that a group goes to
    #[arg(long)]
    ignore_local: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl MoveArguments {
    pub(super) async fn run(
        &self,
        command: impl AsyncFnOnce(&FlowAdmin, &MoveRequest) -> Result<MoveReport, CommandError>,
    ) -> Result<(), Exit> {
        let Self { flow, groups, topics, drain, timeout, ignore_local, dry_run } = self;
        let request = MoveRequest {
            groups: groups.clone(),
            topics: topics.clone(),
            drain: drain.then_some(*timeout),
            ignore_local: *ignore_local,
            dry_run: *dry_run,
        };
        let report = flow.run(async |mirror| command(&mirror, &request).await, render).await?;
        if report.is_complete() { Ok(()) } else { Err(Exit::Finding) }
    }
}

/// The verdict comes last, where a long table cannot scroll it away.
fn render(report: &MoveReport, Aliases { source, target }: &Aliases) -> String {
    let (from, to, not_copied) = match report.direction {
        Direction::Failover => (source, target, format!("Known not to have arrived on {target}")),
        Direction::Failback if report.skips_stranded => {
            (target, source, format!("Stranded on {source}, and left there"))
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
    lines.extend((report.rewritten_keys > 0).then(|| {
        let (verb, keys) =
            (if report.dry_run { "Would write" } else { "Wrote" }, counted(report.rewritten_keys, "key"));
        format!("{verb} {keys} on {source} again, so that compacted topics end alike on both clusters.")
    }));
    let errors = report.acls.iter().flat_map(|acls| &acls.errors);
    lines.extend(errors.map(|error| format!("NOT GRANTED: {error}")));
    lines.extend(report.groups.iter().filter_map(trouble));
    lines.extend(report.unlisted.iter().map(|why| format!("INCOMPLETE: {why}")));
    lines.push(verdict(report, to));
    let [restored, left] = if report.dry_run { ["Would restore", "Would leave"] } else { ["Restored", "Left"] };
    let hint = match (report.restored.is_empty(), report.marks_cleared.is_empty() || report.dry_run) {
        (false, _) => "",
        (true, true) => " (see --restore)",
        (true, false) => " (see --restore --topics)",
    };
    blocks([
        positions(rows, from, to),
        gaps(&not_copied, &report.not_copied),
        unshared(&format!("{restored} {} to {source}", amount(&report.restored)), &report.restored),
        unshared(&format!("{left} {} only on {target}{hint}", amount(&report.left_on_target)), &report.left_on_target),
        report.acls.as_ref().map(|acls| rights(acls, target)).unwrap_or_default(),
        paragraph(lines),
    ])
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

fn amount(parts: &[Unshared]) -> String {
    let records = counted(parts.iter().map(|part| part.records).sum(), "record");
    if parts.iter().all(|part| part.exact) { records } else { format!("up to {records}") }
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

fn listed(mut names: impl Iterator<Item = String>) -> String {
    let shown = names.by_ref().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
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

fn verdict(report: &MoveReport, to: &str) -> String {
    let to = if to.is_empty() { "the cluster with the empty alias" } else { to };
    if report.copy_only {
        let verb = if report.dry_run { "Dry run: would copy" } else { "Copied" };
        return format!("{verb} {} to {to}, with no group moved and no mark cleared.", amount(&report.restored));
    }
    let with = |state| report.groups.iter().filter(move |group| group.state == state);
    let groups = |count: usize| counted(count as u64, "group");
    let inexact = with(GroupState::Moved).filter(|group| group.partitions.iter().any(|row| !row.exact)).count();
    let verb = match (report.dry_run, &report.drill) {
        (true, _) => "Dry run: would move",
        (false, Some(_)) => "Drill, with nothing marked or stopped: moved",
        (false, None) => "Moved",
    };
    let mut verdict = format!("{verb} {} to {to}", groups(with(GroupState::Moved).count()));
    if inexact > 0 {
        verdict += &format!(", {inexact} not exactly");
    }
    if with(GroupState::AlreadyMoved).next().is_some() {
        verdict += &format!(". Moved before: {}", listed(with(GroupState::AlreadyMoved).map(|it| it.group.clone())));
    }
    if let left @ 1.. = report.groups.iter().filter(|group| !group.has_moved()).count() {
        verdict += &format!(". {} left to move: mend the cause and run this again", groups(left));
    }
    verdict + "."
}
