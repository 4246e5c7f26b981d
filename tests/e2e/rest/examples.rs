//! The files in `config/` run as they are, given two clusters and a port.

use std::{fs, slice, thread};

use super::{in_repository, wait_for_leader};
use crate::support::*;

struct Stage {
    a: Cluster,
    b: Cluster,
    port: u16,
}

impl Stage {
    fn example(&self, name: &str) -> String {
        let text = fs::read_to_string(in_repository(&format!("config/{name}"))).unwrap();
        text.replace("localhost:9092", &self.a.bootstrap())
            .replace("localhost:9192", &self.b.bootstrap())
            .replace("localhost:8083", &format!("localhost:{}", self.port))
    }

    /// Starts a command on an example plus a line that keeps its leases on a busy machine, and waits until it is healthy.
    fn start(&self, command: &str, name: &str, extra: &str) -> (Process, Http) {
        let file = scratch_file(name, self.example(name) + extra);
        let process = Process::start(name, tain(&[command, file.to_str().unwrap()]));
        let http = Http::new(format!("http://127.0.0.1:{}", self.port));
        wait_for("the example to be healthy", || {
            process.assert_running();
            http.poll("/health")
        });
        wait_for_leader(slice::from_ref(&http));
        (process, http)
    }

    fn add_topic(&self, topic: &str) {
        self.a.create_topic(topic, 2, &[]);
        self.a.produce(topic, numbered(0..10, 2));
    }

    fn assert_mirrored(&self, topic: &str) {
        assert_same_records(&self.a.read(topic), &self.b.wait_for_records(&format!("A.{topic}"), 10));
    }
}

#[test]
fn the_worker_with_each_connector_and_the_dedicated_file_copy() {
    let b = thread::spawn(Cluster::start);
    let stage = Stage { a: Cluster::start(), b: b.join().unwrap(), port: free_port() };

    stage.add_topic("orders");
    let (worker, http) = stage.start("worker", "connect-distributed.properties", "session.timeout.ms=60000");
    for kind in ["source", "checkpoint", "heartbeat"] {
        http.post("/connectors", &stage.example(&format!("{kind}-connector.json")).parse().unwrap()).expect(201);
    }
    stage.assert_mirrored("orders");
    stage.b.wait_for_records("heartbeats", 1);
    wait_for_states(&http, "a-to-b-heartbeat", &["RUNNING", "RUNNING"]);
    wait_for_eq("the checkpoint connector", "RUNNING", || {
        http.get("/connectors/a-to-b-checkpoint/status").json()["connector"]["state"].take()
    });
    assert_eq!(worker.terminate(), 0);

    stage.add_topic("payments");
    let (mirror, _) = stage.start("mirror", "mm2.properties", "B.session.timeout.ms=60000");
    stage.assert_mirrored("payments");
    assert_eq!(mirror.terminate(), 0);
}
