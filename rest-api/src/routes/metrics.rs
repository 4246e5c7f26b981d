//! The page that Prometheus scrapes.

use std::collections::BTreeMap;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use tain_connector::metrics::{Labels, Metric, Scrape};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Monitored;
use crate::types::{Clusters, ConnectorLag, Side};
use crate::{ApiError, ApiResult};

const POSITION: Metric = Metric::gauge("mirrormaker_currentoffset", "The next source offset to copy.");
const END: Metric = Metric::gauge("mirrormaker_source_topics_logendoffset", "The source's high watermark.");
const LAG_RECORDS: Metric = Metric::gauge("tain_lag_records", "Source offsets that are still to be copied.");
const LAG_SECONDS: Metric = Metric::gauge("tain_lag_seconds", "Age of the oldest record that is not copied.");
const MEASURED_AT: Metric =
    Metric::gauge("tain_lag_measured_timestamp_seconds", "When the oldest of the connector's lag figures was taken.");
const READER_UP: Metric = Metric::gauge("tain_lag_reader_up", "1 if the last measurement could read that cluster.");
const PARTITIONS: Metric = Metric::gauge("tain_partitions", "The connector's partitions in each state.");
const BLOCKED: Metric = Metric::gauge("tain_blocked_partitions", "Partitions that are blocked, by reason.");
const RATE_LIMITED: Metric =
    Metric::gauge("tain_rate_limited_partitions", "Partitions that tain.rate.limit.bytes keeps behind.");
const PADDING: Metric =
    Metric::gauge("tain_padding_remaining_offsets", "Offsets of the copy that are still to be padded.");
const BUILD: Metric = Metric::gauge("tain_build_info", "Always 1, with Tain's version.");

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(metrics))
}

pub fn actuator_routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(actuator_prometheus))
}

/// The whole cluster's lag, and the metrics of what runs in this process.
#[utoipa::path(get, path = "/metrics", tag = "monitoring", responses((status = 200, body = String)))]
async fn metrics(Monitored { scraped, .. }: Monitored) -> ApiResult<Response> {
    let reports = join_all(scraped.iter().map(|monitored| monitored.lag())).await;
    // With thousands of partitions this is megabytes, and the I/O threads have batches to move.
    let page = tokio::task::spawn_blocking(move || {
        let mut scrape = Scrape::default();
        scrape.add(&BUILD, &Labels::default().with("version", env!("CARGO_PKG_VERSION")), 1_u8);
        for (monitored, report) in scraped.iter().zip(reports) {
            monitored.measure(&mut scrape);
            // A worker that has not started has no report, and says so among its own metrics.
            report.iter().flat_map(|report| &report.connectors).for_each(|lag| measure_lag(lag, &mut scrape));
            // An exporter that cannot read the offsets may know no connector, and must not look healthy.
            if let Some(clusters) = monitored.clusters()
                && report.iter().all(|report| report.connectors.is_empty())
            {
                let is_up = |side| report.as_ref().is_ok_and(|report| report.error(side).is_none());
                measure_readers(&labels_of("", &clusters), [Side::Source, Side::Target].map(is_up), &mut scrape);
            }
        }
        scrape.into_text()
    });
    let page = page.await.map_err(|error| ApiError::Internal(format!("The scrape was cut short: {error}")))?;
    Ok(([(CONTENT_TYPE, tain_connector::metrics::CONTENT_TYPE)], page).into_response())
}

/// `/metrics`, where Spring's actuator has it.
#[utoipa::path(get, path = "/actuator/prometheus", tag = "monitoring", responses((status = 200, body = String)))]
async fn actuator_prometheus(monitored: Monitored) -> ApiResult<Response> {
    metrics(monitored).await
}

fn labels_of(connector: &str, clusters: &Clusters) -> Labels {
    let labels = Labels::default().with("connector", connector);
    labels.with("sourcecluster", &clusters.source).with("targetcluster", &clusters.target)
}

fn measure_readers(labels: &Labels, are_up: [bool; 2], scrape: &mut Scrape) {
    for (side, is_up) in ["source", "target"].into_iter().zip(are_up) {
        scrape.add(&READER_UP, &labels.with("side", side), u8::from(is_up));
    }
}

fn measure_lag(lag: &ConnectorLag, scrape: &mut Scrape) {
    let labels = labels_of(&lag.name, &lag.clusters);
    measure_readers(&labels, [lag.source_error.is_none(), lag.target_error.is_none()], scrape);
    if let Some(oldest) = lag.partitions.iter().flat_map(|it| [it.end_at, it.position_at]).flatten().min() {
        scrape.add(&MEASURED_AT, &labels, oldest as f64 / 1000.0);
    }
    let (mut states, mut reasons) = (BTreeMap::<&str, u64>::new(), BTreeMap::<&str, u64>::new());
    for partition in &lag.partitions {
        let labels = labels.with("topic", &partition.topic).with("partition", partition.partition);
        for (metric, value) in [(POSITION, partition.position), (END, partition.end), (LAG_RECORDS, partition.lag)] {
            value.into_iter().for_each(|value| scrape.add(&metric, &labels, value));
        }
        partition.lag_seconds.into_iter().for_each(|seconds| scrape.add(&LAG_SECONDS, &labels, seconds));
        partition.padding.into_iter().for_each(|it| scrape.add(&PADDING, &labels, it.to.saturating_sub(it.at)));
        *states.entry(&partition.state).or_default() += 1;
        if let Some(problem) = &partition.problem {
            *reasons.entry(&problem.kind).or_default() += 1;
        }
    }
    scrape.add(&RATE_LIMITED, &labels, lag.partitions.iter().filter(|it| it.rate_limited).count() as u64);
    states.into_iter().for_each(|(state, count)| scrape.add(&PARTITIONS, &labels.with("state", state), count));
    reasons.into_iter().for_each(|(reason, count)| scrape.add(&BLOCKED, &labels.with("reason", reason), count));
}
