//! What it costs to open a partition whose copy others have written to, and what is said meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const FARTHEST: &str = "the farthest local record";

fn holds(bytes: &[u8], marker: &str) -> bool {
    bytes.windows(marker.len()).any(|window| window == marker.as_bytes())
}

/// Writes what `tain failover` or `tain failback` writes to stop or resume the flow.
fn set_mark(flow: &Flow, stands: bool) {
    let record = if stands { Record::new(r#"{"version":1,"at":1}"#) } else { Record::default() };
    let map = format!("mm2-offset-map.{}.internal", flow.source_alias);
    flow.target.produce(&map, [record.with_key(r#"{"mark":"flow"}"#)]);
}

fn assert_local_records_are_not_read(flow: &Flow, pauses: &[&str]) {
    let topic = flow.topic("orders", 1, &[]);
    let (remote, target) = (flow.remote(&topic), Proxy::to_cluster(flow.target));
    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    target.intercept(move |exchange| {
        counted.fetch_add(usize::from(holds(exchange.response, FARTHEST)), Ordering::Relaxed);
        Verdict::Deliver
    });
    let settings = flow.settings().with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let tain = Tain.mirror(&settings.with(flow.target_key("bootstrap.servers"), target.bootstrap()));
    let assert_copied = |stem: &str| {
        let last = format!("{stem}2");
        let mut copies = flow.target.read_until(&remote, &last, |copies| values(copies).contains(&last));
        copies.retain(|record| record.key.is_none());
        assert_same_records(&flow.source.read(&topic), &copies);
    };
    flow.source.produce(&topic, named("first", 3));
    assert_copied("first");

    for &pause in pauses {
        match pause {
            "stop" => assert_eq!(tain.terminate(), 0),
            "crash" => tain.kill(),
            _ => {
                set_mark(flow, true);
                wait_for_problem(&tain, "failed_over");
            }
        }
        // More than one fetch holds, so that a reader who finds our last batch stops short of the farthest.
        flow.target.produce(&remote, (0..5).map(|_| Record::new(vec![b'x'; 300_000]).with_key("local")));
        flow.target.produce(&remote, [Record::new(FARTHEST).with_key("local")]);
        flow.source.produce(&topic, named(pause, 3));
        match pause {
            "stop" | "crash" => tain.start_again(),
            _ => set_mark(flow, false),
        }
        assert_copied(pause);
        assert_eq!(reads.load(Ordering::Relaxed), 0, "after a {pause}");
    }
}

#[test]
fn opening_reads_no_further_than_the_last_uncommitted_copy() {
    assert_local_records_are_not_read(&Flow::shared(), &["stop", "failover", "crash"]);
}

/// A broker that will not describe its producers is like one that has forgotten ours, as it does after a day.
#[test]
#[ignore = "--compat"]
fn opening_after_a_clean_stop_reads_nothing_on_a_broker_that_does_not_know_the_producer() {
    assert_local_records_are_not_read(&Flow::between(shared::a(), shared::v2_7()), &["stop", "failover"]);
}

#[test]
fn a_long_opening_is_reported_in_place_of_the_problem_before_it() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let (source, target) = (Arc::new(Proxy::to_cluster(flow.source)), Proxy::to_cluster(flow.target));
    let settings = flow
        .settings()
        .with(flow.target_key("offset.flush.interval.ms"), 3_600_000)
        .with(flow.source_key("bootstrap.servers"), source.bootstrap());
    flow.source.produce(&topic, named("uncommitted", 3));
    let tain = Tain.mirror(&settings.with(flow.target_key("bootstrap.servers"), target.bootstrap()));
    flow.assert_mirrored(&topic);
    tain.kill();
    set_mark(&flow, true);
    tain.start_again();
    wait_for_problem(&tain, "failed_over");

    // The comparison finds the copies, and then waits for their originals.
    let mut silenced = Some(source.clone());
    target.intercept(move |exchange| {
        silenced.take_if(|_| holds(exchange.response, "uncommitted0")).inspect(|source| source.stall());
        Verdict::Deliver
    });
    set_mark(&flow, false);

    let is_reported = |it: &Value| it["kind"] == "slow_opening" && it["cause"].to_string().contains("offsets 0 to 2");
    wait_until("the comparison to be reported", || problems(&tain).is_some_and(|all| all.iter().any(is_reported)));
    assert!(problems(&tain).unwrap().iter().all(|problem| problem["kind"] != "failed_over"));
    source.heal();
    flow.source.produce(&topic, named("later", 3));
    flow.assert_mirrored(&topic);
}
