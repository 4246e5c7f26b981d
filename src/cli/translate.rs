//! `tain translate`: one group's offsets on both clusters, or those of a file.

use std::path::PathBuf;

use tain_kafka::epoch_millis;
use tain_mirror::operations::moves::Translated;
use tain_rest_api::types::OffsetsQuery;

use super::Exit;
use super::applications::{applications, doubts};
use super::flow::FlowArguments;
use super::moves::{positions, stale_commits};
use super::output::{age, blocks, paragraph};

const EXAMPLES: &str = "\
Examples:
    tain translate mm2.properties --flow 'A->B' --group billing
    tain translate mm2.properties --flow 'A->B' --offsets on-a.json --output on-b.json

Changes nothing, and works with the source dead. Exits 1 if a partition has no translation, or the group's state is in doubt.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    flow: FlowArguments,
    /// The consumer group
    #[arg(long, required_unless_present = "offsets", conflicts_with_all = ["offsets", "from", "output"])]
    group: Option<String>,
    /// Positions that belong to no group: Spark's offsets JSON, or the CSV of kafka-consumer-groups.sh
    #[arg(long, value_name = "FILE")]
    offsets: Option<PathBuf>,
    /// The cluster whose offsets the file holds [default: the source]
    #[arg(long, value_name = "ALIAS")]
    from: Option<String>,
    /// Write the translated offsets here, in the same form, if each has a translation
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Pass over records that were written only on the cluster that a group goes to
    #[arg(long)]
    ignore_local: bool,
}

pub(super) async fn run(Arguments { flow, group, offsets, from, output, ignore_local }: Arguments) -> Result<(), Exit> {
    if let Some(file) = offsets {
        let query = OffsetsQuery { from, ignore_local, ..OffsetsQuery::default() };
        return super::offsets::run(&flow, &file, output.as_deref(), query).await;
    }
    let printed = flow.translation(&group.unwrap_or_default(), ignore_local).await?;
    flow.print(&printed, render)?;
    let Translated { partitions, application, .. } = &printed.report;
    let is_vouched_for = application.iter().all(|application| application.doubt.is_none());
    if is_vouched_for && partitions.iter().all(|row| row.new_offset.is_some()) { Ok(()) } else { Err(Exit::Finding) }
}

fn render(report: &Translated) -> String {
    let rows = report.partitions.iter().map(|row| (report.group.as_str(), row));
    let changed =
        |at: i64| format!("They last changed {} ago.", age(epoch_millis().saturating_sub(at).max(0) as u64 / 1000));
    let lines = report.source_error.as_deref().map(stale_commits).into_iter().chain(report.stored_at.map(changed));
    let (positions, application) = (positions(rows, &report.source, &report.target), report.application.as_slice());
    blocks([positions, applications(application), paragraph(lines.chain(doubts(application)))])
}
