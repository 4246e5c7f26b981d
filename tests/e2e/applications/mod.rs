//! Stateful applications move together with their state.

mod changes;
mod doubts;
mod points;
mod setbacks;
mod streams;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::operator::*;
use crate::support::*;

/// A mirror that keeps names, and reaches the source through a link that a test can cut.
struct Estate {
    flow: Flow<'static>,
    link: Proxy,
    worker: Worker,
    operator: Operator,
    settings: Properties,
}

impl Estate {
    fn start(flow: Flow<'static>, adjust: impl FnOnce(Properties) -> Properties) -> Self {
        let link = Proxy::to_cluster(flow.source);
        let settings = brisk(&flow)
            .with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy")
            .with(flow.source_key("bootstrap.servers"), link.bootstrap());
        let settings = adjust(settings);
        Self { worker: Tain.mirror(&settings), operator: Operator::new(&flow, &settings), link, flow, settings }
    }

    /// What `tain ready` says of the flow's one application, if the flow is ready.
    fn ready(&self) -> Result<Value, String> {
        let output = self.operator.run("ready", &["--json"]);
        let report = serde_json::from_str::<Value>(&output.stdout).ok().filter(|_| output.code == 0);
        report.map(|it| it["applications"][0].clone()).filter(|it| !it.is_null()).ok_or(output.stdout + &output.stderr)
    }

    /// Waits for a usable point that was taken after now.
    #[track_caller]
    fn await_point(&self) -> Value {
        let now = tain_kafka::epoch_millis();
        eventually("a new recovery point", || {
            self.ready().and_then(|it| if it["point_at"].as_i64() > Some(now) { Ok(it) } else { Err(it.to_string()) })
        })
    }

    /// Has the target hold more state than its newest usable point, whose input is the last that is copied.
    fn run_ahead_of_the_input(&self, app: &Played) {
        let Flow { source, target, .. } = self.flow;
        self.operator.json("pause", &["--topics", &app.input], 0);
        source.produce(&app.input, numbered(10..20, 1));
        app.commit(source, 15, 4);
        source.produce(&app.repartition, numbered(4..9, 1));
        app.store(source, &["a=2", "c=1"]);
        wait_for_eq("the state to be copied", "a=2,b=1,c=1", || app.table(target));
        target.wait_for_records(&app.repartition, 9);
    }

    #[track_caller]
    fn await_finding(&self, cause: &str) {
        eventually("the doubt to show", || match self.operator.run("ready", &[]) {
            Output { code: 1, stdout, .. } if stdout.contains(cause) => Ok(()),
            output => Err(output.stdout),
        });
    }

    fn heal(&self) {
        self.link.heal();
        eventually("the source to answer", || match self.operator.run("ready", &["--json"]).stdout {
            report if report.contains("source_down") => Err(report),
            _ => Ok(()),
        });
    }
}

/// An application that is played by hand: a group with an input, a changelog and a repartition topic of one partition each.
#[derive(Clone)]
struct Played {
    group: String,
    input: String,
    changelog: String,
    repartition: String,
}

impl Played {
    fn new(flow: &Flow, changelog_configs: &[(&str, &str)]) -> Self {
        let (input, repartition) = (flow.topic("events", 1, &[]), flow.topic("app-users-repartition", 1, &[]));
        let configs = BTreeMap::from_iter([("cleanup.policy", "compact")].iter().chain(changelog_configs).copied());
        let changelog = flow.topic("app-users-changelog", 1, &Vec::from_iter(configs));
        Self { group: flow.name("app"), input, changelog, repartition }
    }

    /// Writes `KEY=VALUE` pairs to the changelog in one transaction.
    fn store(&self, cluster: &Cluster, pairs: &[&str]) {
        let record = |pair: &&str| pair.split_once('=').map(|(key, value)| Record::new(value).with_key(key)).unwrap();
        let producer = cluster.producer(&[("transactional.id", &self.group)]);
        producer.begin();
        producer.send(&self.changelog, pairs.iter().map(record));
        producer.commit();
    }

    fn commit(&self, cluster: &Cluster, input: i64, repartition: i64) {
        // The input goes first, so that a point from between the two is never usable before the one from after them.
        cluster.commit(&self.group, &self.input, &[(0, input)]);
        cluster.commit(&self.group, &self.repartition, &[(0, repartition)]);
    }

    /// It has read 4 of 10 events, and 2 of the 4 records that it made of them.
    fn begin(&self, source: &Cluster) {
        source.produce(&self.input, numbered(0..10, 1));
        source.produce(&self.repartition, numbered(0..4, 1));
        self.store(source, &["a=1", "b=1"]);
        self.commit(source, 4, 2);
    }

    /// As `KEY=VALUE`, with commas between.
    fn table(&self, cluster: &Cluster) -> String {
        let last = BTreeMap::from_iter(cluster.read(&self.changelog).into_iter().map(|it| (it.key_text(), it)));
        let kept =
            last.iter().filter(|(_, it)| it.value.is_some()).map(|(key, it)| format!("{key}={}", it.value_text()));
        Vec::from_iter(kept).join(",")
    }

    /// The values that it has yet to read of its repartition topic.
    fn unread(&self, cluster: &Cluster) -> Vec<String> {
        let commit = cluster.committed(&self.group, &self.repartition)[0];
        cluster.read(&self.repartition).iter().filter(|it| Some(it.offset) >= commit).map(Record::value_text).collect()
    }
}
