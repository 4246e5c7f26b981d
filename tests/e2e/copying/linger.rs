//! `linger.ms` gathers a busy flow's batches into few requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::*;

#[test]
fn a_busy_flow_makes_about_one_produce_in_each_linger() {
    let flow = Flow::shared();
    let (topic, proxy) = (flow.topic("orders", 4, &[]), Proxy::to_cluster(flow.target));
    let settings = (flow.settings().with(flow.target_key("bootstrap.servers"), proxy.bootstrap()))
        .with(flow.target_key("producer.linger.ms"), 1000);
    let _tain = Tain.mirror(&settings);
    flow.source.produce(&topic, events(0..4, 4));
    flow.assert_mirrored(&topic);
    let (produces, began) = (Arc::new(AtomicU64::new(0)), Instant::now());
    let counted = Arc::clone(&produces);
    proxy.intercept(move |exchange| {
        let is_copy = exchange.api_key == PRODUCE && exchange.request.windows(10).any(|it| it == b"storefront");
        counted.fetch_add(is_copy.into(), Ordering::Relaxed);
        Verdict::Deliver
    });

    let producer = flow.source.producer(&[("linger.ms", "0")]);
    events(4..204, 4).for_each(|record| producer.send(&topic, [record]));
    flow.assert_mirrored(&topic);

    // A slow machine only makes this truer.
    let (produces, seconds) = (produces.load(Ordering::Relaxed), began.elapsed().as_secs());
    assert!((1..=2 * seconds + 3).contains(&produces), "{produces} produces in {seconds} s");
}
