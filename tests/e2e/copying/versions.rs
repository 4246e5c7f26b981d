//! Every codec and every odd log, with old and new brokers on either side.

use super::*;

/// The odd logs that come in any codec are written in `odd_codecs`. The tests share out all five between them.
fn assert_copies(source: &Cluster, target: &Cluster, odd_codecs: &[Codec]) {
    let flow = Flow::between(source, target);
    let ordinary = topics_of_every_codec(&flow);
    let aborted = odd_logs::aborted_transactions(&flow);
    let resumed = aborted.topic.clone();
    let mut odd = vec![aborted, odd_logs::open_transaction(&flow), odd_logs::cleaned_tombstone(&flow)];
    for write in [odd_logs::compacted, odd_logs::log_append_time, odd_logs::start_inside_a_batch] {
        odd.extend(odd_codecs.iter().map(|&codec| write(&flow, codec)));
    }
    if source.version() == Version::V2_7 {
        odd.extend(odd_logs::old_message_sets(&flow));
    }

    let tain = Tain.mirror(&flow.settings());

    for (_, topic) in &ordinary {
        flow.assert_mirrored(topic);
        assert_forwarded(&flow, topic, 1);
    }
    odd.into_iter().for_each(|log| log.assert_copied(&flow));

    assert_eq!(tain.terminate(), 0);
    source.produce(&resumed, numbered(0..10, 1));
    tain.start_again();
    assert_eq!(flow.assert_mirrored(&resumed).len(), 4 + 10);
}

#[test]
#[ignore = "--compat"]
fn from_2_7_to_4_3() {
    assert_copies(shared::v2_7(), shared::b(), &[Codec::Snappy]);
}

#[test]
#[ignore = "--compat"]
fn from_4_3_to_2_7() {
    assert_copies(shared::a(), shared::v2_7(), &[Codec::None, Codec::Zstd]);
}

#[test]
#[ignore = "--compat"]
fn from_3_9_to_4_3() {
    assert_copies(shared::v3_9(), shared::b(), &[Codec::Gzip]);
}

#[test]
#[ignore = "--compat"]
fn from_4_3_to_3_9() {
    assert_copies(shared::a(), shared::v3_9(), &[Codec::Lz4]);
}
