//! Tails that are lost where no batch shows it: copies behind the landmark, and records before a position that was set.

use super::*;

#[test]
fn records_that_take_the_offsets_before_a_position_with_no_batch_behind_it_are_copied() {
    let source = Cluster::start();
    let flow = Flow::between(&source, shared::b());
    let topic = flow.topic("orders", 1, &[]);
    ["old", "lost"].into_iter().for_each(|stem| source.produce(&topic, named(stem, 3)));
    let tain = Tain.mirror(&flow.settings().with(flow.source_key("consumer.auto.offset.reset"), "latest"));
    flow.target.read_until(&format!("mm2-offset-map.{}.internal", flow.source_alias), "a map", |records| {
        records.iter().any(|record| record.key_text().contains("head"))
    });
    assert_eq!(tain.terminate(), 0);

    source.crash_and_cut(&[(&topic, 3)]);
    source.produce(&topic, named("new", 5));
    tain.start_again();
    let copies = flow.target.read_until(&flow.remote(&topic), "new4", |copies| {
        copies.last().is_some_and(|copy| copy.value_text() == "new4")
    });
    assert_eq!(values(&copies), values(&named("new", 5)));
}

/// Copies `a0` to `a2`, and then what `write_more` writes, and stops with the first batch as its landmark. That is how
/// a position is stored while a later batch waits to be confirmed, which lasts too briefly to be caught.
fn stop_with_a_trailing_landmark(flow: &Flow, topic: &str, write_more: impl FnOnce()) -> Worker {
    let offsets = format!("mm2-offsets.{}.internal", flow.source_alias);
    let stored = || flow.target.read(&offsets).into_iter().rfind(|record| record.key_text().contains(topic)).unwrap();
    let header = |record: &Record| serde_json::from_slice::<Value>(record.headers[0].1.as_ref().unwrap()).unwrap();
    flow.source.produce(topic, named("a", 3));
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(topic);
    assert_eq!(tain.terminate(), 0);
    let landmark = header(&stored())["landmark"].clone();
    tain.start_again();
    write_more();
    assert_eq!(tain.terminate(), 0);

    let (position, mut trailing) = (stored(), header(&stored()));
    trailing["landmark"] = landmark;
    let position =
        Record { headers: Vec::new(), ..position }.with_header("tain", Some(trailing.to_string().as_bytes()));
    flow.target.produce(&offsets, [position]);
    tain
}

/// Writes one record, and gives all that the copy holds once that has arrived.
fn copy_with(flow: &Flow, topic: &str, value: &str) -> String {
    flow.source.produce(topic, [Record::new(value)]);
    let has_arrived = |copies: &[Record]| copies.last().is_some_and(|copy| copy.value_text() == value);
    values(&flow.target.read_until(&flow.remote(topic), value, has_arrived)).join(" ")
}

#[test]
fn copies_that_were_lost_behind_the_landmark_are_made_again_though_others_have_refilled_the_log() {
    let target = Cluster::start();
    let flow = Flow::between(shared::a(), &target);
    let topic = flow.topic("orders", 1, &[]);
    let tain = stop_with_a_trailing_landmark(&flow, &topic, || drop(copy_with(&flow, &topic, "b")));
    target.crash_and_cut(&[(&flow.remote(&topic), 3)]);
    target.produce(&flow.remote(&topic), named("local", 4));
    tain.start_again();
    assert_eq!(copy_with(&flow, &topic, "c"), "a0 a1 a2 local0 local1 local2 local3 b c");
}

#[test]
fn a_copy_is_made_again_though_a_deposed_leader_put_an_earlier_one_at_its_offset() {
    let target = Cluster::start();
    let flow = Flow::between(shared::a(), &target);
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    let tain = stop_with_a_trailing_landmark(&flow, &topic, || {
        target.producer(&[("enable.idempotence", "false")]).send(&remote, [Record::new("local")]);
        copy_with(&flow, &topic, "b");
        copy_with(&flow, &topic, "c");
    });
    // It thawed with two local requests queued, and the first of ours.
    let batches = target.batches(&remote, 0);
    let [first @ .., local, b, _] = &batches[..] else { panic!("{batches:?}") };
    target.crash_and_replace(&remote, &Vec::from_iter(first.iter().chain([local, local, b])));
    tain.start_again();
    assert_eq!(copy_with(&flow, &topic, "d"), "a0 a1 a2 local local b c d");
}
