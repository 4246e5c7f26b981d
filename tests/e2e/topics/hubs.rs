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
