//! Quotas, a slow target, and connections that die without a word.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Tells whether the broker has yet asked a client of `proxy` to hold back its requests of this API.
fn watch_throttling(proxy: &Proxy, api_key: i16) -> impl Fn() -> bool + use<> {
    let throttled = Arc::new(AtomicBool::new(false));
    let seen = throttled.clone();
    proxy.intercept(move |exchange| {
        if exchange.api_key == api_key {
            // The time is a fetch response's first field, and a produce response's last before its tags.
            let at = if api_key == FETCH { 9 } else { exchange.response.len() - 5 };
            seen.fetch_or(exchange.response[at..at + 4] != [0; 4], Ordering::Relaxed);
        }
        Verdict::Deliver
    });
    move || throttled.load(Ordering::Relaxed)
}

fn behind_proxies(flow: &Flow) -> ([Proxy; 2], Properties) {
    let proxies = [flow.source, flow.target].map(Proxy::to_cluster);
    let settings = (flow.settings())
        .with(flow.source_key("bootstrap.servers"), proxies[0].bootstrap())
        .with(flow.target_key("bootstrap.servers"), proxies[1].bootstrap());
    (proxies, settings)
}

#[test]
fn quotas_on_both_sides_slow_the_copy_and_lose_nothing() {
    let flow = Flow::shared();
    let (topic, client) = (flow.topic("orders", 2, &[]), flow.name("client"));
    let reader = format!("{}->{}|MirrorSourceConnector-0|replication-consumer", flow.source_alias, flow.target_alias);
    flow.source.set_quota(&reader, "consumer_byte_rate", Some(100_000));
    flow.target.set_quota(&client, "producer_byte_rate", Some(80_000));
    // A quota is measured over ten seconds, and this is a little more than either allows in that time.
    flow.source.produce_batches(&topic, Codec::None, 20, events(0..2400, 2));
    let ([source, target], settings) = behind_proxies(&flow);
    let (fetches_throttled, produces_throttled) =
        (watch_throttling(&source, FETCH), watch_throttling(&target, PRODUCE));

    let _tain = Tain.mirror(&settings.with(flow.key("producer.override.client.id"), &client));

    flow.assert_mirrored(&topic);
    assert_eq!((fetches_throttled(), produces_throttled()), (true, true));
}

#[test]
fn under_a_slow_target_the_backlog_stays_on_the_source_and_progress_is_committed() {
    const RECORDS: i64 = 640;
    const RECORD_BYTES: usize = 100_000;
    let flow = Flow::shared();
    let (topic, client) = (flow.topic("orders", 1, &[]), flow.name("client"));
    flow.target.set_quota(&client, "producer_byte_rate", Some(200_000));
    flow.source.produce(&topic, [Record::new("first")]);
    let settings = (flow.settings().with("tain.buffer.bytes", 2 << 20))
        .with(flow.key("producer.override.client.id"), &client)
        .with(flow.target_key("offset.flush.interval.ms"), 500);
    let tain = Tain.mirror(&settings);
    flow.assert_mirrored(&topic);
    let idle_memory = tain.usage().peak_memory_bytes;

    flow.source.produce_batches(&topic, Codec::None, 1, (0..RECORDS).map(|_| Record::new([b'x'; RECORD_BYTES])));
    let offsets_topic = format!("mm2-offsets.{}.internal", flow.source_alias);
    let stored = |record: &Record| serde_json::from_slice::<Value>(record.value.as_ref()?).ok()?["offset"].as_i64();
    flow.target.read_until(&offsets_topic, "three commits within the backlog", |commits| {
        commits.iter().filter_map(stored).filter(|offset| (1..RECORDS).contains(offset)).count() >= 3
    });
    let (growth, backlog) = (tain.usage().peak_memory_bytes - idle_memory, flow.source.stored_bytes(&topic));
    assert!(growth < backlog / 3, "memory grew by {growth} bytes under a backlog of {backlog}");

    flow.target.set_quota(&client, "producer_byte_rate", None);
    wait_for_eq("the whole backlog", [RECORDS + 1], || flow.target.end_offsets(&flow.remote(&topic)));
}

#[test]
fn connections_that_are_dropped_silently_while_idle_are_replaced() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..10, 2));
    let (proxies, settings) = behind_proxies(&flow);
    let keys = ["", "admin.", "consumer.", "producer."].map(|client| format!("{client}request.timeout.ms"));
    let impatient = keys.iter().flat_map(|key| [(flow.source_key(key), 4000), (flow.target_key(key), 4000)]);
    let _tain = Tain.mirror(&settings.with_all(impatient));
    flow.assert_mirrored(&topic);

    proxies.iter().for_each(Proxy::silence_connections);
    flow.source.produce(&topic, numbered(10..20, 2));

    flow.assert_mirrored(&topic);
    flow.target.read_until(&format!("mm2-offsets.{}.internal", flow.source_alias), "the last positions", |commits| {
        commits.iter().filter(|commit| commit.value_text() == r#"{"offset":9}"#).count() >= 2
    });
}
