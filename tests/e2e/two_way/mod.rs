//! One topic name on several clusters, with producers on each.

mod connect;
mod cycles;
mod echoes;
pub mod left_out;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::support::*;

const IDENTITY: &str = "org.apache.kafka.connect.mirror.IdentityReplicationPolicy";
const PARTITIONS: usize = 2;

pub fn reversed<'a>(flow: &Flow<'a>) -> Flow<'a> {
    Flow {
        source: flow.target,
        target: flow.source,
        source_alias: flow.target_alias.clone(),
        target_alias: flow.source_alias.clone(),
        prefix: flow.prefix.clone(),
    }
}

/// A file that enables only this direction, and keeps names.
pub fn same_name(flow: &Flow) -> Properties {
    flow.settings()
        .with("replication.policy.class", IDENTITY)
        .with("refresh.topics.interval.seconds", 1)
        .with("sync.topic.configs.interval.seconds", 1)
        .with("emit.checkpoints.enabled", false)
}

fn both_ways(flow: &Flow) -> Properties {
    same_name(flow).with(reversed(flow).key("enabled"), true)
}

/// The source connector and its tasks, as the API reports them.
fn instances(tain: &Worker, flow: &Flow) -> Vec<Value> {
    let path = format!("/flows/{}/{}/tain/v1/connectors", flow.source_alias, flow.target_alias);
    tain.http().poll(&path).and_then(|report| report["instances"].as_array().cloned()).unwrap_or_default()
}

/// The entries of one list in the instances' details.
fn details(tain: &Worker, flow: &Flow, list: &str) -> Vec<Value> {
    instances(tain, flow).iter().filter_map(|it| it["details"][list].as_array()).flatten().cloned().collect()
}

#[track_caller]
pub fn wait_for_problem(tain: &Worker, flow: &Flow, kind: &str, parts: &[&str]) {
    eventually(&format!("a problem of kind {kind} with {parts:?}"), || {
        let instances = instances(tain, flow);
        let problems: Vec<_> = instances.iter().filter_map(|it| it["problems"].as_array()).flatten().collect();
        let fits = |it: &&Value| it["kind"] == kind && parts.iter().all(|part| it.to_string().contains(part));
        if problems.iter().any(fits) { Ok(()) } else { Err(format!("there are {problems:?}")) }
    });
}

/// What `tain check` prints of the file that `worker` runs.
fn check(worker: &Worker) -> String {
    run(tain(&["check"]).arg(worker.settings_file())).stdout
}

fn records_of(side: &str, numbers: std::ops::Range<usize>) -> Vec<Record> {
    numbers.map(|n| Record::new(format!("{side}-{n}")).in_partition((n % PARTITIONS) as i32)).collect()
}

/// Writes records that bear the name of its side, with a new producer every few bursts.
struct Application {
    side: &'static str,
    stored: Arc<AtomicUsize>,
    stop: Sender<()>,
    writer: JoinHandle<()>,
}

impl Application {
    fn start(cluster: &'static Cluster, topic: &str, side: &'static str) -> Self {
        let (stop, stopped) = mpsc::channel();
        let stored = Arc::new(AtomicUsize::new(0));
        let (topic, count) = (topic.to_owned(), stored.clone());
        let writer = thread::spawn(move || {
            loop {
                let producer = cluster.producer(&[]);
                for _ in 0..30 {
                    let first = count.load(Ordering::Relaxed);
                    producer.send(&topic, records_of(side, first..first + 10));
                    count.store(first + 10, Ordering::Relaxed);
                    if stopped.recv_timeout(Duration::from_millis(100)) != Err(RecvTimeoutError::Timeout) {
                        return;
                    }
                }
            }
        });
        Self { side, stored, stop, writer }
    }

    /// Waits for a record that is yet to be written.
    #[track_caller]
    fn wait_until_flowing(&self, cluster: &Cluster, topic: &str) {
        wait_for_value(cluster, topic, &format!("{}-{}", self.side, self.stored.load(Ordering::Relaxed) + 10));
    }

    fn stop(self) -> (&'static str, usize) {
        drop(self.stop);
        self.writer.join().expect("the records were not stored");
        (self.side, self.stored.load(Ordering::Relaxed))
    }
}

#[track_caller]
fn wait_for_value(cluster: &Cluster, topic: &str, value: &str) {
    cluster.read_until(topic, value, |records| records.last().is_some_and(|it| it.value_text() == value));
}

/// Each cluster comes to hold each side's records once, in order, with no header. `sent` is in the
/// clusters' order.
#[track_caller]
fn assert_each_holds_all(clusters: &[&Cluster], topic: &str, sent: &[(&str, usize)]) {
    let total = |extra: usize| sent.iter().map(|(_, count)| count + extra).sum();
    clusters.iter().for_each(|cluster| drop(cluster.wait_for_records(topic, total(0))));
    // Every copy lies before these, so once they have crossed, an echo of it would have too.
    for (cluster, &(side, count)) in clusters.iter().zip(sent) {
        cluster.produce(topic, records_of(side, count..count + PARTITIONS));
    }
    for (index, cluster) in clusters.iter().enumerate() {
        let found = cluster.wait_for_records(topic, total(PARTITIONS));
        assert!(found.iter().all(|record| record.headers.is_empty()));
        for (&(side, count), partition) in sent.iter().flat_map(|it| (0..PARTITIONS as i32).map(move |p| (it, p))) {
            let values = |records: &[Record]| -> Vec<String> {
                let values = records.iter().filter(|it| it.partition == partition).map(Record::value_text);
                values.filter(|value| value.starts_with(side)).collect()
            };
            assert_eq!(values(&found), values(&records_of(side, 0..count + PARTITIONS)), "on cluster {index}");
        }
    }
}

/// Waits until each flow has passed all of its source, so that nothing is left to make a log grow.
#[track_caller]
fn wait_until_at_rest(flows: &[(&Worker, &Flow)], topic: &str) {
    let ends = || Vec::from_iter(flows.iter().map(|(_, flow)| flow.source.end_offsets(topic)));
    wait_until("every flow to be at its source's end", || {
        let before = ends();
        let passed = flows.iter().map(|(tain, flow)| {
            let mut partitions = details(tain, flow, "partitions");
            partitions.retain(|it| it["topic"] == topic && it["lag"] == 0);
            partitions.sort_by_key(|it| it["partition"].as_i64());
            Vec::from_iter(partitions.iter().filter_map(|it| it["position"].as_i64()))
        });
        Vec::from_iter(passed) == before && ends() == before
    });
}
