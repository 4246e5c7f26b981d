//! `tain seek`: makes a mirror go on from another place in the source.

use std::cmp::Ordering;

use tain_mirror::operations::seek::{SeekOrder, SeekState};
use tain_rest_api::types::{self, OrderRequest, Text};

use super::Exit;
use super::flow::{FlowArguments, time};
use super::output::{counted, or_dash, table};
use crate::operations::{SeekReport, values};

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
    to: Text,
    /// How long to wait for the mirror to obey; with 0, only record the order
    #[arg(long, default_value = "60s", value_parser = time)]
    timeout: Text,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(Arguments { flow, topic, partition, to, timeout, dry_run }: Arguments) -> Result<(), Exit> {
    let order = types::SeekOrder { topic, partition, to, timeout: Some(timeout), dry_run, ..Default::default() };
    let header = ["PARTITION", "COPIED UP TO", "GOES ON AT", "EFFECT", "STATE"];
    flow.order(OrderRequest::Seek(order), |report: &SeekReport, _| table(header, report.partitions.iter().map(row)))
        .await
}

fn place(text: &str) -> Result<Text, String> {
    values::place(text).map(|_| Text(text.to_owned()))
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
