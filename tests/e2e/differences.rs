//! The rows of `docs/reference/differences-from-java.md` on what is held back and what is skipped.

use crate::support::*;

#[track_caller]
fn wait_for_problem(tain: &Worker, parts: &[&str]) {
    wait_until(&format!("a problem with {parts:?}"), || {
        let reports = tain.http().poll("/tain/v1/connectors/MirrorSourceConnector").unwrap_or_default();
        let instances = reports["instances"].as_array().into_iter().flatten();
        let mut problems = instances.flat_map(|instance| instance["problems"].as_array().into_iter().flatten());
        problems.any(|problem| parts.iter().all(|part| problem.to_string().contains(part)))
    });
}

#[test]
fn what_must_not_be_passed_over_holds_its_partition_and_is_named() {
    let flow = Flow::shared();
    let topics = ["refused", "overtaken", "recreated", "hanging", "sound"].map(|stem| flow.topic(stem, 1, &[]));
    let [refused, overtaken, recreated, hanging, sound] = &topics;
    flow.target.create_topic(&flow.remote(refused), 1, &[("cleanup.policy", "compact")]);
    topics.iter().for_each(|topic| flow.source.produce(topic, [Record::new("first").with_key("k")]));
    let settings = flow
        .settings()
        .with("errors.tolerance", "all")
        .with("sync.topic.configs.enabled", false)
        .with_all(["tain.on.data.loss", "tain.on.topic.recreated"].map(|key| (key, "block")));
    let tain = Tain.mirror(&settings);
    topics.iter().for_each(|topic| drop(flow.assert_mirrored(topic)));
    assert_eq!(tain.terminate(), 0);

    flow.source.produce(refused, [Record::new("keyless"), Record::new("behind").with_key("k")]);
    flow.source.produce(overtaken, numbered(0..10, 1));
    flow.source.delete_records(overtaken, 0, 5);
    flow.source.delete_topic(recreated);
    flow.source.create_topic(recreated, 1, &[]);
    let id = flow.name("forgetful");
    let producer = flow.source.producer(&[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
    producer.begin();
    producer.send(hanging, [Record::new("undecided")]);
    [recreated, sound].into_iter().for_each(|topic| flow.source.produce(topic, numbered(0..10, 1)));
    tain.start_again();

    flow.assert_mirrored(sound);
    wait_for_problem(&tain, &[refused, "invalid_record"]);
    wait_for_problem(&tain, &[overtaken, "data_lost", "offsets 1 to 4"]);
    wait_for_problem(&tain, &[recreated, "topic_recreated"]);
    wait_for_problem(&tain, &[hanging, "open_transaction", &id]);
    for topic in [refused, overtaken, recreated, hanging] {
        assert_eq!(flow.target.end_offsets(&flow.remote(topic)), [1], "{topic}");
    }
    producer.abort();
}

#[test]
fn skipped_records_are_logged_as_errors_log_says_and_never_with_their_contents() {
    for (is_logged, lines, with_time) in [(false, 3, 0), (true, 5, 5)] {
        let flow = Flow::shared();
        let topic = flow.topic("orders", 1, &[]);
        // JsonConverter refuses a mirrored tombstone.
        let refused = Record::default().with_key("hunter2").with_timestamp(1_600_000_000_123);
        flow.source.produce(&topic, vec![refused; 5].into_iter().chain([Record::new("kept")]));
        let settings = flow
            .settings()
            .with("value.converter", "org.apache.kafka.connect.json.JsonConverter")
            .with("errors.tolerance", "all")
            .with_all(["errors.log.enable", "errors.log.include.messages"].map(|key| (key, is_logged)));

        let tain = Tain.mirror(&settings);

        assert_eq!(flow.target.wait_for_records(&flow.remote(&topic), 1).len(), 1);
        assert_eq!(tain.terminate(), 0);
        assert_eq!(tain.log_lines(&["WARN", "skipped a record", &topic, "value.converter"]).len(), lines);
        assert_eq!(tain.log_lines(&["skipped", "timestamp 1600000000123"]).len(), with_time);
        assert!(!tain.log().contains("hunter2"));
    }
}
