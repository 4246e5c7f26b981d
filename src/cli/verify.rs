//! `tain verify`: compares the source's records with their copies.

use tain_mirror::operations::equal_offsets::Equality;
use tain_mirror::operations::verify::{Difference, Tally, VerifiedOffsets, VerifiedPartition, VerifyReport};
use tain_rest_api::types::{OrderRequest, Text, VerifyOrder};

use super::Exit;
use super::flow::{Aliases, FlowArguments, time};
use super::output::{blocks, counted, or_dash, paragraph, table};
use super::ready::orphans;
use crate::operations::summary;

const EXAMPLES: &str = "\
Example:
    tain verify mm2.properties --flow 'A->B' --topics 'orders.*'

Reads both clusters and changes nothing. Exits 1 if a partition differs or was not compared in full, or if no record was.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    flow: FlowArguments,
    /// Only these topics, by their names on the source (names or patterns, with commas between)
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topics: Vec<String>,
    /// How long a running mirror gets to copy what the source holds now
    #[arg(long, default_value = "30s", value_parser = time)]
    timeout: Text,
}

pub(super) async fn run(Arguments { flow, topics, timeout }: Arguments) -> Result<(), Exit> {
    flow.order(OrderRequest::Verify(VerifyOrder { topics, timeout: Some(timeout), ..Default::default() }), render).await
}

fn render(
    report @ VerifyReport { partitions, opposite, of_other_connectors, .. }: &VerifyReport,
    Aliases { source, target }: &Aliases,
) -> String {
    let place = format!(" on {target}");
    let findings = findings(partitions, "").chain(findings(opposite, &place));
    let back = (!opposite.is_empty()).then(|| {
        format!("{}\n{}", paragraph([format!("The other way, from {target} to {source}:")]), tallies(opposite))
    });
    let others = (!of_other_connectors.is_empty()).then(|| {
        format!("Other connectors copy {}; verify those with their own files.", of_other_connectors.join(", "))
    });
    blocks([
        tallies(partitions),
        equal_offsets(partitions),
        back.unwrap_or_default(),
        paragraph(
            findings
                .chain(others)
                .chain(report.schemas.iter().flat_map(super::schemas::of_verify))
                .chain(orphans(&report.orphans, [source, target]))
                .chain([summary::of_verify(report)]),
        ),
    ])
}

fn tallies(partitions: &[VerifiedPartition]) -> String {
    let row = |VerifiedPartition { source, target_topic, tally, .. }: &VerifiedPartition| {
        let Tally {
            matched, differences, filtered, echoes, local, removed_on_target, only_on_target, unchecked, ..
        } = tally;
        let counts = [matched, differences, filtered, echoes, local, removed_on_target, only_on_target, unchecked];
        let [same, differ, filtered, echoes, local, removed, only, unchecked] = counts.map(u64::to_string);
        [
            source.to_string(),
            or_dash(target_topic.as_ref()),
            same,
            differ,
            filtered,
            echoes,
            local,
            removed,
            only,
            unchecked,
        ]
    };
    let header = [
        "PARTITION",
        "COPY",
        "SAME",
        "DIFFER",
        "FILTERED",
        "ECHOES",
        "LOCAL",
        "GONE FROM TARGET",
        "ONLY ON TARGET",
        "UNCHECKED",
    ];
    table(header, partitions.iter().map(row))
}

/// Of the partitions that are to keep their offsets, or that still show filler.
fn equal_offsets(partitions: &[VerifiedPartition]) -> String {
    let said = |VerifiedOffsets { state, until }| match (state, or_dash(until)) {
        (Equality::Equal, _) => "equal".to_owned(),
        (Equality::EndedAtFailback, until) => format!("equal below {until}, where a failback left off"),
        (Equality::Padding, until) => format!("still being padded, at {until}"),
        (Equality::Unknown, _) => "not seen to be equal".to_owned(),
        (Equality::Unequal, until) => format!("NOT EQUAL from the copy's offset {until} on"),
    };
    let shown = partitions.iter().filter(|it| it.offsets.is_some() || it.tally.filler > 0);
    let rows = shown.map(|it| [it.source.to_string(), it.tally.filler.to_string(), or_dash(it.offsets.map(said))]);
    table(["PARTITION", "FILLER", "OFFSETS"], rows)
}

fn findings(partitions: &[VerifiedPartition], place: &str) -> impl Iterator<Item = String> {
    partitions.iter().flat_map(move |report| {
        let failure = report.error.iter().map(|error| format!("could not be compared: {error}"));
        let tally = &report.tally;
        let unchecked =
            (tally.unchecked > 0).then(|| format!("{} could not be lined up", counted(tally.unchecked, "record")));
        let removed = tally.is_all_removed().then(|| "the target has kept none of its copies".to_owned());
        let findings = [tally.first_difference.map(describe), unchecked, removed].into_iter().flatten().chain(failure);
        findings.map(move |finding| format!("{}{place}: {finding}", report.source))
    })
}

fn describe(difference: Difference) -> String {
    match difference {
        Difference::Changed { source_offset, target_offset, field } => {
            format!("offset {source_offset} and its copy at {target_offset} differ in their {field}")
        }
        Difference::Missing { source_offset, target_offset: Some(target_offset) } => {
            format!("offset {source_offset} was copied to {target_offset}, and the target has no record there")
        }
        Difference::Missing { source_offset, target_offset: None } => {
            format!("offset {source_offset} has no copy on the target")
        }
        Difference::LastValue { source_offset, target_offset } => {
            let [on_source, on_target] = [source_offset, target_offset]
                .map(|offset| offset.map_or("none".into(), |it| format!("that of offset {it}")));
            format!("a key ends with different values: {on_source} on the source, and {on_target} on the target")
        }
        Difference::Behind { source_offset } => format!("the copy has not reached offset {source_offset}"),
        Difference::Extra { source_offset, target_offset } => {
            format!("offset {source_offset} was copied to {target_offset}, and the source has no record there")
        }
    }
}
