//! The REST API, as the tools that people already have use it.

mod against_java;
pub mod clients;
mod dedicated;
mod examples;
mod forwarding;
mod life_cycle;
mod likeness;
mod listeners;
mod other_hosts;
mod security;
mod status;
mod table;

use serde_json::{Value, json};

use crate::support::*;

/// A topic of ten records in one partition, and a source connector's config that copies it.
struct Mirror {
    flow: Flow<'static>,
    topic: String,
}

impl Mirror {
    fn new() -> Self {
        let flow = Flow::shared();
        let topic = flow.topic("orders", 1, &[]);
        flow.source.produce(&topic, numbered(0..10, 1));
        Self { flow, topic }
    }

    fn worker_settings(&self) -> Properties {
        steady_worker_settings(self.flow.target).with("offset.flush.interval.ms", 200)
    }

    fn worker(&self) -> Worker {
        leader(&self.worker_settings())
    }

    /// With the keys of `extra` on top.
    fn config(&self, extra: Value) -> Value {
        self.flow.source_connector(extra)
    }

    fn remote(&self) -> String {
        self.flow.remote(&self.topic)
    }

    /// The topic's partition, as the offsets routes name it.
    fn partition(&self) -> Value {
        self.flow.source_partition(&self.topic, 0)
    }

    /// What the offsets route gives when `last` is the last record copied.
    fn offsets(&self, last: u64) -> Value {
        json!({"offsets": [{"partition": self.partition(), "offset": {"offset": last}}]})
    }
}

/// A lone worker that has elected itself, so that no write meets a 409.
fn leader(settings: &Properties) -> Worker {
    let worker = Tain.worker(settings);
    wait_for_leader(&[worker.http()]);
    worker
}

/// Waits until all of `workers` see each other, and returns the leader's position among them.
fn wait_for_leader(workers: &[Http]) -> usize {
    wait_for("one leader of all the workers", || {
        let views: Vec<Value> = workers.iter().map(|http| http.poll("/tain/v1/cluster")).collect::<Option<_>>()?;
        let agree = |view: &Value| {
            view["leader"] == views[0]["leader"]
                && view["members"].as_array().is_some_and(|all| all.len() == views.len())
        };
        views.iter().position(|view| view["worker_id"] == view["leader"]).filter(|_| views.iter().all(agree))
    })
}

/// Repeats a write for as long as the answer is the 409 that says to.
fn persist(http: &Http, method: &str, path: &str, body: Option<&Value>) -> Reply {
    eventually(&format!("{method} {path}"), || match http.send(method, path, body) {
        reply if reply.status == 409 && reply.text.contains("rebalance") => Err(reply.text),
        reply => Ok(reply),
    })
}

/// Repeats `tain status` until it finds nothing, since a busy worker may be late with its report.
fn clean_status(mut status: impl FnMut() -> Output) -> String {
    eventually("a clean status", || match status() {
        Output { code: 0, stdout, .. } => Ok(stdout),
        Output { stdout, stderr, .. } => Err(stdout + &stderr),
    })
}

/// Asserts that `reply` is Connect's error for `status`, and that its message holds `cause`.
#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    let error = reply.expect(status);
    assert_eq!(error["error_code"], status);
    assert!(error["message"].as_str().is_some_and(|message| message.contains(cause)), "no \"{cause}\" in {error}");
}

/// A path in the repository.
fn in_repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}
