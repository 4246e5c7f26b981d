//! Nothing is written twice, whatever becomes of a worker or of a reply.

use std::thread;

use super::*;
use crate::files::{assert_found, check};

const WRITE_TXN_MARKERS: i16 = 27;

/// Strikes each time that more transactions have been copied.
fn strike_under_transactions(flow: &Flow, topic: &str, times: usize, strike: impl Fn() + Sync) {
    let producer = flow.source.producer(&[("transactional.id", topic)]);
    let end = || flow.target.end_offsets(&flow.remote(topic)).iter().sum::<i64>();
    thread::scope(|scope| {
        let striking = scope.spawn(|| {
            for _ in 0..times {
                let before = end().max(2 * SHIFT);
                wait_until("transactions to be copied", || end() > before);
                strike();
            }
        });
        (0..)
            .take_while(|_| !striking.is_finished())
            .for_each(|number| transact(&producer, topic, 2, number..number + 1));
    });
}

#[test]
fn twelve_kills_leave_every_record_at_its_offset() {
    let flow = Flow::shared();
    let (plain, transactional, head) =
        (flow.topic("plain", 2, &[]), shifted_topic(&flow, "txn", 2), flow.topic("head", 1, &[]));
    flow.source.produce_batches(&head, Codec::Zstd, 10_000, std::iter::repeat_n(Record::new("gone"), 200_000));
    flow.source.delete_records(&head, 0, 199_990);
    let traffic = Traffic::start(flow.source, &plain);
    // The limit has the head take many steps, and nothing is committed but at a start.
    let settings = same(&flow).with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let tain = Tain.mirror(&settings.clone().with("tain.rate.limit.bytes", 60_000));

    strike_under_transactions(&flow, &transactional, 12, || {
        tain.kill();
        tain.start_again();
    });

    traffic.stop();
    tain.kill();
    tain.rewrite_settings(&settings);
    tain.start_again();
    [plain, transactional, head].iter().for_each(|topic| assert_equal(&flow, topic));
}

#[test]
fn a_crash_of_the_target_repeats_no_marker_and_brings_no_padding_back() {
    let target = Cluster::start();
    let flow = Flow::between(shared::a(), &target);
    let topic = shifted_topic(&flow, "txn", 2);
    let _tain = Tain.mirror(&same(&flow));
    strike_under_transactions(&flow, &topic, 1, || {
        target.broker(0).kill();
        target.start_broker(0);
    });
    assert_equal(&flow, &topic);
}

#[test]
fn a_lost_reply_repeats_no_record_padding_or_marker() {
    let flow = Flow::shared();
    let (topic, link) = (shifted_topic(&flow, "orders", 1), Proxy::to_cluster(flow.target));
    let (copy, producer) = (flow.remote(&topic), flow.source.producer(&[("transactional.id", &topic)]));
    // The zstd frame of the padding.
    let padding = link.swallow_response(PRODUCE, [0x28, 0xb5, 0x2f, 0xfd]);
    transact(&producer, &topic, 1, 0..1);
    let _tain = Tain.mirror(&same(&flow).with(flow.target_key("bootstrap.servers"), link.bootstrap()));
    assert_equal(&flow, &topic);

    let marker = link.swallow_response(WRITE_TXN_MARKERS, &copy);
    let record = link.swallow_response(PRODUCE, "value-5");
    transact(&producer, &topic, 1, 1..9);
    assert_equal(&flow, &topic);
    assert_eq!([padding, marker, record].map(|hits| hits.count()), [1; 3]);
}

#[test]
fn records_that_the_source_deletes_before_they_are_copied_shift_no_other_and_too_many_block() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let tain = Tain.mirror(&same(&flow));
    assert_equal(&flow, &topic);
    tain.kill();

    flow.source.produce(&topic, numbered(10..2000, 1));
    flow.source.delete_records(&topic, 0, 1990);
    tain.start_again();

    let copies = flow.target.wait_for_records(&flow.remote(&topic), 20);
    assert_eq!(copies[10..], flow.source.read(&topic));
    assert!(wait_for_problem(&tain, "data_lost")["cause"].as_str().unwrap().contains("offsets 10 to 1989"));

    tain.kill();
    flow.source.produce_batches(&topic, Codec::Zstd, 50_000, std::iter::repeat_n(Record::new(""), 1_000_002));
    flow.source.delete_records(&topic, 0, 1_002_001);
    let too_many = "offsets 2000 to 1002000, and they are too many to fill";
    assert_found(&check("mm2.properties", same(&flow).to_string(), &[]).1, &["error", too_many]);
    tain.start_again();
    tain.wait_for_log(&[too_many]);
    assert_eq!(flow.target.end_offsets(&flow.remote(&topic)), [2000]);
}
