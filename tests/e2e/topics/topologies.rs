//! Several flows at once, and flows that must not run.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use super::*;

fn backwards(flow: &Flow, key: &str) -> String {
    format!("{}->{}.{key}", flow.target_alias, flow.source_alias)
}

/// Stands in for a cluster that nothing may connect to.
struct Untouched(TcpListener);

impl Untouched {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    fn assert_untouched(&self) {
        self.0.set_nonblocking(true).unwrap();
        assert_eq!(self.0.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

/// Every pair is active/active, and every cluster both fans out and aggregates.
#[test]
fn a_mesh_of_three_carries_records_and_heartbeats_along_every_path_once() {
    let aliases = ["A", "B", "C"];
    let clusters = thread::scope(|scope| aliases.map(|_| scope.spawn(Cluster::start)).map(|it| it.join().unwrap()));
    let mut settings = Properties::new().with("clusters", "A,B,C").with("enabled", true);
    for (alias, cluster) in aliases.iter().zip(&clusters) {
        cluster.create_topic("t", 1, &[]);
        cluster.produce("t", [Record::new(alias)]);
        settings = settings.with(format!("{alias}.bootstrap.servers"), cluster.bootstrap());
    }
    let small =
        [("refresh.topics.interval.seconds", 1), ("offset.storage.partitions", 1), ("status.storage.partitions", 1)];
    let [a, b, c] = &clusters;
    a.commit("reader", "t", &[(0, 1)]);

    let _tain = Tain.mirror(&settings.with_all(small));

    let paths = [(a, ["B.C", "B", "C.B", "C"]), (b, ["A.C", "A", "C.A", "C"]), (c, ["A.B", "A", "B.A", "B"])];
    for (cluster, path) in paths.iter().flat_map(|(cluster, paths)| paths.map(|path| (cluster, path))) {
        let origin = path.rsplit('.').next().unwrap();
        assert_eq!(cluster.wait_for_records(&format!("{path}.t"), 1)[0].value_text(), origin);
        let beat = cluster.wait_for_records(&format!("{path}.heartbeats"), 1).remove(0);
        assert!(beat.key_text().ends_with(&format!("\0\u{1}{origin}")), "{beat:?}");
        assert_eq!(beat.value.unwrap(), [&[0, 0][..], &beat.timestamp.unwrap().to_be_bytes()].concat());
    }
    let at_one = |checkpoint: &Record| checkpoint.value.as_ref().unwrap()[10..18] == 1_i64.to_be_bytes();
    b.read_until("A.checkpoints.internal", "the checkpoint", |checkpoints| checkpoints.iter().any(at_one));
    let answers = crate::checkpoints::ask_mirror_client(b, "A", "reader");
    let topics = "topics [A.C.heartbeats, A.C.t, A.heartbeats, A.t]";
    assert_eq!(answers, ["upstream [A, C]", "hops 1", topics, "offsets {A.t-0=1:}"]);
    // Discovery has run many times by now, and would have found any copy that it wanted to send on.
    for (cluster, paths) in paths {
        for name in ["t", "heartbeats"] {
            let found: Vec<_> = cluster.topics().into_iter().filter(|it| it.ends_with(&format!(".{name}"))).collect();
            assert_eq!(found, paths.map(|path| format!("{path}.{name}")));
        }
        assert_eq!(cluster.end_offsets(&format!("{}.t", paths[0])), [1]);
    }
}

#[test]
fn clusters_on_the_command_line_keep_only_the_flows_into_them() {
    let flow = Flow::shared();
    let topic = filled(&flow, "orders", 1);
    flow.target.create_topic(&flow.name("local"), 1, &[]);

    let settings = flow.settings().with(backwards(&flow, "enabled"), true);
    let tain = Tain.mirror_with(&settings, |command| _ = command.args(["--clusters", &flow.target_alias]));

    flow.assert_mirrored(&topic);
    assert_eq!(tain.http().get("/tain/v1/flows").expect(200).as_array().unwrap().len(), 1);
    assert_eq!(own_topics(&flow, flow.source), ["orders"]);
}

#[test]
fn a_flow_with_nothing_to_do_opens_no_connection_and_makes_no_topic() {
    let (flow, idle) = (Flow::shared(), Untouched::new());
    let topic = filled(&flow, "orders", 1);
    let clusters = format!("{},{},idle", flow.source_alias, flow.target_alias);

    let tain = Tain.mirror(&flow.settings().with("clusters", clusters).with("idle.bootstrap.servers", idle.address()));

    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);
    idle.assert_untouched();
    let named_after_target =
        flow.source.topics().into_iter().filter(|it| it.contains(&format!("{}.", flow.target_alias)));
    let syncs = format!("mm2-offset-syncs.{}.internal", flow.target_alias);
    assert_eq!(Vec::from_iter(named_after_target), [syncs.as_str()]);
    assert_eq!(flow.source.topic_configs(&syncs)["segment.bytes"], "67108864");
}

#[test]
fn a_disabled_connector_has_no_tasks_connects_to_nothing_and_logs_no_error() {
    let (idle, worker) = (Untouched::new(), Tain.worker(&worker_settings(shared::b())));
    for class in ["MirrorSourceConnector", "MirrorCheckpointConnector", "MirrorHeartbeatConnector"] {
        let config = json!({
            "connector.class": class,
            "enabled": "false",
            "emit.heartbeats.enabled": "false",
            "source.cluster.alias": "A",
            "source.cluster.bootstrap.servers": idle.address(),
            "target.cluster.bootstrap.servers": idle.address(),
        });
        worker.http().put(&format!("/connectors/{class}/config"), &config).expect(201);

        let status = wait_for("the connector to run", || {
            worker
                .http()
                .poll(&format!("/connectors/{class}/status"))
                .filter(|it| it["connector"]["state"] == "RUNNING")
        });
        assert_eq!(status["tasks"], json!([]));
    }
    assert_eq!(worker.terminate(), 0);
    idle.assert_untouched();
    assert_eq!(worker.log_lines(&["ERROR"]), [""; 0]);
}
