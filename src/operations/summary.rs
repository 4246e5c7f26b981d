//! How an order ended, in one line: the last of a command's output, and what `tain status` keeps.

use tain_mirror::flow::{counted, up_to};
use tain_mirror::operations::equal_offsets::Equality;
use tain_mirror::operations::moves::{CleanedUp, GroupState, MoveReport, Unshared};
use tain_mirror::operations::pause::PauseReport;
use tain_mirror::operations::seek::{SeekOrder, SeekState};
use tain_mirror::operations::verify::{Tally, VerifiedPartition, VerifyReport};

const NAMES_SHOWN: usize = 12;

pub fn listed(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    up_to(NAMES_SHOWN, names)
}

pub fn amount(parts: &[Unshared]) -> String {
    let records = counted(parts.iter().map(|part| part.records).sum(), "record");
    if parts.iter().all(|part| part.exact) { records } else { format!("up to {records}") }
}

/// `to` is the cluster that the groups go to.
pub fn of_move(report: &MoveReport, to: &str) -> String {
    let to = if to.is_empty() { "the cluster with the empty alias" } else { to };
    if let Some(CleanedUp { groups, topics }) = &report.cleaned_up {
        let verb = if report.dry_run { "Dry run: would delete" } else { "Deleted" };
        let [groups, topics] =
            [(groups.len(), "stand-in"), (topics.len(), "topic")].map(|(count, noun)| counted(count as u64, noun));
        return format!("{verb} {groups} and {topics} on {to}.");
    }
    if report.copy_only {
        let verb = if report.dry_run { "Dry run: would copy" } else { "Copied" };
        let stranded = if report.copied_stranded { " and the stranded ones from there" } else { "" };
        return format!(
            "{verb} {} to {to}{stranded}, with no group moved and no mark cleared.",
            amount(&report.restored)
        );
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
    if report.schemas.as_ref().is_some_and(|it| it.error.is_some()) {
        verdict += ". Its schema registry is NOT WRITABLE yet";
    }
    let in_doubt = listed(report.applications.iter().filter(|it| it.doubt.is_some()).map(|it| &it.group));
    if !in_doubt.is_empty() {
        verdict += &format!(". Tain cannot vouch for the state of {in_doubt}");
    }
    verdict + "."
}

pub fn of_verify(report: &VerifyReport) -> String {
    let partitions: Vec<&VerifiedPartition> = report.partitions.iter().chain(&report.opposite).collect();
    let total = |count: fn(&Tally) -> u64| partitions.iter().map(|report| count(&report.tally)).sum::<u64>();
    let all = counted(partitions.len() as u64, "partition");
    let found = match partitions.iter().filter(|report| !report.is_clean()).count() {
        0 if total(Tally::compared) == 0 => format!("NOTHING COMPARED in {all}"),
        0 => format!("No difference in {all}"),
        unclean => format!("NOT CLEAN: {unclean} of {all}"),
    };
    let (matched, unchecked) = (total(|tally| tally.matched), total(|tally| tally.unchecked));
    let unchecked = if unchecked > 0 { format!(", and {unchecked} could not be lined up") } else { String::new() };
    let schemas =
        report.schemas.as_ref().map(|it| match (it.differences.len() as u64, counted(it.subjects as u64, "subject")) {
            _ if it.error.is_some() => " SCHEMAS NOT COMPARED.".to_owned(),
            (0, all) => format!(" No difference in {all}."),
            (count, all) => format!(" NOT CLEAN: {} in {all}.", counted(count, "difference")),
        });
    let offsets = of_equal_offsets(&report.partitions).unwrap_or_default();
    format!("{found}; {} matched{unchecked}.{offsets}{}", counted(matched, "record"), schemas.unwrap_or_default())
}

fn of_equal_offsets(partitions: &[VerifiedPartition]) -> Option<String> {
    let states = Vec::from_iter(partitions.iter().filter_map(|it| Some(it.offsets?.state)));
    let (count, all) =
        (|state| states.iter().filter(|it| **it == state).count(), counted(states.len() as u64, "partition"));
    let offsets = match (states.iter().max()?, count(Equality::Equal), count(Equality::EndedAtFailback)) {
        (Equality::Equal, ..) => all,
        (_, equal, 0) => format!("{equal} of {all}"),
        (_, equal, ended) => format!("{equal} of {all}, and in {ended} up to a failback"),
    };
    let filler = match partitions.iter().map(|it| it.tally.filler).sum() {
        0 => "no filler was found".to_owned(),
        filler => format!("consumers still see {}", counted(filler, "filler record")),
    };
    Some(format!(" Offsets are equal in {offsets}; {filler}."))
}

pub fn of_seek(topic: &str, orders: &[SeekOrder]) -> String {
    let obeyed = orders.iter().filter(|order| order.state == SeekState::Obeyed).count();
    format!("{obeyed} of {} of {topic} obeyed.", counted(orders.len() as u64, "partition"))
}

pub fn of_pause(PauseReport { changed, paused }: &PauseReport, verb: &str) -> String {
    let names = |topics: &[_]| if topics.is_empty() { "no topic".to_owned() } else { listed(topics) };
    format!("{verb} {}. Paused now: {}.", names(changed), names(paused))
}
