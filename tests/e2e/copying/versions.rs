//! Old and new brokers on either side.

use super::*;

fn assert_copies(source: &Cluster, target: &Cluster) {
    let flow = Flow::between(source, target);
    let topics = topics_of_every_codec(&flow);
    let payments = flow.topic("payments", 1, &[]);
    let producer = source.producer(&[("transactional.id", &payments)]);
    for (round, end) in [Producer::abort, Producer::commit].into_iter().enumerate() {
        producer.begin();
        producer.send(&payments, numbered(round * 10..(round + 1) * 10, 1));
        end(&producer);
    }
    source.wait_for_records(&payments, 10);

    let tain = Tain.mirror(&flow.settings());

    for (_, topic) in &topics {
        flow.assert_mirrored(topic);
        assert_forwarded(&flow, topic, 1);
    }
    assert_eq!(flow.assert_mirrored(&payments).len(), 10);

    assert_eq!(tain.terminate(), 0);
    source.produce(&payments, numbered(20..30, 1));
    tain.start_again();
    assert_eq!(flow.assert_mirrored(&payments).len(), 20);
}

#[test]
fn from_2_7_to_4_3() {
    assert_copies(shared::v2_7(), shared::b());
}

#[test]
fn from_4_3_to_2_7() {
    assert_copies(shared::a(), shared::v2_7());
}

#[test]
fn from_3_9_to_4_3() {
    assert_copies(shared::v3_9(), shared::b());
}

#[test]
fn from_4_3_to_3_9() {
    assert_copies(shared::a(), shared::v3_9());
}
