//! `tain lag-exporter`, beside Java's MirrorMaker.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::*;

const NAME: &str = "MirrorSourceConnector";

pub(super) fn exporter(file: &Path, variables: &[(&str, &str)]) -> (Process, Http) {
    let (port, mut command) = (free_port(), tain(&["lag-exporter"]));
    command
        .arg(file)
        .envs(variables.iter().copied())
        .env("SERVER_ADDRESS", "127.0.0.1")
        .env("SERVER_PORT", port.to_string());
    let process = Process::start("the lag exporter", command);
    process.wait_for_log(&["listens on"]);
    (process, Http::new(format!("http://127.0.0.1:{port}")))
}

#[test]
#[ignore = "--compat"]
fn the_exporter_reports_the_lag_of_javas_mirror_maker() {
    let flow = Flow::shared();
    let (orders, empty, ledger) =
        (flow.topic("orders", 2, &[]), flow.topic("empty", 1, &[]), flow.topic("ledger", 1, &[]));
    flow.source.produce(&orders, numbered(0..10, 1));
    commit_then_abort(flow.source, &ledger);
    let offsets_topic = format!("mm2-offsets.{}.internal", flow.source_alias);
    let java = Java(Version::V4_3).mirror(
        &(flow.settings().with("emit.checkpoints.enabled", false))
            .with(flow.target_key("offset.flush.interval.ms"), 500)
            .with(flow.target_key("offset.storage.partitions"), 3)
            .with(flow.source_key("consumer.isolation.level"), "read_committed"),
    );

    // The shipped example, with the environment in place of its addresses and names.
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/lag-exporter.properties");
    let (source, target) = (flow.source.bootstrap(), flow.target.bootstrap());
    let connectors = format!("{{ '{NAME}':'{orders}, {empty},{ledger}' }}");
    let (named, http) = exporter(
        &example,
        &[
            ("SOURCE_CLUSTER_BOOTSTRAP_SERVERS", &source),
            ("TARGET_CLUSTER_BOOTSTRAP_SERVERS", &target),
            ("SOURCE_CLUSTER_ALIAS", &flow.source_alias),
            ("CONNECT_OFFSET_TOPIC", &offsets_topic),
            ("CONNECTORS", &connectors),
        ],
    );
    wait_for_lag(&http, NAME, &orders, &[[10, 10, 0], [0, 0, 0]]);
    wait_for_lag(&http, NAME, &ledger, &[[7, 7, 0]]);
    wait_for_lag(&http, NAME, &empty, &[[0, 0, 0]]);
    java.kill();
    flow.source.produce(&orders, an_hour_old(numbered(0..8, 2)));
    wait_for_lag(&http, NAME, &orders, &[[10, 14, 4], [0, 4, 4]]);

    let reply = http.get("/lag").expect(200);
    let partition = &reply["connector"][NAME]["topics"][&orders]["partitions"]["1"];
    let keys =
        ["topicName", "partition", "logEndOffset", "logEndOffsetUpdatedAt", "mmOffset", "mmOffsetUpdatedAt", "lag"];
    assert!(partition.as_object().unwrap().keys().eq(keys), "{partition}");
    assert!(partition["mmOffsetUpdatedAt"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok(), "{partition}");
    assert_eq!(
        [&reply["name"], &reply["sourceClusterBrokerUrl"], &reply["targetClusterAlias"]],
        [NAME, &source, "dst"]
    );
    let page = eventually("lag in seconds", || {
        let page = http.get("/actuator/prometheus").text;
        let seconds = samples(&page, "tain_lag_seconds", &[&orders]);
        if seconds.len() == 2 && seconds.iter().all(|it| *it >= 3600.0) {
            Ok(page)
        } else {
            Err(format!("{seconds:?}"))
        }
    });
    assert_well_formed(&page);
    let labels = format!(
        "{{connector=\"{NAME}\",sourcecluster=\"{}\",targetcluster=\"dst\",topic=\"{orders}\",partition=\"0\"}}",
        flow.source_alias
    );
    let gauges = ["mirrormaker_currentoffset", "mirrormaker_source_topics_logendoffset"];
    assert_eq!(gauges.map(|name| samples(&page, name, &[&labels])), [[10.0], [14.0]]);
    assert_eq!(http.get("/actuator/health").expect(200), json!({"status": "UP"}));
    assert!(run(&tain(&["lag", "--url", http.url()])).success().contains("8 records"));
    assert_eq!(named.terminate(), 0);

    // With no list of connectors, and with readers that stay down once they have failed.
    let proxy = Proxy::to_cluster(flow.target);
    let file = Properties::new()
        .with("source.cluster.bootstrap.servers", &source)
        .with("source.cluster.alias", "only-a-label")
        .with("target.cluster.bootstrap.servers", "${TARGET}")
        .with("target.cluster.alias", "${UNSET:B}")
        .with("connect.offset.topic", &offsets_topic)
        .with("management.endpoints.web.exposure.include", "health")
        .with("auto.restart.onfailure.enabled", false);
    let (_found, http) =
        exporter(&scratch_file("application.properties", file.to_string()), &[("TARGET", &proxy.bootstrap())]);
    let restart = || {
        wait_until("a restart", || http.send("POST", "/target-consumer/restart", None).json()["STATUS"] == "RUNNING")
    };
    restart();
    wait_for_lag(&http, NAME, &orders, &[[10, 14, 4], [0, 4, 4]]);
    assert_eq!(["/actuator/prometheus", "/metrics", "/lag/"].map(|path| http.get(path).status), [404, 200, 200]);
    // A reader that is still opening would go on trying.
    let restarted_at = reported(&http, &orders, "position_at");
    wait_until("a read after the restart", || reported(&http, &orders, "position_at") != restarted_at);
    proxy.cut();
    wait_for_reader(&http, "target", "FAILED");
    // A report is reused for a moment, so only one with a new record in it is surely from after the failure.
    flow.source.produce(&orders, numbered(0..1, 1));
    wait_for_lag(&http, NAME, &orders, &[[10, 15, 5], [0, 4, 4]]);
    let read_at = reported(&http, &orders, "position_at");
    proxy.heal();
    flow.source.produce(&orders, numbered(0..1, 1));
    wait_for_lag(&http, NAME, &orders, &[[10, 16, 6], [0, 4, 4]]);
    assert_eq!(reported(&http, &orders, "position_at"), read_at);
    assert!(wait_for_reader(&http, "target", "FAILED")["ERROR"].as_str().unwrap().contains("until it is restarted"));
    restart();
}

#[test]
fn a_bad_file_is_refused_and_a_dead_cluster_gives_no_figure() {
    let example =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/lag-exporter.properties")).unwrap();
    let secured = scratch_file("secured.properties", example.replace("ssl.enabled=false", "ssl.enabled=true"));
    let refused = run(tain(&["lag-exporter"]).arg(secured).env_remove("KAFKA_PASSWORD"));
    assert!(
        refused.code == 2 && refused.stderr.contains(":25: source.sasl.Jaas.config: the variable KAFKA_PASSWORD"),
        "{refused:?}"
    );

    // The offsets topic is missing, so where the copy stands is not known. The exporter does not create it.
    let flow = Flow::between(shared::a(), shared::a());
    let (orders, missing) = (flow.topic("orders", 1, &[]), flow.name("offsets"));
    flow.source.produce(&orders, numbered(0..3, 1));
    let (servers, connectors) = (flow.source.bootstrap(), format!("{{'{NAME}':'{orders}'}}"));
    let file = scratch_file("application.properties", example);
    let (exporter_of_missing, http) = exporter(
        &file,
        &[
            ("SOURCE_CLUSTER_BOOTSTRAP_SERVERS", &servers),
            ("TARGET_CLUSTER_BOOTSTRAP_SERVERS", &servers),
            ("CONNECT_OFFSET_TOPIC", &missing),
            ("CONNECTORS", &connectors),
        ],
    );
    wait_for_lag(&http, NAME, &orders, &[[-1, 3, -1]]);
    exporter_of_missing.wait_for_log(&[&missing, "UNKNOWN_TOPIC_OR_PARTITION"]);
    assert!(!flow.source.has_topic(&missing));
    let target_is_up = samples(&http.get("/metrics").text, "tain_lag_reader_up", &[NAME, "side=\"target\""]);
    assert_eq!(target_is_up, [0.0]);

    // An operator starts a mirror over by recreating that topic.
    let key = json!([NAME, {"cluster": "src", "partition": 0, "topic": orders}]).to_string();
    flow.source.create_topic(&missing, 1, &[]);
    flow.source.produce(&missing, [Record::new(r#"{"offset":2}"#).with_key(key)]);
    wait_for_lag(&http, NAME, &orders, &[[3, 3, 0]]);
    flow.source.delete_topic(&missing);
    flow.source.create_topic(&missing, 1, &[]);
    wait_for_lag(&http, NAME, &orders, &[[0, 3, 3]]);

    let nowhere = format!("127.0.0.1:{}", free_port());
    let (_exporter, http) = exporter(
        &file,
        &[
            ("SOURCE_CLUSTER_BOOTSTRAP_SERVERS", &nowhere),
            ("TARGET_CLUSTER_BOOTSTRAP_SERVERS", &nowhere),
            ("CONNECTORS", ""),
        ],
    );
    for side in ["source", "target"] {
        wait_until("the cause", || {
            wait_for_reader(&http, side, "FAILED")["ERROR"].as_str().unwrap().contains(&nowhere)
        });
    }
    let page = http.get("/metrics").text;
    assert_eq!(samples(&page, "tain_lag_reader_up", &[]), [0.0; 2]);
    assert!(!page.contains("mirrormaker_") && !page.contains("tain_lag_records"), "{page}");
}

#[test]
fn check_knows_an_exporters_file_in_either_form() {
    let flow = Flow::shared();
    let (topic, offsets) = (flow.topic("orders", 1, &[]), flow.name("offsets"));
    let file = Properties::new()
        .with("source.cluster.bootstrap.servers", flow.source.bootstrap())
        .with("source.cluster.alias", &flow.source_alias)
        .with("target.cluster.bootstrap.servers", flow.target.bootstrap())
        .with("target.cluster.alias", &flow.target_alias)
        .with("connect.offset.topic", &offsets)
        .with(format!("connectors.{NAME}"), format!("{topic},absent"));
    let check = || run(tain(&["check"]).arg(scratch_file("application.properties", file.to_string())));

    let refused = check();
    flow.target.create_topic(&offsets, 1, &[]);
    let passed = check().success();

    assert!(refused.code == 1 && refused.stdout.contains(&format!("{offsets} not found")), "{}", refused.stdout);
    assert!(passed.contains("absent") && !passed.contains(&topic), "{passed}");
    flow.source.produce(&topic, numbered(0..4, 1));
    let (_exporter, http) = exporter(&scratch_file("application.properties", file.to_string()), &[]);
    wait_for_lag(&http, NAME, &topic, &[[0, 4, 4]]);
}
