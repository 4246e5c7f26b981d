//! Tain takes over from Java on Java's topics, and hands back, while records keep coming.

use serde_json::{Value, json};

use crate::support::*;

/// Java abandons a task that is slow to stop, and would then repeat its last records by itself.
const PATIENT_STOP: [(&str, u32); 2] =
    [("task.shutdown.graceful.timeout.ms", 60_000), ("offset.flush.timeout.ms", 60_000)];

/// One connector with a topic of its own, under traffic.
struct Stream {
    /// As it stands in a URL.
    name: &'static str,
    flow: Flow<'static>,
    remote: String,
    traffic: Traffic,
}

impl Stream {
    fn start(name: &'static str) -> Self {
        let flow = Flow::shared();
        let topic = flow.topic("orders", 3, &[]);
        Self { name, remote: flow.remote(&topic), traffic: Traffic::start(flow.source, &topic), flow }
    }

    fn path(&self, rest: &str) -> String {
        format!("/connectors/{}/{rest}", self.name)
    }

    fn config(&self, extra: Value) -> Value {
        let mut config = self.flow.source_connector(extra);
        config["name"] = self.name.into();
        config
    }

    fn wait_until_flowing(&self) {
        self.traffic.wait_until_flowing(self.flow.target, &self.remote);
    }

    fn copied(&self) -> Vec<i64> {
        self.flow.target.end_offsets(&self.remote)
    }

    /// Java refuses a request while it rebalances.
    fn ask(&self, worker: &Worker, action: &str, body: Option<&Value>) {
        wait_until(action, || worker.http().send("PUT", &self.path(action), body).status < 300);
    }

    /// A status may still be the previous worker's, so this waits for `worker`'s own.
    #[track_caller]
    fn wait_for(&self, worker: &Worker, state: &str, tasks: usize) {
        let own = json!([state, format!("127.0.0.1:{}", worker.port())]);
        wait_for_eq(&format!("{} to be {state}", self.name), vec![own; tasks + 1], || {
            let status = worker.http().poll(&self.path("status")).unwrap_or_default();
            let instances =
                std::iter::once(&status["connector"]).chain(status["tasks"].as_array().into_iter().flatten());
            instances.map(|instance| json!([instance["state"], instance["worker_id"]])).collect::<Vec<_>>()
        });
    }

    fn assert_exact(self) {
        self.traffic.stop().assert_copied_exactly(self.flow.target, &self.remote);
    }
}

fn swap_connect_workers(version: Version) {
    let (first, second) = (Stream::start("a-%3Eb%20%C3%A9%F0%9F%98%80"), Stream::start("second"));
    // With all 25 partitions, an offset in the wrong one would be found out.
    let settings =
        steady_worker_settings(first.flow.target).without("offset.storage.partitions").with_all(PATIENT_STOP);

    let java = Java(version).worker(&settings);
    first.ask(&java, "config", Some(&first.flow.source_connector(json!({"tasks.max": "2"}))));
    second.ask(&java, "config", Some(&second.config(json!({}))));
    first.wait_until_flowing();
    second.wait_until_flowing();
    second.ask(&java, "pause", None);
    second.wait_for(&java, "PAUSED", 1);
    let config = eventually("the config", || java.http().poll(&first.path("config")).ok_or("no answer"));
    java.terminate();
    let held = second.copied();

    let tain = Tain.worker(&settings);
    first.wait_until_flowing();
    first.wait_for(&tain, "RUNNING", 2);
    second.wait_for(&tain, "PAUSED", 1);
    assert_eq!(tain.http().get(&first.path("config")).expect(200), config);
    assert_eq!(second.copied(), held, "a paused connector copied");
    let edited = second.config(json!({"offset.lag.max": "7"}));
    second.ask(&tain, "config", Some(&edited));
    second.ask(&tain, "resume", None);
    second.wait_until_flowing();
    first.ask(&tain, "pause", None);
    first.wait_for(&tain, "PAUSED", 2);
    assert_eq!(tain.terminate(), 0);
    assert_eq!(tain.log_lines(&["passing over"]), [""; 0]);
    let held = first.copied();

    let java = Java(version).worker(&settings);
    second.wait_until_flowing();
    first.wait_for(&java, "PAUSED", 2);
    assert_eq!(first.copied(), held, "a paused connector copied");
    wait_for_eq("the edited config", Some(edited), || java.http().poll(&second.path("config")));
    first.ask(&java, "resume", None);
    first.assert_exact();
    second.assert_exact();
    for complaint in ["invalid key", "wrong format", "deserialize"] {
        assert_eq!(java.log_lines(&["BackingStore", complaint]), [""; 0]);
    }
}

fn swap_dedicated_nodes(version: Version) {
    let stream = Stream::start("MirrorSourceConnector");
    let patient = PATIENT_STOP.map(|(key, value)| (stream.flow.target_key(key), value));
    let flow = &stream.flow;
    // The rig would add these for Java alone, and they reach the connectors' configs.
    let discovery =
        [flow.source_key("plugin.discovery"), flow.target_key("plugin.discovery")].map(|key| (key, "service_load"));
    let settings = flow.settings().without("offset.storage.partitions").with_all(patient).with_all(discovery);
    // 3.9.1 passes this key on only under the flow's name.
    let settings = settings.with(flow.key("heartbeats.replication.enabled"), false);
    let topic = |kind| format!("mm2-{kind}.{}.internal", flow.source_alias);
    let stored_config = || {
        let records = flow.target.read(&topic("configs"));
        let latest = records.iter().rfind(|record| record.key_text() == "connector-MirrorSourceConnector");
        serde_json::from_str::<Value>(&latest.unwrap().value_text()).unwrap()
    };
    let writable = settings.clone().with("tain.rest.access", "full");

    let java = Java(version).mirror(&settings);
    stream.wait_until_flowing();
    java.terminate();
    let config = stored_config();

    let tain = Tain.mirror(&writable);
    stream.wait_until_flowing();
    stream.ask(&tain, "pause", None);
    stream.wait_for(&tain, "PAUSED", 1);
    assert_eq!(tain.terminate(), 0);
    assert_eq!(stored_config(), config);
    let held = stream.copied();

    // Java's dedicated mode has no API, and its worker id is the flow's name.
    let java = Java(version).mirror(&settings);
    flow.target.read_until(&topic("status"), "Java to keep the pause", |records| {
        let statuses = records.iter().filter(|record| record.key_text() == "status-task-MirrorSourceConnector-0");
        statuses.map(Record::value_text).any(|status| status.contains(&flow.source_alias) && status.contains("PAUSED"))
    });
    java.terminate();

    tain.start_again();
    tain.wait_until_healthy();
    stream.wait_for(&tain, "PAUSED", 1);
    assert_eq!(stream.copied(), held, "a paused connector copied");
    stream.ask(&tain, "resume", None);
    stream.wait_until_flowing();
    assert_eq!(tain.terminate(), 0);

    let _java = Java(version).mirror(&settings);
    stream.wait_until_flowing();
    stream.assert_exact();
}

#[test]
#[ignore = "--compat"]
fn a_connect_worker_of_4_3_is_replaced_and_comes_back() {
    swap_connect_workers(Version::V4_3);
}

#[test]
#[ignore = "--compat"]
fn a_connect_worker_of_3_9_is_replaced_and_comes_back() {
    swap_connect_workers(Version::V3_9);
}

#[test]
#[ignore = "--compat"]
fn a_dedicated_node_of_4_3_is_replaced_and_comes_back() {
    swap_dedicated_nodes(Version::V4_3);
}

#[test]
#[ignore = "--compat"]
fn a_dedicated_node_of_3_9_is_replaced_and_comes_back() {
    swap_dedicated_nodes(Version::V3_9);
}
