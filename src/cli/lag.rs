//! `tain lag`: how far behind a running cluster's copies are, by topic.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::future::join_all;
use serde::Serialize;
use tain_connector::Padding;
use tain_kafka::epoch_millis;
use tain_rest_api::types::{ConnectorLag, LagReport, PartitionLag, Problem};
use tain_rest_api::{Client, ClientError};

use super::output::{age, blocks, counted, or_dash, paragraph, table};
use super::watch::{Watchable, if_served};

/// More than this many would push the table off the screen.
const PROBLEMS_SHOWN: usize = 10;

/// This is also the shape of `--json`.
#[derive(Default, Serialize)]
pub(super) struct Lag {
    /// False when a partition is blocked or down, a cluster could not be read, or there is no source connector.
    /// Lag and marks are no fault.
    ok: bool,
    /// What could not be read, other than for one connector.
    errors: Vec<String>,
    connectors: Vec<ConnectorLag>,
    /// By the worker's clock, which the figures' times are of.
    at: i64,
}

impl Watchable for Lag {
    async fn take(client: &Client) -> Result<Self, ClientError> {
        let mut flows = if_served(client.flows().await)?.unwrap_or_default();
        if flows.is_empty() || flows.iter().any(|flow| client.is_at(flow)) {
            return Ok(Self::of([Ok(client.lag().await?)]));
        }
        flows.retain(|flow| flow.enabled);
        let reports = flows.iter().map(async |flow| {
            client.flow(flow).lag().await.map_err(|error| format!("{}->{}: {error}", flow.source, flow.target))
        });
        Ok(Self::of(join_all(reports).await))
    }

    fn is_ok(&self) -> bool {
        self.ok
    }

    fn render(&self) -> String {
        let connectors = self.connectors.iter().map(|connector| render_connector(connector, self.at));
        let text = blocks(connectors.chain([paragraph(self.errors.clone())]));
        if text.is_empty() { "No source connector.".to_owned() } else { text }
    }
}

impl Lag {
    fn of(reports: impl IntoIterator<Item = Result<LagReport, String>>) -> Self {
        let mut lag = Self::default();
        for report in reports {
            match report {
                Ok(LagReport { source_error, target_error, connectors, .. }) if connectors.is_empty() => {
                    lag.errors.extend(source_error.into_iter().chain(target_error));
                }
                Ok(report) => {
                    lag.at = lag.at.max(report.at);
                    lag.connectors.extend(report.connectors);
                }
                Err(error) => lag.errors.push(error),
            }
        }
        let is_fine = |connector: &ConnectorLag| {
            let mut wanted =
                connector.partitions.iter().filter(|it| !it.problem.as_ref().is_some_and(Problem::is_deliberate));
            let is_stuck = wanted.any(|it| matches!(it.state.as_str(), "blocked" | "down"));
            !is_stuck && connector.source_error.is_none() && connector.target_error.is_none()
        };
        let at = if lag.connectors.is_empty() { epoch_millis() } else { lag.at };
        Self {
            ok: lag.errors.is_empty() && !lag.connectors.is_empty() && lag.connectors.iter().all(is_fine),
            at,
            ..lag
        }
    }
}

fn render_connector(connector: &ConnectorLag, now: i64) -> String {
    let ConnectorLag { name, clusters, partitions, .. } = connector;
    let Sum { records, seconds, .. } = Sum::of(partitions);
    let head = format!("{name} ({}->{}): {records} records and {seconds} behind", clusters.source, clusters.target);

    let mut topics: Vec<_> = partitions.chunk_by(|a, b| a.topic == b.topic).map(|run| (run, Sum::of(run))).collect();
    topics.sort_by_key(|(run, sum)| Reverse((run.iter().any(|it| it.problem.is_some()), sum.known)));
    let rows = topics
        .into_iter()
        .map(|(run, sum)| [run[0].topic.clone(), run.len().to_string(), sum.records, sum.seconds, states(run)]);

    let oldest = partitions.iter().flat_map(|it| [it.end_at, it.position_at]).flatten().min();
    let staleness = oldest.map(|at| format!(" Figures are up to {} old.", age((now - at).max(0) as u64 / 1000)));
    let errors = [&connector.source_error, &connector.target_error].into_iter().flatten();
    let errors = errors.map(|error| format!("{error}.{}", staleness.as_deref().unwrap_or_default()));
    blocks([
        paragraph([head]),
        table(["TOPIC", "PARTITIONS", "LAG", "AGE", "STATE"], rows),
        paragraph(errors.chain(problems(partitions))),
    ])
}

/// Where some partition's figure is not known, the others' give a lower bound, marked `>=`.
struct Sum {
    known: i64,
    records: String,
    seconds: String,
}

impl Sum {
    fn of(partitions: &[PartitionLag]) -> Self {
        let bound = |is_whole: bool, text: Option<String>| match text {
            Some(text) if !is_whole => format!(">={text}"),
            text => or_dash(text),
        };
        let records = partitions.iter().filter_map(|it| it.lag).reduce(i64::saturating_add);
        let seconds = partitions.iter().filter_map(|it| it.lag_seconds).reduce(f64::max);
        let seconds =
            seconds.map(|seconds| if seconds < 10.0 { format!("{seconds:.1} s") } else { age(seconds as u64) });
        Self {
            known: records.unwrap_or(0),
            records: bound(partitions.iter().all(|it| it.lag.is_some()), records.map(|it| it.to_string())),
            seconds: bound(partitions.iter().all(|it| it.lag_seconds.is_some()), seconds),
        }
    }
}

fn states(partitions: &[PartitionLag]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    partitions.iter().for_each(|partition| *counts.entry(&partition.state).or_default() += 1);
    let padding = partitions.iter().filter(|it| it.state == "padding").filter_map(|it| it.padding);
    let padding = padding.fold(Padding { at: 0, to: 0 }, |sum, it| Padding {
        at: sum.at.saturating_add(it.at),
        to: sum.to.saturating_add(it.to),
    });
    let state = |(state, count): (&str, usize)| {
        let state = if state == "padding" { &format!("padding ({}%)", padding.percent()) } else { state };
        if count == partitions.len() { state.to_owned() } else { format!("{count} {state}") }
    };
    let limited = partitions.iter().filter(|partition| partition.rate_limited).count();
    counts.extend(Some(("held back by tain.rate.limit.bytes", limited)).filter(|_| limited > 0));
    counts.into_iter().map(state).collect::<Vec<_>>().join(", ")
}

/// Each once, however many partitions it holds up.
fn problems(partitions: &[PartitionLag]) -> Vec<String> {
    let problems: BTreeMap<_, _> = partitions.iter().flat_map(|it| &it.problem).map(|it| (&it.subject, it)).collect();
    let line = |problem: &&Problem| match &problem.remedy {
        Some(remedy) => format!("{}: {}; {remedy}", problem.subject, problem.cause),
        None => format!("{}: {}", problem.subject, problem.cause),
    };
    let mut lines: Vec<_> = problems.values().take(PROBLEMS_SHOWN).map(line).collect();
    let more = (problems.len() - lines.len()) as u64;
    lines.extend((more > 0).then(|| format!("`tain status` shows {}.", counted(more, "more problem"))));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_that_is_not_known_never_reads_as_zero() {
        let partition = |lag, lag_seconds| PartitionLag { lag, lag_seconds, ..PartitionLag::default() };
        let sum = |partitions: &[PartitionLag]| {
            let Sum { records, seconds, .. } = Sum::of(partitions);
            format!("{records} {seconds}")
        };
        assert_eq!(sum(&[partition(Some(2), Some(0.25)), partition(Some(3), Some(180.0))]), "5 3 min");
        assert_eq!(sum(&[partition(Some(0), Some(0.0)), partition(None, None)]), ">=0 >=0.0 s");
        assert_eq!(sum(&[partition(None, None)]), "- -");
    }
}
