//! Schema mirroring. Apart from `real`, both registries are the rig's stand-in.

mod commands;
mod contexts;
mod copying;
mod failover;
mod faults;
mod logins;
mod ordering;
mod real;

use serde_json::Value;

use crate::operator::brisk;
use crate::support::registry::SchemaRegistry;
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
