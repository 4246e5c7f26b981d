//! A task's last snapshot, as metrics and as progress for the lag report.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::metrics::{Labels, Metric, Scrape, TimesMetrics};
use tain_connector::problems::Subject;
use tain_connector::{Measure, PartitionProgress, PartitionState, TaskContext, times_metrics};
use tain_kafka::epoch_millis;
use tain_mirror::copy::{CopySnapshot, CopyStatus, PartitionStatus};
use tain_mirror::flow::{
    FlowSettings, HEARTBEAT_AGE, HEARTBEATS_TOPIC, Policy, connector_labels, java_labels, seconds_between,
};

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
const BUSY: Metric = Metric::counter(
    "tain_task_busy_seconds_total",
    "Time spent on the part of a task's work that only one core can do.",
);
const LOST: Metric =
    Metric::counter("tain_records_lost_total", "Offsets that the source deleted before they were copied.");

pub(super) struct SourceMetrics {
    status: Arc<CopyStatus>,
    task: u32,
    labels: Labels,
    java_labels: Labels,
    policy: Policy,
}

impl SourceMetrics {
    pub fn new(flow: &FlowSettings, context: &TaskContext, status: Arc<CopyStatus>) -> Self {
        Self {
            status,
            task: context.index,
            labels: connector_labels(flow, &context.connector),
            java_labels: java_labels(flow),
            policy: flow.policy.clone(),
        }
    }

    fn measure_heartbeats(&self, partitions: &[PartitionStatus], now: i64, scrape: &mut Scrape) {
        let mut newest = BTreeMap::<&Arc<str>, Option<i64>>::new();
        for PartitionStatus { source, meter, .. } in partitions {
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
impl Measure for SourceMetrics {
    fn measure(&self, scrape: &mut Scrape) {
        let CopySnapshot { partitions, totals, records_lost, .. } = &*self.status.latest();
        let (now, task) = (epoch_millis(), self.labels.with("task", self.task));
        scrape.add(&BATCHES, &task.with("path", "forwarded"), totals.batches_forwarded);
        scrape.add(&BATCHES, &task.with("path", "rebuilt"), totals.batches_rebuilt);
        scrape.add(&BUSY, &task, self.status.busy().as_secs_f64());
        scrape.add(&LOST, &task, *records_lost);
        self.measure_heartbeats(partitions, now, scrape);
        for PartitionStatus { source, remote, meter, .. } in partitions {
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

    async fn progress(&self) -> Vec<PartitionProgress> {
        let Some(snapshot) = self.status.refreshed().await else { return Vec::new() };
        let now = epoch_millis();
        snapshot.partitions.iter().map(|report| progress(report, &snapshot, now)).collect()
    }
}

fn progress(report: &PartitionStatus, snapshot: &CopySnapshot, now: i64) -> PartitionProgress {
    let PartitionStatus { source, meter, .. } = report;
    let own = || snapshot.stuck.contains(source).then(|| Subject::Partition(source.clone()));
    let problem = match report.state {
        PartitionState::Blocked | PartitionState::Opening => own().or(snapshot.holdup.clone()).map(|it| it.to_string()),
        _ => None,
    };
    let is_moving = report.state.is_moving() && now - meter.acknowledged_at < RECENT_MS;
    PartitionProgress {
        source: source.clone(),
        source_id: report.source_id,
        target: report.target.clone(),
        state: if problem.is_some() { PartitionState::Blocked } else { report.state },
        problem,
        rate_limited: report.rate_limited && (report.state.is_moving() || report.state == PartitionState::Padding),
        padding: report.padding,
        position: report.position,
        recent_timestamp: meter.newest_timestamp.filter(|_| is_moving),
        seen_end: report.source_end.map(|end| (end, meter.fetched_at)),
        records: meter.totals.records,
        bytes: meter.totals.bytes,
        batches: meter.totals.batches_forwarded + meter.totals.batches_rebuilt,
    }
}
