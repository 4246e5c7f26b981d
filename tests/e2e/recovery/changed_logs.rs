//! Topics that were recreated, truncated or overtaken by retention.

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
    let lives = [named("first", 5), named("longer", 20), named("shorter", 3), named("least", 2), named("most", 9)];
    flow.source.produce(&topic, &lives[0]);
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);

    for (life, is_stopped) in [(1, false), (2, true), (3, false), (4, true)] {
        assert!(!is_stopped || tain.terminate() == 0);
        recreate(flow.source, &topic, &lives[life]);
        if is_stopped {
            tain.start_again();
        }
        let expected = lives[..=life].concat();
        assert_eq!(values(&flow.target.wait_for_records(&remote, expected.len())), values(&expected));
    }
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

    let refills = || tain.log_lines(&["target topic was deleted and made again", "copying from"]).len();
    wait_for_eq("the first refill to be logged", 1, refills);
    flow.target.delete_topic(&remote);
    wait_until("a refill while it runs", || refills() > 1);
    flow.assert_mirrored(&topic);
}

#[test]
fn records_that_retention_took_first_are_reported_or_hold_the_partition() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, named("copied", 10));
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);

    flow.source.produce(&topic, named("lost", 15));
    flow.source.produce(&topic, named("kept", 2));
    flow.source.delete_records(&topic, 0, 25);
    tain.rewrite_settings(&flow.settings().with("tain.on.data.loss", "block"));
    tain.start_again();
    assert!(wait_for_problem(&tain, "data_lost")["remedy"].as_str().unwrap().contains("tain.on.data.loss"));
    assert_eq!(tain.terminate(), 0);
    assert_eq!(flow.target.end_offsets(&flow.remote(&topic)), [10]);

    tain.rewrite_settings(&flow.settings());
    tain.start_again();

    let copies = flow.target.wait_for_records(&flow.remote(&topic), 12);
    assert_eq!(values(&copies), values(&[named("copied", 10), named("kept", 2)].concat()));
    wait_for_problem(&tain, "data_lost");
    assert_eq!(tain.log_lines(&[&format!("{topic}-0"), "offsets 10 to 24 were lost"]).len(), 1);
}

/// One broker is the target of one mirror and the source of another, and comes back without the tails of its logs.
#[test]
fn a_log_that_lost_its_tail_is_mended_on_either_side() {
    let forgetful = Cluster::start();
    let (inward, outward) = (Flow::between(shared::a(), &forgetful), Flow::between(&forgetful, shared::b()));
    let (received, sent) = (inward.topic("in", 1, &[]), outward.topic("out", 1, &[]));
    let refilled = inward.topic("refilled", 1, &[]);
    let flows = [(&inward, &received), (&inward, &refilled), (&outward, &sent)];
    let mirrors = [&inward, &outward].map(|flow| Tain.mirror(&flow.settings()));
    for stem in ["kept", "dropped"] {
        for (flow, topic) in flows {
            flow.source.produce(topic, named(stem, 10));
            flow.assert_mirrored(topic);
        }
    }
    mirrors.iter().for_each(|tain| assert_eq!(tain.terminate(), 0));

    forgetful.crash_and_cut(&[(&inward.remote(&received), 10), (&inward.remote(&refilled), 10), (&sent, 10)]);
    forgetful.produce(&sent, named("new", 15));
    forgetful.produce(&inward.remote(&refilled), named("local", 15));
    mirrors.iter().for_each(|tain| tain.start_again());

    inward.assert_mirrored(&received);
    let copies = forgetful.wait_for_records(&inward.remote(&refilled), 35);
    assert_eq!(values(&copies), values(&[named("kept", 10), named("local", 15), named("dropped", 10)].concat()));
    for topic in [&received, &refilled] {
        mirrors[0].wait_for_log(&[topic, "target's log was truncated at offset 10"]);
    }
    let copies = outward.target.wait_for_records(&outward.remote(&sent), 35);
    assert_eq!(values(&copies), values(&[named("kept", 10), named("dropped", 10), named("new", 15)].concat()));
    mirrors[1].wait_for_log(&["source's log was truncated at offset 10"]);

    // And again while both run, with no write to show the target's loss.
    inward.source.produce(&received, named("brief", 5));
    forgetful.produce(&sent, named("brief", 5));
    inward.assert_mirrored(&received);
    let copies = outward.target.wait_for_records(&outward.remote(&sent), 40);
    forgetful.crash_and_cut(&[(&inward.remote(&received), 20), (&sent, 25)]);
    forgetful.produce(&sent, named("last", 8));

    inward.assert_mirrored(&received);
    let expected = values(&[copies, named("last", 8)].concat());
    assert_eq!(values(&outward.target.wait_for_records(&outward.remote(&sent), 48)), expected);
    mirrors[1].wait_for_log(&["source's log was truncated at offset 25"]);
}
