//! Two Connect clusters that know nothing of each other.

use serde_json::json;

use super::*;

#[test]
fn connectors_with_unrelated_aliases_carry_records_once_and_place_a_group() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", PARTITIONS, &[]), flow.name("billing"));
    let back = Flow { prefix: flow.prefix.clone(), ..Flow::between(flow.target, flow.source) };
    flow.target.create_topic(&topic, PARTITIONS, &[]);
    flow.source.produce(&topic, records_of("east", 0..10));
    flow.target.produce(&topic, records_of("west", 0..6));
    let connector = |flow: &Flow, class: &str| {
        flow.source_connector(json!({
            "connector.class": class,
            "replication.policy.class": IDENTITY,
            "refresh.topics.interval.seconds": "1",
            "groups": group,
            "refresh.groups.interval.seconds": "1",
            "sync.group.offsets.enabled": "true",
            "sync.group.offsets.interval.seconds": "1",
        }))
    };
    let workers = [&flow, &back].map(|flow| {
        let worker = Tain.worker(&steady_worker_settings(flow.target).with("offset.flush.interval.ms", 500));
        for class in ["MirrorSourceConnector", "MirrorCheckpointConnector"] {
            worker.http().put(&format!("/connectors/{class}/config"), &connector(flow, class)).expect(201);
        }
        worker
    });

    assert_each_holds_all(&[flow.source, flow.target], &topic, &[("east", 10), ("west", 6)]);
    for worker in &workers {
        wait_for_eq("the topic to show as two-way", json!([{ "topic": topic, "target": topic }]), || {
            let report = worker.http().poll("/tain/v1/connectors/MirrorSourceConnector").unwrap_or_default();
            let lists = report["instances"].as_array().into_iter().flatten().map(|it| it["details"]["two_way"].clone());
            lists.into_iter().find(Value::is_array).unwrap_or_default()
        });
    }

    // Each partition on A starts with five records of its own, and then has B's first three.
    flow.source.commit(&group, &topic, &[(0, 7), (1, 10)]);
    wait_for_eq("the group to be synced", [Some(2), Some(10)], || flow.target.committed(&group, &topic));
    let file = scratch_file("mirror.json", connector(&flow, "MirrorSourceConnector").to_string());
    let report = run(tain(&["verify", "--json", "--timeout", "2m"]).arg(file)).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(["partitions", "opposite"].map(|way| &report[way][0]["matched"]), [6, 4], "{report}");
    assert_eq!(flow.source.committed(&group, &topic), [Some(7), Some(10)]);
    assert_eq!([flow.source, flow.target].map(|cluster| cluster.end_offsets(&topic)), [[10, 10]; 2]);
}
