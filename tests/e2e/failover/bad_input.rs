//! A command that cannot be obeyed says why, and changes nothing.

use super::*;

#[test]
fn what_is_unknown_is_named_beside_what_is_known() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 2, &[]), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..4, 2));
    flow.source.commit(&group, &topic, &[(0, 1)]);
    let operator = Operator::new(&flow, &flow.settings());
    let known_flow = operator.flow.clone().unwrap();

    for (name, fault) in [(Some("X->Y"), "unknown flow 'X->Y'"), (Some("X-"), "unquoted"), (None, "--flow is missing")]
    {
        let lost = Operator { file: operator.file.clone(), flow: name.map(str::to_owned) };
        lost.says("failover", &[], 2, &[fault, &known_flow]);
    }
    operator.says("translate", &["--group", "nobody"], 2, &["unknown group \"nobody\"", &group]);
    for command in ["failover", "failback"] {
        operator.says(command, &["--groups", &format!("{group},nobody")], 2, &["unknown group \"nobody\"", &group]);
        operator.says(command, &["--groups", ""], 2, &["unknown group \"\""]);
        operator.says(command, &["--topics", "nothing"], 2, &["unknown topic \"nothing\"", &topic]);
        operator.says(command, &["--drain", "--timeout", "soon"], 2, &["such as 90s"]);
    }
    operator.says("verify", &["--topics", "("], 2, &["neither a topic nor a pattern"]);
    let seek =
        |arguments: &[&str], fault| operator.says("seek", &[&["--topic", &topic], arguments].concat(), 2, &[fault]);
    seek(&["--to", "1"], "add --partition");
    seek(&["--to", "1", "--partition", "2"], "has no partition 2");
    seek(&["--to", "3", "--partition", "0"], "starts at 0 and ends at 2");
    seek(&["--to", &format!("group:{group}")], "has no commit on");
    seek(&["--to", "yesterday"], "expected an offset");
    operator.says("translate", &["--group", &group], 1, &["has not begun to copy"]);
    assert!(!flow.target.has_topic(&map_topic(&flow)));
}

#[test]
fn a_connectors_references_need_its_workers_file() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let secrets = scratch_file("secrets.properties", format!("source={}", flow.source.bootstrap()));
    let reference = format!("${{file:{}:source}}", secrets.display());
    let connector = flow.source_connector(json!({"source.cluster.bootstrap.servers": reference}));
    let operator = Operator { file: scratch_file("mirror.json", connector.to_string()), flow: None };
    let worker = worker_settings(flow.target)
        .with("config.providers", "file")
        .with("config.providers.file.class", "org.apache.kafka.common.config.provider.FileConfigProvider");
    let worker = scratch_file("worker.properties", worker.to_string());
    let seek = ["--topic", &topic, "--to", "latest", "--dry-run"];

    operator.says("seek", &seek, 2, &["mirror.json:1: source.cluster.bootstrap.servers", "--worker"]);
    operator.says("seek", &[&seek[..], &["--worker", worker.to_str().unwrap()]].concat(), 0, &[&topic]);
}

#[test]
fn a_map_of_a_newer_format_is_refused() {
    // Such a map rightly holds up `tain.copy=local`, which other tests run on the newer shared brokers.
    let flow = Flow::between(shared::a(), shared::v3_9());
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    flow.source.commit(&group, &topic, &[(0, 0)]);
    flow.target.create_topic(&map_topic(&flow), 1, &[]);
    flow.target.produce(&map_topic(&flow), [Record::new(r#"{"version":2}"#).with_key(r#"{"mark":"flow"}"#)]);
    let operator = Operator::new(&flow, &flow.settings());

    let seek = ["--topic", &topic, "--to", "latest"];
    let commands: [(_, &[&str]); 5] =
        [("translate", &["--group", &group]), ("failover", &[]), ("failback", &[]), ("verify", &[]), ("seek", &seek)];
    for (command, arguments) in commands {
        operator.says(command, arguments, 1, &[&map_topic(&flow), "format version 2", "upgrade"]);
    }
    assert_eq!(flow.target.end_offsets(&map_topic(&flow)), [1]);
}

#[test]
fn with_no_source_and_no_map_there_is_nothing_to_fail_over() {
    let flow = Flow::shared();
    let proxy = Proxy::to_cluster(flow.source);
    proxy.cut();
    let settings = flow.settings().with(flow.source_key("bootstrap.servers"), proxy.bootstrap());

    Operator::new(&flow, &settings).says("failover", &[], 1, &["has no offset map", &map_topic(&flow)]);

    assert!(!flow.target.has_topic(&map_topic(&flow)));
}
