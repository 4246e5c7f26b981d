//! Connectors on a Connect worker, Tain's or Java's.

use serde_json::{Value, json};

use crate::{Cluster, Flow, Http, Properties, wait_for_eq, worker_settings};

impl Flow<'_> {
    /// A source connector's config that mirrors only this flow's names, with the keys of `extra` on top.
    pub fn source_connector(&self, extra: Value) -> Value {
        let mut config = json!({
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            "source.cluster.alias": self.source_alias,
            "source.cluster.bootstrap.servers": self.source.bootstrap(),
            "target.cluster.alias": self.target_alias,
            "target.cluster.bootstrap.servers": self.target.bootstrap(),
            "topics": self.name(".*"),
            "heartbeats.replication.enabled": "false",
            "replication.factor": "1",
            "offset-syncs.topic.replication.factor": "1",
        });
        extra.as_object().expect("keys and values").iter().for_each(|(key, value)| config[key] = value.clone());
        config
    }

    /// A heartbeat connector's config that writes to `topic`, since all tests share `heartbeats`.
    pub fn heartbeat_connector(&self, topic: &str, extra: Value) -> Value {
        let mut config = self.source_connector(extra);
        config["connector.class"] = "MirrorHeartbeatConnector".into();
        config["transforms"] = "route".into();
        config["transforms.route.type"] = "org.apache.kafka.connect.transforms.RegexRouter".into();
        config["transforms.route.regex"] = "heartbeats".into();
        config["transforms.route.replacement"] = topic.into();
        config
    }

    /// A source partition, as the offsets topic and the offsets routes name it.
    pub fn source_partition(&self, topic: &str, partition: usize) -> Value {
        json!({"cluster": self.source_alias, "partition": partition, "topic": topic})
    }
}

/// For a test that kills no worker, and whose tasks must not move merely because the machine is busy.
pub fn steady_worker_settings(cluster: &Cluster) -> Properties {
    worker_settings(cluster).with("session.timeout.ms", 60_000).with("task.shutdown.graceful.timeout.ms", 60_000)
}

/// The connector's state and then its tasks', from a status.
pub fn states(status: &Value) -> Vec<String> {
    let instances = std::iter::once(&status["connector"]).chain(status["tasks"].as_array().into_iter().flatten());
    instances.filter_map(|instance| instance["state"].as_str().map(str::to_owned)).collect()
}

/// No states stands for no status.
#[track_caller]
pub fn wait_for_states(http: &Http, connector: &str, expected: &[&str]) {
    let path = format!("/connectors/{connector}/status");
    wait_for_eq(&format!("{path} on {http:?}"), expected, || states(&http.poll(&path).unwrap_or_default()));
}
