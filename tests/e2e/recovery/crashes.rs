//! Without transactions, a crash repeats nothing.

use super::*;

#[test]
fn kills_under_traffic_repeat_nothing_though_no_position_was_committed() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let remote = flow.remote(&topic);
    let traffic = Traffic::start(flow.source, &topic);
    let tain = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 3_600_000));

    for _ in 0..12 {
        traffic.wait_until_flowing(flow.target, &remote);
        tain.kill();
        tain.start_again();
    }

    traffic.stop().assert_copied_exactly(flow.target, &remote);
    tain.wait_for_log(&["uncommitted records are already on the target"]);
}

#[test]
fn a_new_owner_keeps_the_producer_id_and_raises_its_epoch() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.source.produce(&topic, named("first", 5));
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);

    tain.kill();
    flow.source.produce(&topic, named("second", 5));
    tain.start_again();

    flow.assert_mirrored(&topic);
    let batches = flow.target.batches(&remote, 0);
    let (first, last) = (&batches[0], &batches[batches.len() - 1]);
    assert_eq!(first.producer_id(), last.producer_id());
    assert!(first.producer_epoch() < last.producer_epoch(), "{batches:?}");
}
