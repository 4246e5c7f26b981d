//! Stateful applications in the text of a report.

use tain_kafka::epoch_millis;
use tain_mirror::operations::moves::{ApplicationReport, MoveReport};
use tain_mirror::state::map::{Direction, Guarantee};

use super::output::{ago, counted, table};
use crate::operations::summary::listed;

pub fn applications(all: &[ApplicationReport]) -> String {
    let now = epoch_millis().unsigned_abs();
    let row = |it: &ApplicationReport| {
        let state = match (it.guarantee, &it.doubt) {
            (None, _) | (_, Some(_)) => "in doubt",
            (Some(Guarantee::ExactlyOnce), None) => "counts each input once",
            (Some(Guarantee::AtLeastOnce), None) => "loses no update",
        };
        let topics = [(&it.internal_topics, "internal topic"), (&it.outputs, "output")];
        let topics = topics.iter().filter(|(it, _)| !it.is_empty()).map(|(it, noun)| counted(it.len() as u64, noun));
        [it.group.clone(), listed(topics), it.point_at.map_or("-".to_owned(), |at| ago(at, now)), state.to_owned()]
    };
    table(["APPLICATION", "MOVES WITH", "RECOVERY POINT", "STATE"], all.iter().map(row))
}

pub fn doubts(all: &[ApplicationReport]) -> impl Iterator<Item = String> {
    let doubts = all.iter().filter_map(|it| Some((&it.group, it.doubt.as_ref()?)));
    doubts.flat_map(|(group, it)| {
        [format!("STATE IN DOUBT: group {group}: {}", it.cause), format!("  Remedy: {}", it.remedy)]
    })
}

/// What to know before the applications are started on the cluster `to`.
pub fn advice(report: &MoveReport, to: &str) -> Vec<String> {
    let has_moved =
        |it: &&ApplicationReport| report.groups.iter().any(|group| group.group == it.group && group.has_moved());
    let moved = || report.applications.iter().filter(has_moved).filter(|_| !report.dry_run);
    let (with_stores, all) = (
        listed(moved().filter(|it| !it.internal_topics.is_empty()).map(|it| &it.group)),
        listed(moved().map(|it| &it.group)),
    );
    let outputs = match &report.drill {
        Some(_) => format!("Give {all} output topics of its own, or it writes into the copies."),
        None => format!("What {all} had put out past its recovery point is put out again."),
    };
    let lines = [
        (
            !with_stores.is_empty(),
            format!(
                "Before {with_stores} starts on {to}, delete its local state (state.dir), whose offsets are not {to}'s."
            ),
        ),
        (!all.is_empty() && report.direction == Direction::Failover, outputs),
    ];
    lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
}
