//! Where copying starts, how it stops, and the positions that carry it from one run to the next.

use super::*;

fn offsets_topic(flow: &Flow) -> String {
    format!("mm2-offsets.{}.internal", flow.source_alias)
}

/// The key of a partition's position, byte for byte as Java writes it.
fn position_key(flow: &Flow, topic: &str, partition: i32) -> String {
    let cluster = &flow.source_alias;
    format!(r#"["MirrorSourceConnector",{{"cluster":"{cluster}","partition":{partition},"topic":"{topic}"}}]"#)
}

#[test]
fn a_signal_ends_the_mirror_cleanly_and_a_restart_repeats_nothing() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let remote = flow.remote(&topic);
    let traffic = Traffic::start(flow.source, &topic);

    let tain = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 600_000));

    for signal in [Signal::TERM, Signal::INT] {
        traffic.wait_until_flowing(flow.target, &remote);
        tain.signal(signal);
        assert_eq!(tain.wait(), 0);
        tain.start_again();
    }
    traffic.wait_until_flowing(flow.target, &remote);
    traffic.stop().assert_copied_exactly(flow.target, &remote);
}

#[test]
fn positions_are_stored_in_javas_bytes_while_running() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..85, 2));

    let _tain = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 200));

    for (partition, value) in [(0, r#"{"offset":42}"#), (1, r#"{"offset":41}"#)] {
        let key = position_key(&flow, &topic, partition);
        flow.target.read_until(&offsets_topic(&flow), &format!("{key} = {value}"), |records| {
            records.iter().any(|record| record.key_text() == key && record.value_text() == value)
        });
    }
}

#[test]
fn copying_resumes_after_the_position_that_java_stored() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce_batches(&topic, Codec::Gzip, 100, events(0..300, 1));
    flow.target.create_topic(&offsets_topic(&flow), 1, &[("cleanup.policy", "compact")]);
    let inside_a_batch = Record::new(r#"{"offset":141}"#).with_key(position_key(&flow, &topic, 0));
    flow.target.produce(&offsets_topic(&flow), [inside_a_batch]);

    let _tain = Tain.mirror(&flow.settings());

    let copies = flow.target.wait_for_records(&flow.remote(&topic), 300 - 142);
    assert_same_records(&flow.source.read(&topic)[142..], &copies);
}

#[test]
fn with_auto_offset_reset_latest_only_new_records_are_copied() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.source.produce(&topic, events(0..100, 1));

    let _tain = Tain.mirror(&flow.settings().with(flow.source_key("consumer.auto.offset.reset"), "latest"));

    let traffic = Traffic::start(flow.source, &topic);
    flow.target.wait_for_records(&remote, 1);
    let audit = traffic.stop().audit(flow.target, &remote);
    // The traffic had a head start of unknown length. What follows it must be whole.
    assert_same_records(&flow.source.read(&topic)[100 + audit.lost..], &flow.target.read(&remote));
}
