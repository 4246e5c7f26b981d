//! A checkpoint task's metrics.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tain_connector::metrics::{Labels, Metric, Scrape, Times, TimesMetrics};
use tain_connector::{Measure, TaskContext, times_metrics};
use tain_kafka::{TopicPartition, epoch_millis};
use tain_mirror::flow::formats::Checkpoint;
use tain_mirror::flow::{FlowSettings, connector_labels, java_labels, seconds_between};
use tain_mirror::groups::SourceCommits;

const LATENCY: TimesMetrics = times_metrics!(
    "kafka_connect_mirror_mirrorcheckpointconnector_checkpoint_latency_ms",
    "Age of checkpoints when acknowledged"
);
const AGE: Metric = Metric::gauge(
    "tain_group_translation_age_seconds",
    "Time since the group's commits were last read from the source and translated.",
);
const EXACT: Metric =
    Metric::gauge("tain_group_translation_exact", "1 if each commit of the group translates to the very record.");

pub(super) struct CheckpointMetrics {
    labels: Labels,
    java_labels: Labels,
    groups: Mutex<BTreeMap<String, GroupMetrics>>,
}

#[derive(Clone)]
struct GroupMetrics {
    /// Until the first translation, when the group came to this task.
    translated_at: i64,
    exact: Option<bool>,
    latencies: BTreeMap<TopicPartition, Times>,
}

impl CheckpointMetrics {
    pub fn register(flow: &FlowSettings, context: &TaskContext) -> Arc<Self> {
        let labels = connector_labels(flow, &context.connector);
        let metrics = Arc::new(Self { labels, java_labels: java_labels(flow), groups: Mutex::default() });
        context.reporter.set_metrics(metrics.clone());
        metrics
    }

    pub fn follow(&self, assigned: &[String]) {
        let (ours, mut groups) = (assigned.iter().collect::<HashSet<_>>(), self.groups());
        groups.retain(|group, _| ours.contains(group));
        let new = GroupMetrics { translated_at: epoch_millis(), exact: None, latencies: BTreeMap::new() };
        for group in ours {
            groups.entry(group.clone()).or_insert_with(|| new.clone());
        }
    }

    pub fn translated(&self, source_commits: &BTreeMap<String, SourceCommits>, exact: &BTreeMap<String, Option<bool>>) {
        let (now, mut groups) = (epoch_millis(), self.groups());
        for (name, on_source) in source_commits {
            let Some(group) = groups.get_mut(name) else { continue };
            group.exact = exact.get(name).copied().unwrap_or(group.exact);
            if on_source.stale.is_none() {
                group.translated_at = now;
            }
        }
    }

    /// For checkpoints that bear the timestamp `at`, and have just been acknowledged.
    pub fn checkpointed(&self, checkpoints: &[Checkpoint], at: i64) {
        let (now, mut groups) = (epoch_millis(), self.groups());
        for Checkpoint { group, partition, .. } in checkpoints {
            if let Some(group) = groups.get_mut(group) {
                group.latencies.entry(partition.clone()).or_default().add([at, at], 1, now);
            }
        }
    }

    fn groups(&self) -> MutexGuard<'_, BTreeMap<String, GroupMetrics>> {
        self.groups.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Measure for CheckpointMetrics {
    fn measure(&self, scrape: &mut Scrape) {
        let (now, groups) = (epoch_millis(), self.groups().clone());
        for (name, group) in &groups {
            let labels = self.labels.with("group", name);
            if scrape.claim(&AGE, &labels) {
                scrape.add(&AGE, &labels, seconds_between(group.translated_at, now));
                group.exact.into_iter().for_each(|exact| scrape.add(&EXACT, &labels, u8::from(exact)));
            }
            let of_group = self.java_labels.with("group", name);
            for (TopicPartition { topic, partition }, latency) in &group.latencies {
                let labels = of_group.with("topic", topic).with("partition", partition);
                if scrape.claim(&LATENCY.last, &labels) {
                    latency.measure(&LATENCY, &labels, now, scrape);
                }
            }
        }
    }
}
