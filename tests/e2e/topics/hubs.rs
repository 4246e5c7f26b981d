//! Many deployments and connectors that write to one cluster.

use serde_json::json;

use super::*;
use crate::operator::*;

#[test]
fn two_sources_with_one_alias_flow_and_fail_over_undisturbed() {
    let north = Flow::shared();
    let south = Flow { source_alias: north.source_alias.clone(), ..Flow::between(shared::c(), north.target) };
    let spokes = [(&north, 3), (&south, 5)].map(|(flow, read)| {
        let (topic, group) = (shifted_topic(flow, "orders", 1), flow.name("billing"));
        flow.source.commit(&group, &topic, &[(0, SHIFT + read)]);
        let stores =
            ["config", "offset", "status"].map(|it| (flow.target_key(&format!("{it}.storage.topic")), flow.name(it)));
        let settings = brisk(flow).with_all(stores).with(flow.target_key("group.id"), flow.name("workers"));
        let settings = settings.with("sync.group.offsets.enabled", true);
        (flow, Traffic::start(flow.source, &topic), Tain.mirror(&settings), settings, topic, group, read)
    });
    for _ in 0..2 {
        for (flow, traffic, worker, _, topic, ..) in &spokes {
            traffic.wait_until_flowing(flow.target, &flow.remote(topic));
            worker.kill();
            worker.start_again();
        }
    }

    let spokes = spokes.map(|(flow, traffic, worker, settings, topic, group, read)| {
        traffic.stop().assert_copied_exactly(flow.target, &flow.remote(&topic));
        wait_for_eq("the group's sync", [Some(read)], || flow.target.committed(&group, &flow.remote(&topic)));
        Operator::new(flow, &settings).verify_clean();
        wait_for_eq("no problem", [""; 0], || problems(&worker));
        (worker, settings, topic, group)
    });
    let [(_north, _, topic, _), (_south, settings, _, group)] = &spokes;
    let report = Operator::new(&south, settings).json("failover", &[], 0);
    assert_eq!(column(&report["groups"], "group"), json!([group]));
    north.source.produce(topic, [Record::new("after the other's failover")]);
    north.assert_mirrored(topic);
}

#[test]
fn a_group_that_is_failed_over_from_two_sources_of_one_partition_lands_at_the_lower_place() {
    let flows = [Flow::shared(), Flow::between(shared::c(), shared::b())];
    let [both, in_turn, reversed] = ["both", "in-turn", "reversed"].map(|stem| flows[0].name(stem));
    let spokes = [(&flows[0], 1, 4), (&flows[1], 3, 8)].map(|(flow, read, total)| {
        let topic = flow.topic("events", 1, &[]);
        flow.source.produce(&topic, numbered(0..4, 1));
        [&in_turn, &reversed].iter().for_each(|group| flow.source.commit(group, &topic, &[(0, read)]));
        let settings = brisk(flow).with(flow.key("tain.topic.names"), format!(".* -> {both}"));
        let settings = settings.with(flow.key("groups"), format!("{in_turn},{reversed}"));
        let (worker, operator) = (Tain.mirror(&settings), Operator::new(flow, &settings));
        flow.target.wait_for_records(&both, total);
        wait_until_stored(flow, &reversed);
        (worker, operator)
    });

    for (group, order) in [(&in_turn, [0, 1]), (&reversed, [1, 0])] {
        let reports = order.map(|spoke| spokes[spoke].1.json("failover", &["--groups", group], 0));
        let row = &reports[1]["groups"][0]["partitions"][0];
        assert_eq!((&row["new_offset"], &row["exact"]), (&json!(1), &json!(false)), "{row}");
        assert_eq!(shared::b().committed(group, &both), [Some(1)]);
    }
}

#[test]
fn check_warns_of_a_second_source_that_would_take_the_first_ones_place() {
    let flow = Flow::shared();
    let (topic, _tain) = (filled(&flow, "orders", 1), Tain.mirror(&brisk(&flow)));
    flow.assert_mirrored(&topic);
    let check = |source: &Cluster| {
        let settings = brisk(&flow).with(flow.source_key("bootstrap.servers"), source.bootstrap());
        run(tain(&["check"]).arg(scratch_file("mm2.properties", settings.to_string()))).stdout
    };
    assert_eq!([flow.source, shared::c()].map(|source| check(source).contains("its own group.id")), [false, true]);
}

#[test]
fn of_two_connectors_of_a_flow_one_copies_the_heartbeats_and_neither_complains() {
    let source = Cluster::start();
    let flow = Flow::between(&source, shared::b());
    source.create_topic("heartbeats", 1, &[]);
    let traffic = Traffic::start(&source, "heartbeats");
    let tain = Tain.worker(&steady_worker_settings(flow.target));
    let topics = ["orders", "clicks"].map(|stem| filled(&flow, stem, 1));
    for topic in &topics {
        let config = flow.source_connector(json!({"topics": topic, "heartbeats.replication.enabled": "true"}));
        tain.http().put(&format!("/connectors/{topic}/config"), &config).expect(201);
        flow.assert_mirrored(topic);
        traffic.wait_until_flowing(flow.target, &flow.remote("heartbeats"));
    }
    wait_for_eq("no problem", [""; 0], || problems(&tain));

    tain.http().delete(&format!("/connectors/{}", topics[0])).expect(204);

    traffic.wait_until_flowing(flow.target, &flow.remote("heartbeats"));
    traffic.stop().assert_copied_exactly(flow.target, &flow.remote("heartbeats"));
    assert_eq!(tain.log_lines(&["WARN", "heartbeats"]), [""; 0]);
}
