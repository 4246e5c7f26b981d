//! Schema mirroring. Apart from `real`, both registries are the rig's stand-in.

mod commands;
mod contexts;
mod copying;
mod failover;
mod faults;
mod logins;
mod losses;
mod ordering;
mod real;

use serde_json::Value;

use crate::operator::brisk;
use crate::support::registry::{Mischief, SchemaRegistry};
use crate::support::*;

/// A flow on the shared brokers, with a registry of its own on either side.
struct Sites {
    flow: Flow<'static>,
    source: SchemaRegistry,
    target: SchemaRegistry,
}

impl Sites {
    fn new() -> Self {
        Self { flow: Flow::shared(), source: SchemaRegistry::start(), target: SchemaRegistry::start() }
    }

    fn settings(&self) -> Properties {
        with_registries(&self.flow, [&self.source.url, &self.target.url])
    }

    /// Creates a topic whose values have a schema, and gives its name and that id.
    fn topic(&self, stem: &str, partitions: usize) -> (String, i64) {
        let topic = self.flow.topic(stem, partitions, &[]);
        let id = self.source.register(&format!("{topic}-value"), stem);
        (topic, id)
    }

    /// The target's subject for the values of a source topic.
    fn copy(&self, topic: &str) -> String {
        format!("{}-value", self.flow.remote(topic))
    }

    /// Copies a record with `id`, and at once looks its schema up as a consumer of the copy would.
    #[track_caller]
    fn assert_readable(&self, topic: &str, id: i64) {
        self.flow.source.produce(topic, [framed(id)]);
        self.flow.assert_mirrored(topic);
        let original = self.source.resolve(id, &format!("{topic}-value"));
        assert!(original.is_some());
        assert_eq!(self.target.resolve(id, &self.copy(topic)), original);
    }

    /// Starts it with the topic that [`Self::assert_waits`] needs, and copies a record with each of those ids.
    fn mirror_without_reviews(&self, topics: &[(String, i64)]) -> Worker {
        let marks = self.flow.topic("marks", 1, &[]);
        let tain = Tain.mirror(&self.settings().with("tain.schemas.interval.seconds", 600));
        let producer = self.flow.source.producer(&[]);
        topics.iter().for_each(|(topic, id)| producer.send(topic, [framed(*id)]));
        producer.send(&marks, numbered(0..1, 1));
        topics.iter().map(|(topic, _)| topic).chain([&marks]).for_each(|topic| self.wait_until_copied(topic));
        tain
    }

    /// A record with the id that `change` gives stays behind while the target refuses imports, and arrives afterwards.
    #[track_caller]
    fn assert_waits(&self, topic: &str, change: impl FnOnce() -> i64) -> i64 {
        let Self { flow, target, .. } = self;
        target.spoil("POST", Mischief::Status(503));
        let (marks, before, id) = (flow.name("marks"), flow.source.end_offsets(topic), change());
        let producer = flow.source.producer(&[]);
        producer.send(topic, [framed(id)]);
        // Two later records without a schema overtake it, which is quicker to see than its being reported.
        for _ in 0..2 {
            producer.send(&marks, numbered(0..1, 1));
            self.wait_until_copied(&marks);
        }
        assert_eq!(flow.target.end_offsets(&flow.remote(topic)), before, "a record has come before its schema");
        target.mend();
        self.wait_until_copied(topic);
        id
    }

    /// Quicker than reading the records.
    #[track_caller]
    fn wait_until_copied(&self, topic: &str) {
        let Self { flow, .. } = self;
        wait_for_eq("the copy's end", flow.source.end_offsets(topic), || flow.target.end_offsets(&flow.remote(topic)));
    }
}

fn with_registries(flow: &Flow, [source, target]: [&str; 2]) -> Properties {
    let rate = "schema.registry.tain.requests.per.second";
    brisk(flow)
        .with(flow.source_key("schema.registry.url"), source)
        .with(flow.target_key("schema.registry.url"), target)
        .with_all([(flow.source_key(rate), 200), (flow.target_key(rate), 200)])
        .with("tain.schemas.interval.seconds", 1)
}

/// A record as Confluent's serializers frame it.
fn framed(id: i64) -> Record {
    Record::new([&[0][..], &(id as i32).to_be_bytes()].concat())
}

/// What every connector and task of a dedicated process reports.
fn reports(worker: &Worker) -> Vec<Value> {
    let status: Value =
        serde_json::from_str(&run(&tain(&["status", "--json", "--url", &worker.url()])).stdout).unwrap_or_default();
    let clusters = status["clusters"].as_array().into_iter().flatten();
    clusters.filter_map(|cluster| cluster["reports"]["instances"].as_array().cloned()).flatten().collect()
}

/// Each as its kind, its subject and its cause.
fn problems(worker: &Worker) -> Vec<String> {
    let problems = reports(worker).into_iter().filter_map(|report| report["problems"].as_array().cloned()).flatten();
    problems
        .map(|it| ["kind", "subject", "cause"].map(|field| it[field].as_str().unwrap_or_default()).join(" | "))
        .collect()
}

#[track_caller]
fn wait_for_problem(worker: &Worker, parts: &[&str]) {
    eventually(&format!("a problem with {parts:?}"), || {
        let problems = problems(worker);
        problems.iter().any(|it| parts.iter().all(|part| it.contains(part))).then_some(()).ok_or(problems.join("\n"))
    });
}

#[track_caller]
fn wait_until_untroubled(worker: &Worker) {
    wait_for_eq("the problems to end", [""; 0], || problems(worker));
}

fn is_write(call: &str) -> bool {
    !call.starts_with("GET") && (!call.starts_with("POST") || call.contains("/versions"))
}
