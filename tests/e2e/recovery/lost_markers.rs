//! Exactly-once, with a target that has lost or never written a transaction's marker.

use super::*;
use crate::operator::{Operator, total};

/// The mirror commits only when it stops.
fn one_transaction(flow: &Flow) -> Properties {
    exactly_once(flow)
        .with(flow.key("transaction.boundary"), "interval")
        .with(flow.key("transaction.boundary.interval.ms"), 900_000)
        .with(flow.target_key("producer.transaction.timeout.ms"), 900_000)
}

#[test]
fn a_transaction_whose_marker_the_target_lost_is_copied_again() {
    let target = Cluster::start();
    let flow = Flow::between(shared::a(), &target);
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.source.produce(&topic, named("a", 5));
    let tain = Tain.mirror(&exactly_once(&flow));
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);
    let marker = target.batches(&remote, 0).pop().unwrap();
    assert!(marker.is_control());
    target.crash_and_cut(&[(&remote, marker.base_offset())]);

    // The next transaction there is aborted, and takes the one that lacks its marker with it.
    flow.source.produce(&topic, named("b", 5));
    let crashing = Tain.mirror(&one_transaction(&flow));
    wait_until("uncommitted copies", || values(&target.read_uncommitted(&remote)).contains(&"b4".to_owned()));
    crashing.kill();

    tain.start_again();
    assert_same_records(
        &flow.source.read(&topic),
        &target.read_until(&remote, "b4", |copies| copies.last().is_some_and(|copy| copy.value_text() == "b4")),
    );
}

#[test]
fn the_very_first_transaction_stays_aborted_though_the_target_lost_its_marker() {
    let target = Cluster::start();
    let flow = Flow::between(shared::a(), &target);
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.source.produce(&topic, named("a", 5));
    let crashing = Tain.mirror(&one_transaction(&flow));
    wait_until("uncommitted copies", || target.read_uncommitted(&remote).len() == 5);
    crashing.kill();
    let task = format!("{}-mm2-MirrorSourceConnector-0", flow.source_alias);
    drop(target.producer(&[("transactional.id", &task)]));
    let marker = wait_for("the abort", || target.batches(&remote, 0).pop().filter(|it| it.is_control()));
    target.crash_and_cut(&[(&remote, marker.base_offset())]);

    let _tain = Tain.mirror(&exactly_once(&flow));
    assert_eq!(values(&target.wait_for_records(&remote, 5)), values(&named("a", 5)));
}

/// A broker that crashes in a commit may leave any of its markers out (KAFKA-20734).
#[test]
fn a_commit_that_reached_only_some_of_its_partitions_loses_and_repeats_nothing() {
    let target = Cluster::start();
    let unmarked: [&[&str]; 3] = [&["offset-map"], &["offsets"], &["offset-map", "offsets"]];
    let flows = unmarked.map(|_| Flow::between(shared::a(), &target));
    let topics = flows.each_ref().map(|flow| ["marked", "unmarked"].map(|stem| flow.topic(stem, 1, &[])));
    let all = || flows.iter().zip(&topics).flat_map(|(flow, topics)| topics.iter().map(move |topic| (flow, topic)));
    for stem in ["a", "b"] {
        all().for_each(|(flow, topic)| flow.source.produce(topic, named(stem, 5)));
        let mirrors = flows.each_ref().map(|flow| Tain.mirror(&one_transaction(flow)));
        for (flow, topic) in all() {
            let copies = || values(&target.read_uncommitted(&flow.remote(topic)));
            wait_until("uncommitted copies", || copies().contains(&format!("{stem}4")));
        }
        mirrors.iter().for_each(|tain| assert_eq!(tain.terminate(), 0));
    }

    let mut cuts = Vec::new();
    for ((flow, [marked, copy]), internal) in flows.iter().zip(&topics).zip(unmarked) {
        flow.assert_mirrored(marked);
        let internal = internal.iter().map(|stem| format!("mm2-{stem}.{}.internal", flow.source_alias));
        for topic in internal.chain([flow.remote(copy)]) {
            let last = || target.batches(&topic, 0).into_iter().rfind(Batch::is_transactional);
            let marker = wait_for("the marker", || last().filter(Batch::is_control));
            cuts.push((topic, marker.base_offset()));
        }
    }
    target.crash_and_cut(&Vec::from_iter(cuts.iter().map(|(topic, marker)| (&topic[..], *marker))));

    all().for_each(|(flow, topic)| flow.source.produce(topic, named("c", 5)));
    let _mirrors = flows.each_ref().map(|flow| Tain.mirror(&exactly_once(flow)));
    for (flow, topic) in all() {
        let is_whole = |copies: &[Record]| copies.last().is_some_and(|copy| copy.value_text() == "c4");
        assert_same_records(&flow.source.read(topic), &target.read_until(&flow.remote(topic), "c4", is_whole));
    }
    for flow in &flows {
        let verified = Operator::new(flow, &exactly_once(flow)).verify_clean()["partitions"].clone();
        assert_eq!([total(&verified, "matched"), total(&verified, "only_on_target")], [30, 0], "{verified}");
    }
}
