//! Topics that were recreated, truncated or overtaken by retention.

use std::fs::OpenOptions;

use super::*;

fn recreate(cluster: &Cluster, topic: &str, records: &[Record]) {
    cluster.delete_topic(topic);
    cluster.create_topic(topic, 1, &[]);
    cluster.produce(topic, records);
}

#[test]
fn a_recreated_source_topic_is_copied_from_its_start() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    let lives = [named("first", 5), named("longer", 20), named("shorter", 3)];
    flow.source.produce(&topic, &lives[0]);
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);

    recreate(flow.source, &topic, &lives[1]);
    flow.target.wait_for_records(&remote, 25);
    assert_eq!(tain.terminate(), 0);
    recreate(flow.source, &topic, &lives[2]);
    tain.start_again();

    assert_eq!(values(&flow.target.wait_for_records(&remote, 28)), values(&lives.concat()));
    tain.wait_for_log(&[&topic, "source topic was deleted and made again"]);
}

#[test]
fn a_deleted_target_topic_is_refilled_unless_told_to_block() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.source.produce(&topic, named("r", 10));
    let settings = flow.settings().with("refresh.topics.interval.seconds", 1);
    let tain = Tain.mirror(&settings.clone().with("tain.on.topic.recreated", "block"));
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);

    flow.target.delete_topic(&remote);
    tain.start_again();
    wait_for_problem(&tain, "topic_recreated");
    assert_eq!(flow.target.end_offsets(&remote), [0]);
    assert_eq!(tain.terminate(), 0);

    tain.rewrite_settings(&settings);
    tain.start_again();
    flow.assert_mirrored(&topic);
}

#[test]
fn records_that_retention_took_first_are_reported() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, named("copied", 10));
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);

    flow.source.produce(&topic, named("lost", 15));
    flow.source.produce(&topic, named("kept", 2));
    flow.source.delete_records(&topic, 0, 25);
    tain.start_again();

    let copies = flow.target.wait_for_records(&flow.remote(&topic), 12);
    assert_eq!(values(&copies), values(&[named("copied", 10), named("kept", 2)].concat()));
    wait_for_problem(&tain, "data_lost");
    assert_eq!(tain.log_lines(&[&format!("{topic}-0"), "offsets 10 to 24 were lost"]).len(), 1);
}

/// One broker is the target of one mirror and the source of another, and comes back without the tails of both logs.
#[test]
fn a_log_that_lost_its_tail_is_mended_on_either_side() {
    let forgetful = Cluster::start();
    let (inward, outward) = (Flow::between(shared::a(), &forgetful), Flow::between(&forgetful, shared::b()));
    let (received, sent) = (inward.topic("in", 1, &[]), outward.topic("out", 1, &[]));
    let flows = [(&inward, &received), (&outward, &sent)];
    let mirrors = flows.map(|(flow, _)| Tain.mirror(&flow.settings()));
    for stem in ["kept", "dropped"] {
        for (flow, topic) in flows {
            flow.source.produce(topic, named(stem, 10));
            flow.assert_mirrored(topic);
        }
    }
    mirrors.iter().for_each(|tain| assert_eq!(tain.terminate(), 0));

    let logs = [inward.remote(&received), sent.clone()].map(|topic| (forgetful.batches(&topic, 0), topic));
    forgetful.broker(0).kill();
    for (batches, topic) in logs {
        let kept: usize = batches.iter().filter(|batch| batch.last_offset() < 10).map(|batch| batch.bytes.len()).sum();
        let segment = forgetful.log_dir(0).join(format!("{topic}-0/00000000000000000000.log"));
        OpenOptions::new().write(true).open(segment).unwrap().set_len(kept as u64).unwrap();
    }
    forgetful.start_broker(0);
    forgetful.produce(&sent, named("new", 15));
    mirrors.iter().for_each(|tain| tain.start_again());

    inward.assert_mirrored(&received);
    mirrors[0].wait_for_log(&["target's log was truncated at offset 10"]);
    let copies = outward.target.wait_for_records(&outward.remote(&sent), 35);
    assert_eq!(values(&copies), values(&[named("kept", 10), named("dropped", 10), named("new", 15)].concat()));
    mirrors[1].wait_for_log(&["source's log was truncated at offset 10"]);
}
