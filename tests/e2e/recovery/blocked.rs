//! A record that the target refuses holds back its own partition, and no other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Sets `config` on the copy, writes `poison` in the middle of a batch, and lifts `config` again.
fn assert_blocks_until_lifted(settings: fn(&Flow) -> Properties, config: (&str, &str), poison: Record, kind: &str) {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    let remote = flow.remote(&topic);
    flow.target.create_topic(&remote, 2, &[config]);
    let mut records: Vec<_> = named("r", 9).into_iter().map(|record| record.with_key("k")).collect();
    records[6] = poison;
    flow.source.produce_batches(&topic, Codec::Lz4, records.len(), records);

    let tain = Tain.mirror(&settings(&flow).with("sync.topic.configs.enabled", false));

    let problem = wait_for_problem(&tain, kind);
    assert_eq!(problem["subject"], format!("partition {topic}-0"));
    assert!(problem["cause"].as_str().unwrap().contains("offset 6"), "{problem}");
    assert!(problem["remedy"].as_str().unwrap().contains(config.0), "{problem}");
    flow.source.produce(&topic, [Record::new("elsewhere").with_key("k").in_partition(1)]);
    assert_eq!(values(&flow.target.wait_for_records(&remote, 7)), ["r0", "r1", "r2", "r3", "r4", "r5", "elsewhere"]);

    flow.target.set_topic_config(&remote, config.0, None);
    flow.assert_mirrored(&topic);
    wait_until("the problem to end", || problems(&tain).is_some_and(|problems| problems.is_empty()));
}

#[test]
fn a_null_key_bound_for_a_compacted_topic_blocks_its_partition() {
    assert_blocks_until_lifted(
        |flow| flow.settings(),
        ("cleanup.policy", "compact"),
        Record::new("keyless"),
        "invalid_record",
    );
}

#[test]
fn a_timestamp_that_the_target_refuses_blocks_its_partition() {
    let ancient = Record::new("ancient").with_timestamp(1);
    assert_blocks_until_lifted(
        |flow| flow.settings(),
        ("message.timestamp.before.max.ms", "86400000"),
        ancient,
        "invalid_timestamp",
    );
}

#[test]
fn under_exactly_once_a_record_over_the_targets_limit_blocks_only_its_partition() {
    let large = Record::new(events(0..20, 1).map(|event| event.value_text()).collect::<String>());
    assert_blocks_until_lifted(exactly_once, ("max.message.bytes", "1000"), large, "record_too_large");
}

#[test]
fn a_record_over_the_users_max_request_size_blocks_its_partition() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, [Record::new("before"), Record::new([b'x'; 30_000]), Record::new("behind")]);

    let tain = Tain.mirror(&flow.settings().with(flow.key("producer.override.max.request.size"), 20_000));

    let problem = wait_for_problem(&tain, "record_too_large");
    assert!(problem["cause"].as_str().unwrap().contains("offset 1 "), "{problem}");
    assert!(problem["remedy"].as_str().unwrap().contains("max.request.size from 20000"), "{problem}");
    assert_eq!(values(&flow.target.read(&flow.remote(&topic))), ["before"]);
}

#[test]
fn under_exactly_once_an_unanswered_write_is_named_as_what_holds_up_its_task() {
    let flow = Flow::shared();
    let topics = ["silent", "sound"].map(|stem| flow.topic(stem, 1, &[]));
    let target = Proxy::to_cluster(flow.target);
    let tain = Tain.mirror(&exactly_once(&flow).with(flow.target_key("bootstrap.servers"), target.bootstrap()));
    let write = |stem| topics.iter().for_each(|topic| flow.source.produce(topic, named(stem, 3)));
    write("before");
    topics.iter().for_each(|topic| drop(flow.assert_mirrored(topic)));

    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    target.intercept(move |exchange| {
        let is_meant = exchange.api_key == PRODUCE && exchange.request.windows(6).any(|bytes| bytes == b"during");
        if is_meant && !mended.load(Ordering::Relaxed) { Verdict::Swallow } else { Verdict::Deliver }
    });
    flow.source.produce(&topics[0], named("during", 3));

    tain.wait_for_log(&["WARN", "ending the transaction", &format!("{}-0", topics[0]), "other partitions wait too"]);
    is_mended.store(true, Ordering::Relaxed);
    write("after");
    topics.iter().for_each(|topic| drop(flow.assert_mirrored(topic)));
}
