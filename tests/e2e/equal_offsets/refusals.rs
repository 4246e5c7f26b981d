//! What cannot keep its offsets is refused before it is written, or blocks where equality ends.

use super::*;

#[track_caller]
fn wait_for_refusal(tain: &Worker, partition: &str, cause: &str) {
    tain.wait_for_log(&[partition, cause, "tain.offsets.topics"]);
    wait_for_problem(tain, "unequal_offsets");
}

#[test]
fn a_target_that_holds_other_records_is_left_as_it_is_and_one_that_holds_the_same_is_continued() {
    let flow = Flow::shared();
    let [other, shifted, equal] =
        [flow.topic("other", 1, &[]), shifted_topic(&flow, "shifted", 1), flow.topic("equal", 1, &[])];
    [&shifted, &equal].iter().for_each(|topic| flow.source.produce(topic, numbered(0..5, 1)));
    let tain = Tain.mirror(&brisk(&flow));
    [&shifted, &equal].iter().for_each(|topic| _ = flow.assert_mirrored(topic));
    tain.terminate();
    flow.target.wait_for_topic(&flow.remote(&other));
    flow.target.produce(&flow.remote(&other), [Record::new("local")]);
    [&other, &shifted, &equal].iter().for_each(|topic| flow.source.produce(topic, numbered(5..9, 1)));

    tain.rewrite_settings(&same(&flow));
    tain.start_again();

    wait_for_refusal(&tain, &other, "already holds other records than the source's, from offset 0 on");
    wait_for_refusal(&tain, &shifted, "holds copies at other offsets");
    assert_equal(&flow, &equal);
    assert_eq!([&other, &shifted].map(|topic| flow.target.end_offsets(&flow.remote(topic))[0]), [1, 5]);
}

#[test]
fn a_setting_that_cannot_keep_offsets_writes_nothing() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", 1);
    flow.source.produce(&topic, numbered(0..5, 1));
    let tain = Tain.mirror(&same(&flow).with(flow.target_key("exactly.once.source.support"), "enabled"));
    wait_for_refusal(&tain, &topic, "since exactly-once");
    tain.terminate();
    tain.rewrite_settings(&same(&flow).with(flow.target_key("producer.enable.idempotence"), false));
    tain.start_again();
    wait_for_refusal(&tain, &topic, "since without idempotence");
    assert_eq!(flow.target.end_offsets(&flow.remote(&topic)), [0]);
}

#[test]
fn a_foreign_write_blocks_its_partition_and_both_ways_out_work() {
    let flow = Flow::shared();
    let [busy, idle, unseen] = ["busy", "idle", "unseen"].map(|stem| flow.topic(stem, 1, &[]));
    [&busy, &idle, &unseen].iter().for_each(|topic| flow.source.produce(topic, numbered(0..5, 1)));
    let tain = Tain.mirror(&same(&flow));
    [&busy, &idle, &unseen].iter().for_each(|topic| assert_equal(&flow, topic));
    let write_both = |topic: &str| {
        flow.target.produce(&flow.remote(topic), [Record::new("foreign")]);
        flow.source.produce(topic, numbered(5..9, 1));
    };

    write_both(&busy);
    flow.target.produce(&flow.remote(&idle), [Record::new("foreign")]);
    [&busy, &idle].iter().for_each(|topic| wait_for_refusal(&tain, topic, "equal only below 5: another writer"));
    tain.kill();
    write_both(&unseen);
    tain.start_again();
    wait_for_refusal(&tain, &unseen, "equal only below 5: another writer");
    assert_eq!(flow.target.end_offsets(&flow.remote(&unseen)), [6]);

    tain.terminate();
    flow.target.delete_topic(&flow.remote(&unseen));
    tain.rewrite_settings(&same(&flow).with("tain.offsets.topics", &unseen));
    tain.start_again();
    assert_equal(&flow, &unseen);
    flow.source.produce(&busy, numbered(9..10, 1));
    let mut copies = flow
        .target
        .read_until(&flow.remote(&busy), "the last record", |it| it.iter().any(|it| it.value_text() == "value-9"));
    assert_eq!(copies.remove(5).value_text(), "foreign");
    assert_each_once(&copies, 0..10);
}

#[test]
fn a_source_that_is_made_again_blocks_rather_than_pass_over_its_first_records() {
    let flow = Flow::shared();
    let topics @ [_, headless] = &["whole", "headless"].map(|stem| flow.topic(stem, 1, &[]));
    topics.iter().for_each(|topic| flow.source.produce(topic, numbered(0..5, 1)));
    let tain = Tain.mirror(&same(&flow));
    topics.iter().for_each(|topic| assert_equal(&flow, topic));
    tain.kill();

    for topic in topics {
        flow.source.delete_topic(topic);
        flow.source.create_topic(topic, 1, &[]);
        flow.source.produce(topic, numbered(100..120, 1));
    }
    flow.source.delete_records(headless, 0, 10);
    tain.start_again();

    for topic in topics {
        wait_for_refusal(&tain, topic, "equal only below 0: the source no longer has what was copied");
        assert_eq!(flow.target.end_offsets(&flow.remote(topic)), [5]);
    }
}

#[test]
fn two_topics_that_a_transform_sends_to_one_are_refused() {
    let flow = Flow::shared();
    let (topics, merged) = (["east", "west"].map(|stem| flow.topic(stem, 1, &[])), flow.remote(&flow.name("all")));
    topics.iter().for_each(|topic| flow.source.produce(topic, numbered(0..5, 1)));
    let router = [
        ("type", "org.apache.kafka.connect.transforms.RegexRouter"),
        ("regex", ".*(east|west)"),
        ("replacement", &merged),
    ];
    let settings = same(&flow).with(flow.key("transforms"), "r").with(flow.key("tasks.max"), 1);
    let tain =
        Tain.mirror(&settings.with_all(router.map(|(key, value)| (flow.key(&format!("transforms.r.{key}")), value))));
    topics.iter().for_each(|topic| wait_for_refusal(&tain, &format!("partition {topic}"), "is copied to"));
    assert_eq!(flow.target.end_offsets(&merged), [0]);
}
