//! Brokers and networks that fail while records are on their way.

use super::*;

/// The flow's settings, with one side reached only through a new proxy.
fn behind_proxy(flow: &Flow, cluster: &Cluster, alias: &str) -> (Proxy, Properties) {
    let proxy = Proxy::to_cluster(cluster);
    let settings = flow.settings().with(format!("{alias}.bootstrap.servers"), proxy.bootstrap());
    (proxy, settings)
}

#[test]
fn a_corrupt_batch_blocks_only_its_partition_and_is_never_forwarded() {
    let flow = Flow::shared();
    // The bad batch is large in partition 0 and small in partition 1, so that forwarding and merging both meet one.
    let topic = flow.topic("orders", 3, &[]);
    let remote = flow.remote(&topic);
    for (partition, padding) in [(0, 5000), (1, 0)] {
        let values = ["before", "damaged in transit", "behind"].map(|value| format!("{value:padding$}"));
        flow.source.produce_batches(
            &topic,
            Codec::None,
            1,
            values.map(|value| Record::new(value).in_partition(partition)),
        );
    }
    let (proxy, settings) = behind_proxy(&flow, flow.source, &flow.source_alias);
    let corrupted = proxy.corrupt_fetches("damaged in transit");

    let tain = Tain.mirror(&settings);

    for partition in 0..2 {
        tain.wait_for_log(&[&format!("{topic}-{partition}"), "offset 1", "checksum"]);
    }
    corrupted.wait_for(corrupted.count() + 4);
    flow.source.produce(&topic, [Record::new("elsewhere").in_partition(2)]);
    wait_for_eq("all that is sound", [1, 1, 1], || flow.target.end_offsets(&remote));
    proxy.heal();
    flow.assert_mirrored(&topic);
}

#[test]
fn a_produce_whose_response_is_lost_repeats_nothing() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce_batches(&topic, Codec::None, 20, events(0..2000, 2));
    let (proxy, settings) = behind_proxy(&flow, flow.target, &flow.target_alias);
    // The first batch of a producer, one with others in flight behind it, and the last.
    let swallowed = [0, 1001, 1999].map(|number| proxy.swallow_response(PRODUCE, format!(r#"{{"number":{number},"#)));

    let _tain = Tain.mirror(&settings);

    swallowed.iter().for_each(|hits| hits.wait_for(1));
    flow.source.produce(&topic, numbered(0..2, 2));
    flow.assert_mirrored(&topic);
}

#[test]
fn dropped_connections_lose_and_repeat_nothing() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 4, &[]);
    let remote = flow.remote(&topic);
    let (source, settings) = behind_proxy(&flow, flow.source, &flow.source_alias);
    let target = Proxy::to_cluster(flow.target);
    let traffic = Traffic::start(flow.source, &topic);

    let _tain = Tain.mirror(&settings.with(flow.target_key("bootstrap.servers"), target.bootstrap()));

    for proxy in [&source, &target, &source, &target] {
        traffic.wait_until_flowing(flow.target, &remote);
        proxy.close_connections();
    }
    traffic.stop().assert_copied_exactly(flow.target, &remote);
}

fn assert_waits_for_unreachable(flow: &Flow, cluster: &Cluster, alias: &str) {
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let (proxy, settings) = behind_proxy(flow, cluster, alias);
    proxy.cut();

    let tain = Tain.mirror(&settings);

    tain.wait_for_log(&["WARN", alias, &proxy.bootstrap()]);
    proxy.heal();
    flow.assert_mirrored(&topic);
}

#[test]
fn an_unreachable_source_is_named_and_retried() {
    let flow = Flow::shared();
    assert_waits_for_unreachable(&flow, flow.source, &flow.source_alias);
}

#[test]
fn an_unreachable_target_is_named_and_retried() {
    let flow = Flow::shared();
    assert_waits_for_unreachable(&flow, flow.target, &flow.target_alias);
}

/// Aborts one transaction and commits the next. Each writes one record to each of three partitions.
fn abort_and_commit(producer: &Producer, topic: &str) {
    for (value, end) in [("aborted", Producer::abort as fn(&Producer)), ("committed", Producer::commit)] {
        producer.begin();
        producer.send(topic, (0..3).map(|partition| Record::new(unique(value)).in_partition(partition)));
        end(producer);
    }
}

/// One replicated cluster is the target of one mirror and the source of the next, which tests both ends at once.
#[test]
fn copying_follows_leaders_that_move() {
    let middle = Cluster::builder().brokers(3).set("min.insync.replicas", 2).start();
    let (inward, outward) = (Flow::between(shared::a(), &middle), Flow::between(&middle, shared::b()));
    let topic = inward.topic("orders", 6, &[]);
    let relayed = inward.remote(&topic);
    let remote = outward.remote(&relayed);
    // The open transaction outlasts every move, and the payments go on between them.
    let odd = [odd_logs::open_transaction(&outward), odd_logs::start_inside_a_batch(&outward, Codec::Lz4)];
    let payments = outward.topic("payments", 3, &[("message.timestamp.type", "LogAppendTime")]);
    let payer = odd_logs::transactional_producer(&outward, "payer");
    let traffic = Traffic::start(inward.source, &topic);
    let replicated = ["", "offset.storage.", "status.storage.", "config.storage.", "offset-syncs.topic."]
        .map(|prefix| (format!("{prefix}replication.factor"), 3));

    let _inward = Tain.mirror(&inward.settings().with_all(replicated).with("emit.offset-syncs.enabled", false));
    middle.wait_for_topic(&relayed);
    let topics = format!("{relayed},{}", outward.name(".*"));
    let _outward =
        Tain.mirror(&outward.settings().with("topics", topics).with("offset-syncs.topic.location", "target"));

    traffic.wait_until_flowing(outward.target, &remote);
    for (broker, signal) in [(0, Signal::TERM), (1, Signal::KILL)] {
        let leads = || middle.leaders(&relayed).contains(&(broker as i32));
        wait_until("the broker to lead a partition", leads);
        abort_and_commit(&payer, &payments);
        middle.broker(broker).signal(signal);
        middle.broker(broker).wait();
        traffic.wait_until_flowing(outward.target, &remote);
        abort_and_commit(&payer, &payments);
        middle.start_broker(broker);
        wait_until("the broker to lead again", leads);
    }
    let sent = traffic.stop();
    sent.assert_copied_exactly(&middle, &relayed);
    sent.assert_copied_exactly(outward.target, &remote);
    middle.wait_for_records(&payments, 4 * 3);
    assert_eq!(outward.assert_mirrored(&payments).len(), 4 * 3);
    odd.into_iter().for_each(|log| log.assert_copied(&outward));
}
