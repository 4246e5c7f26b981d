//! Commands go by what the flow really copies and follows, and not by their file alone.

use super::*;

#[test]
fn what_was_changed_over_rest_is_covered_and_the_file_is_said_to_differ() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let [kept, added, dropped] = ["kept", "added", "dropped"].map(|name| shifted_topic(&flow, name, 1));
    let [old, new, gone] = ["old", "new", "gone"].map(|name| flow.name(name));
    [&kept, &added, &dropped].into_iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    for (group, topic) in [(&old, &kept), (&old, &added), (&new, &added), (&gone, &kept)] {
        source.commit(group, topic, &[(0, SHIFT + 4)]);
    }
    let config = |topics: [&str; 2], groups: [&str; 2]| {
        let (topics, groups) = (topics.join(","), groups.join(","));
        flow.source_connector(json!({"topics": topics, "groups": groups, "emit.checkpoints.interval.seconds": "1"}))
    };
    let worker = Tain.worker(&steady_worker_settings(target).with("offset.flush.interval.ms", 500));
    let put = |mut config: Value, status| {
        worker.http().put("/connectors/source/config", &config).expect(status);
        config["connector.class"] = "MirrorCheckpointConnector".into();
        worker.http().put("/connectors/checkpoints/config", &config).expect(status);
    };
    put(config([&kept, &dropped], [&old, &gone]), 201);
    flow.assert_mirrored(&dropped);
    wait_until_stored(&flow, &gone);
    put(config([&kept, &added], [&old, &new]), 200);
    flow.assert_mirrored(&added);
    wait_until_stored(&flow, &new);
    source.produce(&dropped, numbered(10..11, 1));
    let (proxy, mut file) = (Proxy::to_cluster(source), config([&kept, &dropped], [&old, "none"]));
    file["source.cluster.bootstrap.servers"] = proxy.bootstrap().into();
    let operator = Operator { file: scratch_file("mirror.json", file.to_string()), flow: None };

    let differs = json!([
        format!("the flow also copies {added}"),
        format!("the flow no longer copies {dropped}"),
        format!("the flow also follows the groups {new}"),
    ]);
    wait_for_eq("the group that was taken out to be forgotten", differs.clone(), || {
        let printed = operator.run("translate", &["--group", &old, "--json"]).stdout;
        serde_json::from_str::<Value>(&printed).unwrap_or_default()["file_differs"].clone()
    });
    let verified = operator.verify_clean();
    assert_eq!((column(&verified["partitions"], "topic"), &verified["file_differs"]), (json!([added, kept]), &differs));
    operator.says("seek", &["--topic", &added, "--to", "latest", "--dry-run"], 0, &["THE FILE DIFFERS", "dry run"]);
    operator.says("failover", &["--dry-run"], 0, &["THE FILE DIFFERS", "would move 2 groups", &flow.remote(&added)]);

    proxy.cut();
    assert_eq!(column(&operator.json("translate", &["--group", &new], 0)["partitions"], "new_offset"), json!([4]));
    operator.says("failover", &["--as-group", "drill-"], 0, &["moved 2 groups"]);
    operator.says("failover", &[], 0, &["Moved 2 groups"]);
    let copy = flow.remote(&added);
    assert_eq!([&old, &new].map(|group| target.committed(group, &copy)), [[Some(4)]; 2]);
    target.produce(&copy, numbered(10..13, 1));
    target.commit(&new, &copy, &[(0, 12)]);

    proxy.heal();
    operator.json("failback", &["--restore"], 0);
    assert_each_once(&source.read(&added), 0..13);
    assert_eq!(source.committed(&new, &added), [Some(SHIFT + 12)]);
}
