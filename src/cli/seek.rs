//! `tain seek`: makes a mirror go on from another place in the source.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tain_mirror::operations::seek::{SeekOrder, SeekPlace, SeekRequest, SeekState, seek};

use super::Exit;
use super::duration::duration;
use super::flow::FlowArguments;
use super::output::{counted, or_dash, table};

const EXAMPLES: &str = "\
Examples:
  Pass over the record at offset 4711, which the target refuses:
    tain seek mm2.properties --flow 'A->B' --topic orders --partition 3 --to 4712
  Before the mirror first runs, make it start from a time:
    tain seek mm2.properties --flow 'A->B' --topic orders --to 2026-03-01T00:00:00Z --timeout 0

Records that are passed over never reach the target, and those that are copied again are there twice.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    flow: FlowArguments,
    /// The topic, by its name on the source
    #[arg(long)]
    topic: String,
    /// Only this partition
    #[arg(long)]
    partition: Option<i32>,
    /// The next record to copy: an offset, a time with its zone, group:NAME, earliest or latest
    #[arg(long, value_name = "PLACE", value_parser = place)]
    to: SeekPlace,
    /// How long to wait for the mirror to obey; with 0, only record the order
    #[arg(long, default_value = "60s", value_parser = duration)]
    timeout: Duration,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    partitions: Vec<SeekOrder>,
}

pub(super) async fn run(Arguments { flow, topic, partition, to, timeout, dry_run }: Arguments) -> Result<(), Exit> {
    let request = SeekRequest { topic, partition, to, dry_run, timeout };
    let header = ["PARTITION", "COPIED UP TO", "GOES ON AT", "EFFECT", "STATE"];
    let command = async |mirror: Arc<_>| Ok(Report { partitions: seek(&mirror, &request).await? });
    let report = flow.run(command, |report, _| table(header, report.partitions.iter().map(row))).await?;
    let is_done = |order: &SeekOrder| match order.state {
        SeekState::Planned | SeekState::Obeyed => true,
        SeekState::Recorded | SeekState::FailedOver => timeout.is_zero(),
        SeekState::Replaced => false,
    };
    if report.partitions.iter().all(is_done) { Ok(()) } else { Err(Exit::Finding) }
}

fn row(order: &SeekOrder) -> [String; 5] {
    let effect =
        order.copied_to.map(|end| match (order.offset.cmp(&end), counted(order.offset.abs_diff(end), "offset")) {
            (Ordering::Greater, offsets) => format!("passes over {offsets}"),
            (Ordering::Less, offsets) => format!("copies {offsets} again"),
            (Ordering::Equal, _) => "none".to_owned(),
        });
    let state = match order.state {
        SeekState::Planned => "dry run",
        SeekState::Recorded => "recorded; it is obeyed when a task next runs",
        SeekState::FailedOver => "recorded; it is obeyed after the failback",
        SeekState::Obeyed => "obeyed",
        SeekState::Replaced => "replaced by a later `tain seek` or `tain failback --stranded skip`",
    };
    [order.partition.to_string(), or_dash(order.copied_to), order.offset.to_string(), or_dash(effect), state.to_owned()]
}

fn place(text: &str) -> Result<SeekPlace, String> {
    match (text, text.strip_prefix("group:"), text.parse(), text.parse::<Timestamp>()) {
        ("earliest", ..) => Ok(SeekPlace::Earliest),
        ("latest", ..) => Ok(SeekPlace::Latest),
        (_, Some(group), ..) if !group.is_empty() => Ok(SeekPlace::Group(group.to_owned())),
        (_, _, Ok(offset @ 0..), _) => Ok(SeekPlace::Offset(offset)),
        (.., Ok(time)) => Ok(SeekPlace::Time(time.as_millisecond())),
        _ => Err("expected an offset, a time such as 2026-03-01T00:00:00Z, group:NAME, earliest or latest".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_never_guessed_at() {
        assert_eq!(place("17"), Ok(SeekPlace::Offset(17)));
        assert_eq!(place("group:a:b"), Ok(SeekPlace::Group("a:b".to_owned())));
        assert_eq!(place("1970-01-01T01:00:02+01:00"), Ok(SeekPlace::Time(2000)));
        for unclear in ["", "-1", "group:", "2026-03-01T00:00:00", "99999999999999999999"] {
            assert!(place(unclear).is_err(), "{unclear}");
        }
    }
}
