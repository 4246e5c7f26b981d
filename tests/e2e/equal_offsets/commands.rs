//! What `check`, `ready`, `verify`, `status`, `lag` and `seek` say of topics that keep their offsets.

use tain_kafka::admin::{Operation, ResourceType};

use super::*;
use crate::files::{assert_found, check, findings};
use crate::security::broker::{PASSWORD, broker, login};
use crate::security::rights::allow;

/// The report, once it has the findings of these kinds and no others.
#[track_caller]
fn ready_with(operator: &Operator, kinds: &[&str]) -> Value {
    eventually(&format!("the findings {kinds:?}"), || {
        let report: Value = serde_json::from_str(&operator.run("ready", &["--json"]).stdout).unwrap();
        if column(&report["findings"], "kind") == json!(kinds) { Ok(report) } else { Err(report) }
    })
}

#[test]
fn check_refuses_offline_what_cannot_keep_offsets() {
    let found = |lines: &str| {
        let base = "clusters=A,B\nA.bootstrap.servers=127.0.0.1:1\nB.bootstrap.servers=127.0.0.1:2\nA->B.enabled=true";
        check("mm2.properties", format!("{base}\n{lines}"), &["--offline"])
    };
    let router = "A->B.transforms=r\nA->B.transforms.r.type=org.apache.kafka.connect.transforms";
    let both_ways =
        "B->A.enabled=true\nreplication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy";
    for (lines, why) in [
        ("B.exactly.once.source.support=enabled".to_owned(), "exactly-once"),
        ("A->B.producer.override.enable.idempotence=false".to_owned(), "without idempotence"),
        (format!("{router}.TimestampRouter"), "picks a topic for each record"),
        (
            format!("topics=orders\n{both_ways}"),
            "topic orders, tain.offsets=same cannot hold, since the topic is written",
        ),
        (
            format!("topics=a,b\n{router}.RegexRouter\nA->B.transforms.r.regex=.*\nA->B.transforms.r.replacement=all"),
            "topics a, b, tain.offsets=same cannot hold, since several topics are copied to all",
        ),
    ] {
        let (code, report) = found(&format!("tain.offsets=same\n{lines}"));
        assert_found(&report, &["error", "A->B", why]);
        assert_eq!([code, found(&lines).0], [1, 0], "{lines}");
    }
    assert_eq!(findings(&found("tain.offsets=same").1), [""; 0]);
    assert_found(&found("tain.offsets.topics=orders").1, &["warning 5 tain.offsets.topics", "is ignored"]);
}

#[test]
fn check_estimates_the_padding_and_names_other_records_and_missing_rights() {
    let flow = Flow::between(broker(), broker());
    let (head, [twin, other]) =
        (shifted_topic(&flow, "a-head", 2), ["b-twin", "c-other"].map(|it| flow.topic(it, 1, &[])));
    flow.topic("d-translated", 1, &[]);
    for topic in [&twin, &other] {
        flow.source.produce(topic, numbered(0..300, 1));
        let mut copies = flow.source.read(topic);
        copies[299].value.take_if(|_| *topic == other);
        flow.target.create_topic(&flow.remote(topic), 1, &[]);
        flow.target.produce(&flow.remote(topic), copies);
    }
    let settings = same(&flow).with("tain.offsets.topics", flow.name("[abc].*")).with("tain.rate.limit.bytes", 2);
    let checked = |settings: &Properties| check("mm2.properties", settings.to_string(), &[]);

    let (code, report) = checked(&settings);

    assert_eq!(column(&report["flows"][0]["topics"], "keeps_offsets"), json!([true, true, null, null]));
    let padding = json!({"partitions": 2, "offsets": 2 * SHIFT, "bytes": 13, "seconds": 7, "rate_limited": true});
    assert_eq!(report["flows"][0]["padding"], padding);
    assert_found(&report, &["error", &format!("{other}-0: the copy holds other records"), "offset 299"]);
    assert_eq!((code, findings(&report).len()), (1, 1), "{report}");
    assert_found(
        &checked(&settings.clone().with("tain.offsets.topics", "none")).1,
        &["warning", "for no mirrored topic"],
    );

    allow("outsider", ResourceType::Topic, &flow.remote(&flow.name("*")), &[Operation::Write]);
    let outsider = login("SASL", "PLAIN", "outsider", PASSWORD);
    let report = checked(&settings.with_all(outsider.iter().map(|(key, value)| (flow.target_key(key), value)))).1;
    assert_found(&report, &["error", "no Read right", &flow.remote(&head), "to keep offsets"]);
    assert_found(&report, &["error", &format!("no Delete right on topic {},", flow.remote(&head))]);
    assert_found(&report, &["warning", "no Alter right on the cluster", "first transaction"]);
}

#[test]
fn padding_shows_with_its_progress_and_is_not_called_equal() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..20_001, 1));
    flow.source.delete_records(&topic, 0, 20_000);
    // It would take longer than a test may wait.
    let settings = same(&flow).with("tain.rate.limit.bytes", 10);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));

    wait_for_status(&worker, &format!("is padding {topic}-0 ("));

    wait_until("the lag to show it", || run(&tain(&["lag", "--url", &worker.url()])).stdout.contains("padding ("));
    let lag: Value = serde_json::from_str(&run(&tain(&["lag", "--json", "--url", &worker.url()])).stdout).unwrap();
    let partition = &lag["connectors"][0]["partitions"][0];
    assert_eq!([&partition["state"], &partition["padding"]["to"]], [&json!("padding"), &json!(20_000)]);
    assert!(partition["padding"]["at"].as_i64() <= Some(flow.target.end_offsets(&flow.remote(&topic))[0]));
    assert!(worker.http().get("/metrics").text.contains("\ntain_padding_remaining_offsets{"));
    operator.says("ready", &[], 1, &["partition 0: the copy is not fully padded", "of 20000", "equal in 0 of 1 topic"]);
    assert_eq!(operator.json("verify", &["--timeout", "0"], 1)["partitions"][0]["offsets"]["state"], "padding");
    let browser = Browser::start();
    browser.open(&format!("{}/ui/#partitions", worker.url()));
    browser.wait_for_text(".grid .rows .row", &["padding ", "%", &topic]);

    // A failover cannot wait for it, and its applications must not find any.
    operator.json("failover", &[], 0);
    flow.target.produce(&flow.remote(&topic), [Record::new("own")]);
    assert_eq!(Vec::from_iter(flow.target.read(&flow.remote(&topic)).iter().map(Record::value_text)), ["own"]);
    let report: Value = serde_json::from_str(&operator.run("ready", &["--json"]).stdout).unwrap();
    assert_eq!(report["topics"][0]["offsets"], json!({"state": "unequal", "filler_visible": false}));
}

#[test]
fn ready_and_verify_see_filler_and_a_foreign_record_and_a_seek_goes_only_forward() {
    let flow = Flow::shared();
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    let (plain, table) = (shifted_topic(&flow, "a-plain", 1), flow.topic("b-table", 1, &eager));
    flow.source.produce(&plain, numbered(0..10, 1));
    flow.source.produce(&table, [numbered(0..10, 1), numbered(3..6, 1)].concat());
    wait_until("the table to be compacted", || {
        flow.source.produce(&table, [Record::new("roll").with_key(unique("roll"))]);
        flow.source.read(&table)[3].offset == 6
    });
    flow.target.create_topic(&flow.remote(&table), 1, &[eager[0], ("min.compaction.lag.ms", "86400000")]);
    let link = Proxy::to_cluster(flow.source);
    let settings = same(&flow).with("sync.topic.configs.enabled", false);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));

    let verified = operator.verify_clean()["partitions"].clone();
    assert_eq!(column(&verified, "offsets"), json!(vec![json!({"state": "equal", "until": null}); 2]));
    let tombstones = flow.target.read(&flow.remote(&table)).iter().filter(|it| is_filler(it)).count();
    assert_eq!((column(&verified, "filler"), total(&verified, "only_on_target"), tombstones), (json!([null, 3]), 0, 3));
    let offsets = |state, filler_visible| json!({"state": state, "filler_visible": filler_visible});
    let report = ready_with(&operator, &["filler_visible"]);
    assert_eq!(column(&report["topics"], "offsets"), json!([offsets("equal", false), offsets("equal", true)]));
    operator.says("ready", &[], 0, &[&format!("Offsets are equal in 2 topics. Filler is visible in {table}.")]);

    let seek = |to: &'static str| ["--topic", &plain, "--to", to, "--dry-run"];
    operator.says("seek", &seek("earliest"), 2, &["cannot go back to offset 7", "the copy ends at 17"]);
    operator.says("seek", &seek("latest"), 0, &["dry run"]);

    flow.target.set_topic_config(&flow.remote(&table), "min.compaction.lag.ms", None);
    eager.iter().for_each(|(key, value)| flow.target.set_topic_config(&flow.remote(&table), key, Some(value)));
    wait_until("the filler to be compacted away", || {
        flow.source.produce(&table, [Record::new("roll").with_key(unique("roll"))]);
        flow.target.read(&flow.remote(&table))[3].offset == 6
    });
    wait_for_eq("the last copy", flow.source.end_offsets(&table), || flow.target.end_offsets(&flow.remote(&table)));
    ready_with(&operator, &[]);

    assert_eq!(worker.terminate(), 0);
    flow.target.produce(&flow.remote(&plain), [Record::new("foreign")]);
    operator.says("verify", &["--timeout", "0"], 1, &["NOT EQUAL from the copy's offset 17 on", "equal in 1 of 2"]);
    link.cut();
    let unaided = Operator::new(&flow, &settings.with(flow.source_key("bootstrap.servers"), link.bootstrap()));
    let report = unaided.json("ready", &[], 1);
    assert_eq!([&report["verdict"], &report["findings"][1]["kind"]], ["source_down", "unequal_offsets"]);
    assert_eq!(column(&report["topics"], "offsets"), json!([offsets("unequal", false), offsets("equal", false)]));
    assert!(report["findings"][1]["cause"].as_str().unwrap().contains("another producer has written at 17"));
}

#[test]
fn a_copy_that_was_made_with_translated_offsets_is_not_called_equal() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", 1);
    flow.source.produce(&topic, numbered(0..10, 1));
    let (worker, translated) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    let verified = translated.verify_clean();
    assert_eq!(
        [verified["partitions"][0].get("offsets"), ready_with(&translated, &[])["topics"][0].get("offsets")],
        [None; 2]
    );
    assert_eq!(worker.terminate(), 0);

    let operator = Operator::new(&flow, &same(&flow));

    let shifted = "the copy at 0 has its original elsewhere";
    assert_found(&check("mm2.properties", same(&flow).to_string(), &[]).1, &["error", shifted]);
    operator.says("ready", &[], 1, &[shifted, "delete it", "tain.offsets.topics"]);
    assert_eq!(operator.json("verify", &[], 1)["partitions"][0]["offsets"], json!({"state": "unequal", "until": 0}));
}
