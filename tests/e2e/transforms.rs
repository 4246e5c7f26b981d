//! Transforms, predicates and converters, beside a Java worker that runs the same connectors.

use std::thread;

use serde_json::{Map, Value};

use crate::support::*;

const TRANSFORMS: &str = "org.apache.kafka.connect.transforms";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
/// 2024-12-30, a Monday in the first week of 2025.
const TIME: i64 = 1_735_516_867_089;

const LITERALS: [&str; 22] = [
    "text",
    "007",
    "-300",
    "70000",
    "5e9",
    "1.0",
    "1.50",
    "1E-5",
    "12345678.9",
    "1e39",
    ".5",
    "1.2.3",
    "10:30",
    "true",
    "TRUE",
    "null",
    "",
    "a,b",
    "é\"\\",
    "[1, 300]",
    "[a]",
    r#"{"dc": "east"}"#,
];
const TIMES: [&str; 3] = ["2020-01-02", "12:34:56.789Z", "2020-01-02T12:34:56.789Z"];

/// One connector's own keys, and what the names of the topics that it writes end in.
struct Case {
    keys: Properties,
    endings: Vec<&'static str>,
}

/// Adds a transform or a predicate to the list that `keys` has of them.
fn add(keys: Properties, list: &str, alias: &str, class: &str, settings: &[(&str, &str)]) -> Properties {
    let aliases = keys.get(list).map_or(alias.to_owned(), |earlier| format!("{earlier},{alias}"));
    keys.with(list, aliases)
        .with(format!("{list}.{alias}.type"), format!("{TRANSFORMS}.{class}"))
        .with_all(settings.iter().map(|(key, value)| (format!("{list}.{alias}.{key}"), value)))
}

fn inserting(keys: Properties, literals: &[&str]) -> Properties {
    literals.iter().fold(keys, |keys, literal| {
        let alias = unique("insert");
        add(keys, "transforms", &alias, "InsertHeader", &[("header", "inserted"), ("value.literal", literal)])
    })
}

fn routers_and_filters() -> Case {
    let keys = Properties::new().with("header.converter", "org.apache.kafka.connect.storage.SimpleHeaderConverter");
    let mut keys = inserting(inserting(keys, &LITERALS), &TIMES);
    let pattern = "yyMMdd_YYYY.w.W.D.F.EEE.MMMM_hhkkKKa.mmss.SSS'T'zX";
    let steps: [(_, _, _, &[_]); 8] = [
        ("predicates", "dead", "predicates.RecordIsTombstone", &[]),
        ("predicates", "marked", "predicates.HasHeaderKey", &[("name", "mark")]),
        ("predicates", "renamed", "predicates.TopicNameMatches", &[("pattern", r".*_x")]),
        ("transforms", "bury", "Filter", &[("predicate", "dead")]),
        (
            "transforms",
            "rename",
            "RegexRouter",
            &[("regex", r"(?<all>[\w-.]+)"), ("replacement", "${all}_x"), ("predicate", "marked")],
        ),
        ("transforms", "date", "TimestampRouter", &[("timestamp.format", pattern), ("predicate", "renamed")]),
        (
            "transforms",
            "note",
            "InsertHeader",
            &[("header", "plain"), ("value.literal", "1"), ("predicate", "marked"), ("negate", "true")],
        ),
        ("transforms", "unmark", "DropHeaders", &[("headers", "mark, absent")]),
    ];
    for (list, alias, class, settings) in steps {
        keys = add(keys, list, alias, class, settings);
    }
    Case { keys, endings: vec!["", "_x-241230_2025.1.5.365.5.Mon.December_122400AM.0107.089TUTCZ"] }
}

fn json_with_schemas() -> Case {
    let converters = ["key", "value", "header"].map(|part| (format!("{part}.converter"), JSON));
    let keys = Properties::new().with_all(converters).with("errors.tolerance", "all");
    Case { keys: inserting(inserting(keys, &LITERALS), &TIMES), endings: vec![""] }
}

/// Java's StringConverter would spoil the records' own headers, so they are dropped.
fn bare_json_and_strings() -> Case {
    let keys = Properties::new()
        .with("key.converter", JSON)
        .with("key.converter.schemas.enable", false)
        .with("header.converter", "org.apache.kafka.connect.storage.StringConverter");
    let keys = add(keys, "transforms", "strip", "DropHeaders", &[("headers", "mark,h")]);
    Case { keys: inserting(keys, &LITERALS), endings: vec![""] }
}

fn records() -> [Record; 6] {
    let headed = Record::new("v").with_key("k").with_header("h", Some(b"\xff\0")).with_header("h", None);
    let records = [
        headed.clone().with_header("h", Some(b"")),
        headed.with_header("mark", Some(b"1")),
        Record::default().with_key("tombstone"),
        Record::new("").with_key(""),
        Record::new("last but one").with_header("mark", None),
        Record::new("last"),
    ];
    records.map(|record| record.with_timestamp(TIME))
}

/// Starts a connector that mirrors `topic` under a name of its own, and returns that name.
fn mirror(worker: &Worker, flow: &Flow, topic: &str, keys: &Properties) -> String {
    let alias = unique("case");
    let config = keys
        .clone()
        .with("connector.class", "org.apache.kafka.connect.mirror.MirrorSourceConnector")
        .with("source.cluster.alias", &alias)
        .with("source.cluster.bootstrap.servers", flow.source.bootstrap())
        .with("target.cluster.bootstrap.servers", flow.target.bootstrap())
        .with("topics", topic)
        .with_all(
            ["heartbeats.replication", "emit.offset-syncs", "sync.topic.acls"]
                .map(|job| (format!("{job}.enabled"), false)),
        )
        .with_all(["replication.factor", "topic.creation.default.replication.factor"].map(|key| (key, 1)))
        .with("topic.creation.default.partitions", 1);
    let config = Value::Object(config.iter().map(|(key, value)| (key.to_owned(), value.into())).collect::<Map<_, _>>());
    // Java answers 409 while it rebalances.
    eventually("the connector to be accepted", || {
        let reply = worker.http().put(&format!("/connectors/{alias}/config"), &config);
        if reply.status < 300 { Ok(()) } else { Err(reply.json()) }
    });
    format!("{alias}.{topic}")
}

#[test]
#[ignore = "--compat"]
fn transforms_and_converters_give_javas_bytes() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, records());
    let cases = [routers_and_filters(), json_with_schemas(), bare_json_and_strings()];
    // Filtered and routed apart; less the tombstone that JSON refuses; all.
    let counts = [3, 2, 5, 6];
    let outputs = |engine: Engine| {
        let worker = engine.worker(&worker_settings(flow.target));
        let copies = cases.each_ref().map(|case| mirror(&worker, &flow, &topic, &case.keys));
        let topics = cases
            .iter()
            .zip(&copies)
            .flat_map(|(case, copy)| case.endings.iter().map(move |end| format!("{copy}{end}")));
        let read = |(topic, count): (String, usize)| flow.target.wait_for_records(&topic, count);
        (topics.zip(counts).map(read).collect::<Vec<_>>(), worker.log())
    };

    let ((java, _), (tain, log)) = thread::scope(|scope| {
        let java = scope.spawn(|| outputs(Java(Version::V4_3)));
        let tain = outputs(Tain);
        (java.join().unwrap(), tain)
    });

    for (expected, actual) in java.iter().zip(&tain) {
        assert_same_records(expected, actual);
    }
    assert!(log.contains("header values are base64-encoded") && log.contains("1 skipped so far"), "{log}");
}

#[test]
fn a_router_and_a_filter_for_other_topics_leave_batches_unopened() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce_batches(&topic, Codec::Zstd, 200, events(0..600, 1));
    let keys = add(Properties::new(), "predicates", "logs", "predicates.TopicNameMatches", &[("pattern", ".*logs")]);
    let keys = add(keys, "transforms", "drop", "Filter", &[("predicate", "logs")]);
    let keys = add(keys, "transforms", "bare", "RegexRouter", &[("regex", "[^.]*[.](.*)"), ("replacement", "$1-copy")]);
    let settings = flow
        .settings()
        .with_all(keys.iter().map(|(key, value)| (flow.key(key), value)))
        .with("value.converter", "org.apache.kafka.connect.storage.StringConverter");

    let _tain = Tain.mirror(&settings);

    let copy = format!("{topic}-copy");
    assert_same_records(&flow.source.read(&topic), &flow.target.wait_for_records(&copy, 600));
    let payloads = |cluster: &Cluster, topic| -> Vec<_> {
        cluster.batches(topic, 0).iter().map(|batch| batch.payload().to_vec()).collect()
    };
    assert!(payloads(flow.source, &topic) == payloads(flow.target, &copy), "the batches were rebuilt");
}

#[test]
fn a_record_that_a_converter_refuses_is_named_and_not_passed_over() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, [Record::default().with_key("tombstone"), Record::new("after")]);

    let tain = Tain.mirror(&flow.settings().with("value.converter", JSON));

    tain.wait_for_log(&[&format!("{topic}-0"), "value.converter", "cannot write a null"]);
    assert_eq!(flow.target.read(&flow.remote(&topic)), []);
}
