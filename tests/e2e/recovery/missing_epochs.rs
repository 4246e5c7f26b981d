//! A source whose leader does not know the last leader epoch that was copied.

use std::fs::OpenOptions;

use super::*;

#[test]
fn a_replica_that_was_rebuilt_from_a_compacted_log_is_told_from_one_that_lost_its_tail() {
    let source = Cluster::builder().brokers(2).one_controller().start();
    let flow = Flow::between(&source, shared::b());
    let topics = ["rebuilt", "truncated"].map(|stem| flow.name(stem));
    let [rebuilt, truncated] = &topics;
    // The new broker copies the log afresh, and starts a leader epoch.
    let move_to = |topics: &[String], broker: i32| {
        topics.iter().for_each(|topic| source.reassign(topic, &[vec![broker]]));
        for topic in topics {
            wait_until("the move", || source.replicas(topic) == [[broker]] && source.leaders(topic) == [broker]);
        }
    };
    // The cleaner would keep an idempotent producer's last batch, and with it the epoch.
    let write = |topic: &str, words: &str| {
        let records = words.split(' ').map(|word| Record::new(word).with_key(&word[..1]));
        source.producer(&[("enable.idempotence", "false")]).send(topic, records);
    };
    let copied = |topic: &str, last: &str| {
        let has_last = |copies: &[Record]| copies.iter().any(|copy| copy.value_text() == last);
        let copies = values(&flow.target.read_until(&flow.remote(topic), last, has_last));
        Vec::from_iter(copies.into_iter().filter(|word| !word.starts_with('r'))).join(" ")
    };
    source.create_topic_with_replicas(rebuilt, 1, 1, &[("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")]);
    source.create_topic_with_replicas(truncated, 1, 1, &[]);
    move_to(&topics, 0);
    topics.iter().for_each(|topic| write(topic, "a1 b1"));
    move_to(&topics, 1);
    let kept: usize = source.batches(truncated, 0).iter().map(|batch| batch.bytes.len()).sum();
    topics.iter().for_each(|topic| write(topic, "k1 l1"));
    let tain = Tain.mirror(&flow.settings().with("sync.topic.configs.enabled", false));
    topics.iter().for_each(|topic| drop(flow.assert_mirrored(topic)));
    assert_eq!(tain.terminate(), 0);

    move_to(&topics[..1], 0);
    source.broker(1).kill();
    let segment = source.log_dir(1).join(format!("{truncated}-0/00000000000000000000.log"));
    OpenOptions::new().write(true).open(segment).unwrap().set_len(kept as u64).unwrap();
    write(rebuilt, "k2 l2");
    source.set_topic_config(rebuilt, "cleanup.policy", Some("compact"));
    wait_until("the copied epoch to be compacted away", || {
        write(rebuilt, "roll");
        source.batches(rebuilt, 0).iter().all(|batch| !(2..4).contains(&batch.base_offset()))
    });
    source.start_broker(1);
    move_to(&topics[..1], 1);
    write(rebuilt, "z1");
    write(truncated, "x1 y1 z1");
    tain.start_again();

    assert_eq!(copied(rebuilt, "z1"), "a1 b1 k1 l1 k2 l2 z1");
    assert_eq!(copied(truncated, "z1"), "a1 b1 k1 l1 x1 y1 z1");
    tain.wait_for_log(&[truncated, "source's log was truncated at offset 2"]);
    assert_eq!(tain.log_lines(&[rebuilt, "was truncated"]), [""; 0]);
}
