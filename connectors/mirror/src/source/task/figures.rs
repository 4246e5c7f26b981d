//! A task's last snapshot, as metrics and as progress for the lag report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tain_connector::{Measure, Progress};
use tain_kafka::epoch_millis;
use tain_metrics::{Labels, Metric, Scrape};
use tokio::sync::{Notify, watch};

use crate::FlowSettings;
use crate::metrics::{HEARTBEAT_AGE, TimesMetrics, connector_labels, java_labels, seconds_between, times_metrics};
use crate::policy::{HEARTBEATS_TOPIC, Policy};
use crate::source::copy::{PartitionReport, Totals};

/// The task's loop answers at once, unless it has ended.
const REFRESH_PATIENCE: Duration = Duration::from_secs(1);
/// For this long after an acknowledgement, the batch's timestamp stands in for that of the next record.
const RECENT_MS: i64 = 1000;

const RECORD_COUNT: Metric =
    Metric::gauge("kafka_connect_mirror_mirrorsourceconnector_record_count", "Records that the target acknowledged.");
const RECORD_RATE: Metric =
    Metric::gauge("kafka_connect_mirror_mirrorsourceconnector_record_rate", "Records acknowledged per second.");
const BYTE_COUNT: Metric =
    Metric::gauge("kafka_connect_mirror_mirrorsourceconnector_byte_count", "Bytes of the batches acknowledged.");
const BYTE_RATE: Metric =
    Metric::gauge("kafka_connect_mirror_mirrorsourceconnector_byte_rate", "Bytes acknowledged per second.");
const RECORD_AGE: TimesMetrics =
    times_metrics!("kafka_connect_mirror_mirrorsourceconnector_record_age_ms", "Age of records when read");
const LATENCY: TimesMetrics = times_metrics!(
    "kafka_connect_mirror_mirrorsourceconnector_replication_latency_ms",
    "Age of records when acknowledged"
);
const BATCHES: Metric =
    Metric::counter("tain_batches_total", "Batches acknowledged, forwarded as they came or rebuilt.");
const LOST: Metric =
    Metric::counter("tain_records_lost_total", "Offsets that the source deleted before they were copied.");

#[derive(Default)]
pub(super) struct Snapshot {
    pub partitions: Vec<PartitionReport>,
    /// The subjects of the problems that single partitions have.
    pub stuck: BTreeSet<String>,
    /// The subject of one that holds up every partition.
    pub holdup: Option<String>,
    pub totals: Totals,
    pub records_lost: u64,
}

pub(super) struct Figures {
    pub snapshot: watch::Sender<Snapshot>,
    /// Asks the task's loop for a new snapshot.
    pub wanted: Notify,
    task: u32,
    labels: Labels,
    java_labels: Labels,
    policy: Policy,
}

impl Figures {
    pub fn new(flow: &FlowSettings, connector: &str, task: u32) -> Self {
        Self {
            snapshot: watch::Sender::default(),
            wanted: Notify::new(),
            task,
            labels: connector_labels(flow, connector),
            java_labels: java_labels(flow),
            policy: flow.policy.clone(),
        }
    }

    fn measure_heartbeats(&self, partitions: &[PartitionReport], now: i64, scrape: &mut Scrape) {
        let mut newest = BTreeMap::<&Arc<str>, Option<i64>>::new();
        for PartitionReport { source, meter, .. } in partitions {
            if source.topic.ends_with(HEARTBEATS_TOPIC) && self.policy.is_heartbeats(&source.topic) {
                let timestamp = newest.entry(&source.topic).or_default();
                *timestamp = meter.newest_timestamp.max(*timestamp);
            }
        }
        for (topic, timestamp) in newest {
            let labels = self.labels.with("stage", "mirrored").with("topic", topic);
            if let Some(timestamp) = timestamp.filter(|_| scrape.claim(&HEARTBEAT_AGE, &labels)) {
                scrape.add(&HEARTBEAT_AGE, &labels, seconds_between(timestamp, now));
            }
        }
    }
}

#[async_trait]
impl Measure for Figures {
    fn measure(&self, scrape: &mut Scrape) {
        // Copied, so that a long scrape does not keep the task's loop from its next snapshot.
        let (partitions, totals, lost) = {
            let snapshot = self.snapshot.borrow();
            (snapshot.partitions.clone(), snapshot.totals, snapshot.records_lost)
        };
        let (now, task) = (epoch_millis(), self.labels.with("task", self.task));
        scrape.add(&BATCHES, &task.with("path", "forwarded"), totals.batches_forwarded);
        scrape.add(&BATCHES, &task.with("path", "rebuilt"), totals.batches_rebuilt);
        scrape.add(&LOST, &task, lost);
        self.measure_heartbeats(&partitions, now, scrape);
        for PartitionReport { source, remote, meter, .. } in &partitions {
            let labels = self.java_labels.with("topic", remote).with("partition", source.partition);
            // Java's labels name no connector, and no task.
            if scrape.claim(&RECORD_COUNT, &labels) {
                scrape.add(&RECORD_COUNT, &labels, meter.totals.records);
                scrape.add(&RECORD_RATE, &labels, meter.record_rate.per_second(now));
                scrape.add(&BYTE_COUNT, &labels, meter.totals.bytes);
                scrape.add(&BYTE_RATE, &labels, meter.byte_rate.per_second(now));
                meter.age.measure(&RECORD_AGE, &labels, now, scrape);
                meter.latency.measure(&LATENCY, &labels, now, scrape);
            }
        }
    }

    async fn progress(&self) -> Vec<Progress> {
        let mut snapshot = self.snapshot.subscribe();
        self.wanted.notify_one();
        if tokio::time::timeout(REFRESH_PATIENCE, snapshot.changed()).await.is_err() {
            return Vec::new();
        }
        let (snapshot, now) = (snapshot.borrow(), epoch_millis());
        snapshot.partitions.iter().map(|report| progress(report, &snapshot, now)).collect()
    }
}

fn progress(report: &PartitionReport, snapshot: &Snapshot, now: i64) -> Progress {
    let PartitionReport { source, meter, .. } = report;
    let own = || snapshot.stuck.get(&format!("partition {source}"));
    let problem = match report.state {
        "blocked" | "opening" => own().or(snapshot.holdup.as_ref()).cloned(),
        _ => None,
    };
    let is_moving = matches!(report.state, "copying" | "merging") && now - meter.acknowledged_at < RECENT_MS;
    Progress {
        source: source.clone(),
        source_id: report.source_id,
        target: report.target.clone(),
        state: if problem.is_some() { "blocked" } else { report.state }.to_owned(),
        problem,
        position: report.position,
        recent_timestamp: meter.newest_timestamp.filter(|_| is_moving),
        seen_end: report.source_end.map(|end| (end, meter.fetched_at)),
        records: meter.totals.records,
        bytes: meter.totals.bytes,
    }
}
