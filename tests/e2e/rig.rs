//! The rig's own instruments, checked with no Tain involved.

use crate::support::*;

#[test]
#[ignore = "--compat"]
fn each_version_returns_what_was_written() {
    for cluster in [shared::a(), shared::v3_9(), shared::v2_7()] {
        let topic = unique("rig");
        cluster.create_topic(&topic, 2, &[("retention.bytes", "1000000")]);
        cluster.produce_batches(&topic, Codec::Gzip, 50, numbered(0..100, 2));
        cluster.commit(&topic, &topic, &[(1, 7)]);
        cluster.set_topic_config(&topic, "segment.ms", Some("600000"));

        Sent { count: 100, partitions: 2 }.assert_copied_exactly(cluster, &topic);
        assert_eq!(cluster.end_offsets(&topic), [50, 50]);
        assert_eq!(cluster.committed(&topic, &topic), [None, Some(7)]);
        assert_eq!(Vec::from_iter(cluster.topic_configs(&topic).into_keys()), ["retention.bytes", "segment.ms"]);
        let shapes: Vec<_> =
            cluster.batches(&topic, 0).iter().map(|batch| (batch.codec(), batch.record_count())).collect();
        assert_eq!(shapes, [(Codec::Gzip, 50)]);
    }
}

#[test]
fn a_swallowed_response_makes_a_plain_producer_repeat_itself() {
    let (cluster, topic) = (shared::a(), unique("rig"));
    cluster.create_topic(&topic, 1, &[]);
    let proxy = Proxy::to_cluster(cluster);
    let swallowed = proxy.swallow_response(PRODUCE, "value-0");

    let producer = cluster.producer(&[("bootstrap.servers", &proxy.bootstrap()), ("enable.idempotence", "false")]);
    producer.send(&topic, numbered(0..1, 1));

    assert_eq!(swallowed.count(), 1);
    assert_eq!(Sent { count: 1, partitions: 1 }.audit(cluster, &topic), Audit { repeated: 1, ..Audit::default() });
}
