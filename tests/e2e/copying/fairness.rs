//! A backlog that is held back holds up nothing else. Each is held for longer than a test may wait.

use super::*;

fn large_batches(count: usize, partitions: usize) -> impl Iterator<Item = Record> {
    (0..count).map(move |number| Record::new(vec![b'x'; 900_000]).in_partition((number % partitions) as i32))
}

#[test]
fn a_live_topic_passes_a_backfill_under_a_rate_limit_and_lag_names_the_limit() {
    let flow = Flow::shared();
    let (live, backfill) = (flow.topic("live", 1, &[]), flow.topic("backfill", 12, &[]));
    flow.source.produce_batches(&backfill, Codec::None, 1, large_batches(24, 12));
    let settings = flow.settings().with("tain.rate.limit.bytes", 1000).with("tain.buffer.bytes", 8 << 20);
    let tain = Tain.mirror(&settings);
    flow.target.wait_for_records(&flow.remote(&backfill), 1);

    for number in 0..5 {
        flow.source.produce(&live, [Record::new(format!("live-{number}"))]);
        flow.assert_mirrored(&live);
    }

    assert_eq!(flow.target.end_offsets(&flow.remote(&backfill)).iter().sum::<i64>(), 1);
    wait_for_eq("the limit to be named for the backfill alone", [true, false], || {
        let lag = run(&tain_rig::tain(&["lag", "--url", &tain.url()])).stdout;
        let row = |topic| lag.lines().find(|line| line.contains(topic)).unwrap_or_default();
        [&backfill, &live].map(|topic| row(topic).contains("held back by tain.rate.limit.bytes"))
    });
    let page = tain.http().get("/metrics").text;
    assert!(
        page.lines().any(|line| line.starts_with("tain_rate_limited_partitions{") && line.ends_with(" 12")),
        "{page}"
    );
}

#[test]
fn a_flow_into_a_throttled_target_leaves_room_in_the_buffer_for_another() {
    let [slow, healthy] = [Flow::shared(), Flow::shared()];
    let (backlog, live, client) = (slow.topic("backlog", 16, &[]), healthy.topic("live", 1, &[]), slow.name("client"));
    slow.target.set_quota(&client, "producer_byte_rate", Some(100));
    let aliases = [&slow, &healthy].map(|flow| format!("{},{}", flow.source_alias, flow.target_alias));
    let settings = (slow.settings().with_all(healthy.settings().iter()).without("topics"))
        .with("clusters", aliases.join(","))
        .with_all([&slow, &healthy].map(|flow| (flow.key("topics"), flow.name(".*"))))
        .with(slow.key("producer.override.client.id"), &client)
        .with("tain.buffer.bytes", 2 << 20);
    slow.source.produce_batches(&backlog, Codec::None, 1, large_batches(16, 16));
    let tain = Tain.mirror(&settings);
    tain.wait_for_log(&["batches that wait for a slow target"]);

    for number in 0..5 {
        healthy.source.produce(&live, [Record::new(format!("live-{number}"))]);
        healthy.assert_mirrored(&live);
    }

    assert!(slow.target.end_offsets(&slow.remote(&backlog)).iter().sum::<i64>() < 16);
}

#[test]
fn a_low_limit_cuts_no_batch_smaller_than_it_was() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce_batches(&topic, Codec::Zstd, 10, (0..500).map(|_| Record::new([b'x'; 1000])));

    let _tain = Tain.mirror(&flow.settings().with("tain.rate.limit.bytes", 4000));

    flow.assert_mirrored(&topic);
    let batches = copied_batches(&flow, &topic);
    assert!(batches.iter().all(|batch| batch.record_count() >= 10), "{batches:?}");
}
