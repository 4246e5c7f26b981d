//! Batches that are split, merged or compressed anew keep their records.

use std::time::Duration;

use super::*;

const SMALL_LIMIT: usize = 8000;

/// Settings under which the target keeps the limit that the test gives it.
fn without_config_sync(flow: &Flow) -> Properties {
    flow.settings().with("sync.topic.configs.enabled", false)
}

fn limit_the_copy(flow: &Flow, topic: &str, partitions: usize) {
    flow.target.create_topic(&flow.remote(topic), partitions, &[("max.message.bytes", &SMALL_LIMIT.to_string())]);
}

#[test]
fn batches_over_the_targets_limit_are_split() {
    let flow = Flow::shared();
    let topics = Codec::ALL.map(|codec| {
        let topic = flow.topic(codec.name(), 1, &[]);
        flow.source.produce_batches(&topic, codec, 500, events(0..1000, 1));
        assert!(flow.source.batches(&topic, 0).iter().all(|batch| batch.bytes.len() > 4 * SMALL_LIMIT));
        limit_the_copy(&flow, &topic, 1);
        (codec, topic)
    });

    let _tain = Tain.mirror(&without_config_sync(&flow));

    for (codec, topic) in topics {
        flow.assert_mirrored(&topic);
        assert_all_use(codec, &copied_batches(&flow, &topic));
    }
}

#[test]
fn a_limit_that_drops_while_copying_is_learnt_from_the_broker() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce_batches(&topic, Codec::Lz4, 200, events(0..200, 1));
    let _tain = Tain.mirror(&without_config_sync(&flow));
    flow.assert_mirrored(&topic);

    flow.target.set_topic_config(&flow.remote(&topic), "max.message.bytes", Some(&SMALL_LIMIT.to_string()));
    flow.source.produce_batches(&topic, Codec::Lz4, 200, events(200..2000, 1));

    flow.assert_mirrored(&topic);
    assert!(copied_batches(&flow, &topic).last().unwrap().bytes.len() <= SMALL_LIMIT);
}

#[test]
fn a_record_over_the_targets_limit_blocks_its_partition_until_the_limit_is_raised() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    let remote = flow.remote(&topic);
    limit_the_copy(&flow, &topic, 2);
    let too_large = Record::new(vec![b'x'; 2 * SMALL_LIMIT]);
    flow.source.produce_batches(&topic, Codec::None, 3, [Record::new("before"), too_large, Record::new("behind")]);

    let tain = Tain.mirror(&without_config_sync(&flow));

    tain.wait_for_log(&[&format!("{topic}-0"), "max.message.bytes"]);
    flow.source.produce(&topic, [Record::new("elsewhere").in_partition(1)]);
    wait_for_eq("all that fits", [1, 1], || flow.target.end_offsets(&remote));
    flow.target.set_topic_config(&remote, "max.message.bytes", None);
    flow.assert_mirrored(&topic);
}

#[test]
fn small_batches_are_merged_and_large_ones_between_them_are_not() {
    let flow = Flow::shared();
    let topic = flow.topic("clicks", 1, &[]);
    flow.source.produce_batches(&topic, Codec::None, 1, events(0..200, 1).chain(awkward_records()));
    flow.source.produce_batches(&topic, Codec::None, LARGE_BATCH, events(200..200 + LARGE_BATCH, 1));
    flow.source.produce_batches(&topic, Codec::Zstd, 2, events(400..600, 1));
    let large = flow.source.batches(&topic, 0).into_iter().max_by_key(Batch::record_count).unwrap();

    let _tain = Tain.mirror(&flow.settings());

    flow.assert_mirrored(&topic);
    let copies = copied_batches(&flow, &topic);
    assert!(copies.len() < 20, "{copies:?}");
    assert!(copies.iter().any(|copy| copy.payload() == large.payload()), "{copies:?}");
    assert_eq!((copies[0].codec(), copies[copies.len() - 1].codec()), (Codec::None, Codec::Zstd));
}

#[test]
fn a_backlog_for_a_distant_target_is_merged() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    // At five batches per round trip, forwarding would take ten seconds.
    flow.source.produce_batches(&topic, Codec::None, 10, events(0..5000, 1));
    let link = Proxy::to_cluster(flow.target);
    link.delay(Duration::from_millis(100));

    let _tain = Tain.mirror(&flow.settings().with(flow.target_key("bootstrap.servers"), link.bootstrap()));

    flow.assert_mirrored(&topic);
    assert!(copied_batches(&flow, &topic).len() < 500);
}

fn assert_recompressed(wanted: Codec, key: impl Fn(&Flow) -> String) {
    let flow = Flow::shared();
    let topics = topics_of_every_codec(&flow);

    let _tain = Tain.mirror(&flow.settings().with(key(&flow), wanted.name()));

    for (codec, topic) in topics {
        flow.assert_mirrored(&topic);
        assert_all_use(wanted, &flow.target.batches(&flow.remote(&topic), 1));
        if codec == wanted {
            assert_forwarded(&flow, &topic, 1);
        }
    }
}

#[test]
fn the_targets_producer_setting_chooses_the_codec() {
    assert_recompressed(Codec::Zstd, |flow| flow.target_key("producer.compression.type"));
}

#[test]
fn the_flows_producer_override_can_remove_compression() {
    assert_recompressed(Codec::None, |flow| flow.key("producer.override.compression.type"));
}
