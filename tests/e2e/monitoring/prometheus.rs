//! Debian's Prometheus scrapes a worker, with the alert rules and the Grafana dashboard of `config/`.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::*;

/// With what would end a label, if it were not escaped.
const NAME: &str = r#"a "b"} \ é"#;
const JAVAS: &str = "kafka_connect_mirror_mirrorsourceconnector_";

fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("config").join(name)
}

struct Prometheus {
    http: Http,
    _process: Process,
}

impl Prometheus {
    fn scraping(worker: &Worker) -> Self {
        let targets = json!([{"targets": [format!("127.0.0.1:{}", worker.port())]}]);
        let config = json!({
            "global": {"scrape_interval": "3s", "evaluation_interval": "3s"},
            "rule_files": [shipped("prometheus-alerts.yml")],
            "scrape_configs": [{"job_name": "tain", "static_configs": targets}],
        });
        let (address, mut command) = (format!("127.0.0.1:{}", free_port()), Command::new("prometheus"));
        command.arg("--config.file").arg(scratch_file("prometheus.yml", config.to_string()));
        command.arg("--storage.tsdb.path").arg(scratch_dir("prometheus")).args(["--web.listen-address", &address]);
        Self { http: Http::new(format!("http://{address}")), _process: Process::start("Prometheus", command) }
    }

    /// The series of an instant query, once there are any.
    #[track_caller]
    fn wait_for(&self, query: &str) -> Vec<Value> {
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
        wait_for(query, || {
            let reply = self.http.try_send("GET", &path, &[], "").ok().filter(|reply| reply.status != 503)?;
            reply.expect(200)["data"]["result"].as_array().filter(|series| !series.is_empty()).cloned()
        })
    }
}

/// Each row's title, with its panels' queries as Grafana would send them.
fn dashboard_queries() -> Vec<(String, Vec<String>)> {
    let dashboard: Value = serde_json::from_slice(&fs::read(shipped("grafana-dashboard.json")).unwrap()).unwrap();
    let mut rows = Vec::<(String, Vec<String>)>::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        let Some(targets) = panel["targets"].as_array() else {
            rows.push((panel["title"].as_str().unwrap().to_owned(), Vec::new()));
            continue;
        };
        let filled =
            |query: &str| query.replace("$connector", ".*").replace("$topic", ".*").replace("$__rate_interval", "1m");
        rows.last_mut().unwrap().1.extend(targets.iter().map(|target| filled(target["expr"].as_str().unwrap())));
    }
    rows
}

#[test]
fn each_alert_fires_on_its_fault_and_none_on_a_healthy_mirror() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/monitoring/alerts.yml");
    run(Command::new("promtool").args(["test", "rules"]).arg(cases)).success();
}

#[test]
fn prometheus_feeds_every_panel_and_alerts_on_a_blocked_target() {
    run(Command::new("promtool").args(["check", "rules"]).arg(shipped("prometheus-alerts.yml"))).success();
    let flow = Flow::shared();
    let (orders, stuck, group) = (flow.topic("orders", 1, &[]), flow.topic("stuck", 1, &[]), flow.name("billing"));
    flow.source.produce(&flow.topic("far.heartbeats", 1, &[]), an_hour_old(numbered(0..1, 1)));
    // A compacted topic refuses a record with no key.
    flow.target.create_topic(&flow.remote(&stuck), 1, &[("cleanup.policy", "compact")]);
    flow.source.produce(&stuck, an_hour_old(vec![Record::new("keyless")]));
    flow.source.produce_batches(&orders, Codec::Lz4, 40, an_hour_old(numbered(0..40, 1)));
    flow.source.commit(&group, &orders, &[(0, 7)]);

    let worker = Tain.worker(&steady_worker_settings(flow.target));
    let (http, prometheus) = (worker.http(), Prometheus::scraping(&worker));
    let checkpoints = json!({
        "connector.class": "MirrorCheckpointConnector", "groups": flow.name(".*"),
        "checkpoints.topic.replication.factor": "1", "emit.checkpoints.interval.seconds": "1",
    });
    let connectors = [
        (NAME, flow.source_connector(json!({"sync.topic.configs.enabled": "false"}))),
        ("checkpoints", flow.source_connector(checkpoints)),
        ("heartbeats", flow.heartbeat_connector(&unique("beats"), json!({"heartbeats.topic.replication.factor": "1"}))),
    ];
    for (name, config) in connectors {
        wait_until(name, || http.post("/connectors", &json!({"name": name, "config": config})).status == 201);
    }

    // MirrorMaker's metrics, with its labels and the copy's name.
    let counted = prometheus.wait_for(&format!("{JAVAS}record_count{{topic=\"{}\"}} == 40", flow.remote(&orders)));
    let labels = ["__name__", "instance", "job", "partition", "source", "target", "topic"];
    assert!(counted[0]["metric"].as_object().unwrap().keys().eq(labels), "{counted:?}");
    let stored_bytes: usize = flow.target.batches(&flow.remote(&orders), 0).iter().map(|batch| batch.bytes.len()).sum();
    let of_orders = format!("{{topic=\"{}\"}}", flow.remote(&orders));
    prometheus.wait_for(&format!("{JAVAS}byte_count{of_orders} == {stored_bytes}"));
    for rate in ["record_rate", "byte_rate"] {
        prometheus.wait_for(&format!("max_over_time({JAVAS}{rate}{of_orders}[10m]) > 0"));
    }
    for suffix in ["", "_min", "_max", "_avg"] {
        for time in ["record_age_ms", "replication_latency_ms"] {
            prometheus
                .wait_for(&format!("max_over_time({JAVAS}{time}{suffix}{of_orders}[10m]) > {HOUR_MS} < 2 * {HOUR_MS}"));
        }
        let checkpoint = format!("kafka_connect_mirror_mirrorcheckpointconnector_checkpoint_latency_ms{suffix}");
        prometheus.wait_for(&format!("max_over_time({checkpoint}{{group=\"{group}\"}}[10m]) >= 0"));
    }
    prometheus.wait_for(&format!("tain_group_translation_exact{{group=\"{group}\"}} == 1"));
    prometheus.wait_for("tain_heartbeat_age_seconds{stage=\"mirrored\"} > 3600");
    prometheus.wait_for("tain_heartbeat_age_seconds{stage=\"emitted\"} < 3600");
    prometheus.wait_for("count(kafka_connect_connector_task_status{status=\"running\"}) == 3");
    prometheus.wait_for("count(kafka_connect_connector_status{status=\"running\"}) == 3");
    assert_well_formed(&http.get("/metrics").text);

    let rows = dashboard_queries();
    assert!(rows.len() > 1 && rows.iter().all(|(_, queries)| !queries.is_empty()));
    assert!(
        rows[0].1.iter().all(|query| !query.contains("tain_") && !query.contains("kafka_connect_")),
        "{}",
        rows[0].0
    );
    flow.source.produce(&orders, numbered(0..1, 1));
    for query in rows.iter().flat_map(|(_, queries)| queries) {
        prometheus.wait_for(query);
    }

    let firing = prometheus.wait_for("ALERTS{alertname=\"MirrorLagHigh\",alertstate=\"firing\"}");
    let [alert] = &firing[..] else { panic!("{firing:?}") };
    assert_eq!([&alert["metric"]["topic"], &alert["metric"]["connector"]], [&stuck, NAME]);
    prometheus.wait_for("ALERTS{alertname=\"TainPartitionsBlocked\",reason=\"invalid_record\",alertstate=\"firing\"}");
    let found = run(&tain(&["lag", "--url", &worker.url()]));
    assert!(found.code == 1 && found.stdout.contains("cleanup.policy"), "{found:?}");

    flow.target.set_topic_config(&flow.remote(&stuck), "cleanup.policy", None);
    prometheus.wait_for(&format!("tain_lag_seconds{{topic=\"{stuck}\"}} == 0"));
    prometheus.wait_for("absent(ALERTS{alertname=~\"MirrorLagHigh|TainPartitionsBlocked\"})");
}
