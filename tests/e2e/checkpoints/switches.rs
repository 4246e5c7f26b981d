//! The settings of checkpoints and heartbeats, and what a worker reads to serve them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::*;

fn map_topic(flow: &Flow) -> String {
    format!("mm2-offset-map.{}.internal", flow.source_alias)
}

#[test]
fn with_checkpoints_off_groups_are_synced_and_there_is_no_checkpoints_topic() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..100, 1));
    group_at(&flow, &topic, 42);

    let tain = Tain.mirror(&syncing(&flow).with("emit.checkpoints.enabled", false));

    assert_resume_exactly(&flow, &tain, &topic, &[42]);
    assert!(!flow.target.has_topic(&flow.remote("checkpoints.internal")));
}

/// On the old broker, where no other test writes heartbeats.
#[test]
fn a_checkpoints_or_heartbeats_topic_that_cannot_be_created_is_reported_once_and_stops_nothing() {
    let flow = Flow::between(shared::a(), shared::v2_7());
    let topic = shifted_topic(&flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..100, 1));
    let settings = syncing(&flow)
        .with("checkpoints.topic.replication.factor", 2)
        .with("heartbeats.topic.replication.factor", 3)
        .with(flow.key("emit.heartbeats.enabled"), true);

    let tain = Tain.mirror(&settings);

    flow.assert_mirrored(&topic);
    for (uncreated, factor, commit) in [(flow.remote("checkpoints.internal"), 2, 20), ("heartbeats".to_owned(), 3, 30)]
    {
        let report = ["WARN", &format!("topic {uncreated} on"), "INVALID_REPLICATION_FACTOR"];
        assert!(tain.wait_for_log(&report).contains(&format!("factor: {factor}")));
        wait_for_sync(&flow, &group_at(&flow, &topic, commit), &topic, SHIFT + commit);
        assert_eq!((tain.log_lines(&report).len(), flow.target.has_topic(&uncreated)), (1, false));
    }
}

#[test]
fn other_flows_heartbeat_topics_can_be_excluded() {
    let flow = Flow::shared();
    let [_, kept] = ["far.heartbeats", "near.heartbeats"].map(|name| flow.topic(name, 1, &[]));
    flow.source.produce(&kept, numbered(0..1, 1));
    let settings =
        flow.settings().with("heartbeats.replication.enabled", false).with("topics.exclude", ".*far.heartbeats");

    let _tain = Tain.mirror(&settings);

    flow.assert_mirrored(&kept);
    let copies = flow.target.topics().into_iter().filter(|topic| topic.contains(&flow.prefix));
    assert_eq!(Vec::from_iter(copies), [flow.remote(&kept)]);
}

#[test]
fn a_worker_that_meets_a_newer_map_stops_copying_and_syncing_and_says_to_upgrade() {
    // Such a map rightly holds up `tain.copy=local`, which other tests run on the newer shared brokers.
    let flow = Flow::between(shared::a(), shared::v3_9());
    let topic = shifted_topic(&flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let group = group_at(&flow, &topic, 4);
    let tain = Tain.mirror(&syncing(&flow));
    wait_for_sync(&flow, &group, &topic, SHIFT + 4);
    assert_eq!(tain.terminate(), 0);
    flow.target.produce(&map_topic(&flow), [Record::new(r#"{"version":2}"#).with_key(r#"{"mark":"flow"}"#)]);
    flow.source.produce(&topic, numbered(10..20, 1));
    flow.source.commit(&group, &topic, &[(0, 8)]);
    let map_end = flow.target.end_offsets(&map_topic(&flow));

    tain.start_again();

    for class in ["MirrorSourceConnector", "MirrorCheckpointConnector"] {
        tain.wait_for_log(&["task{", class, &map_topic(&flow), "format version 2", "upgrade"]);
    }
    assert_eq!(tain.terminate(), 0);
    assert_eq!(flow.target.end_offsets(&flow.remote(&topic)), [SHIFT + 10]);
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [Some(SHIFT + 4)]);
    assert_eq!(flow.target.end_offsets(&map_topic(&flow)), map_end);
}

#[test]
fn the_ends_of_other_flows_maps_are_asked_for_in_one_request() {
    const LIST_OFFSETS: i16 = 2;
    let flow = Flow::shared();
    let maps = [(); 2].map(|()| format!("mm2-offset-map.{}.internal", unique("edge")));
    maps.iter().for_each(|map| flow.source.create_topic(map, 1, &[]));
    flow.topic("orders", 1, &[]);
    let (source, most_named) = (Proxy::to_cluster(flow.source), Arc::new(Mutex::new(0)));
    let noted = most_named.clone();
    source.intercept(move |exchange| {
        let is_named = |map: &&String| exchange.request.windows(map.len()).any(|window| window == map.as_bytes());
        let mut most = noted.lock().unwrap();
        *most = maps.iter().filter(|_| exchange.api_key == LIST_OFFSETS).filter(is_named).count().max(*most);
        Verdict::Deliver
    });

    let _tain = Tain.mirror(&flow.settings().with(flow.source_key("bootstrap.servers"), source.bootstrap()));

    wait_for_eq("one request for both", 2, || *most_named.lock().unwrap());
}

#[test]
fn many_tasks_read_the_map_and_the_syncs_once() {
    let flow = Flow::shared();
    let (topic, syncs) = (flow.topic("orders", 4, &[]), format!("mm2-offset-syncs.{}.internal", flow.target_alias));
    flow.source.produce(&topic, numbered(0..40, 4));
    // Copying starts at the end, so these groups lie before the map and every task needs the syncs.
    let groups = [1, 2, 3, 4].map(|commit| group_at(&flow, &topic, commit));
    let watched = [(flow.target, map_topic(&flow)), (flow.source, syncs)].map(|(cluster, internal)| {
        let (proxy, readers) = (Proxy::to_cluster(cluster), Arc::new(Mutex::new(Vec::new())));
        let (canary, noted) = (unique("canary"), readers.clone());
        cluster.create_topic(&internal, 1, &[]);
        cluster.produce(&internal, [Record::new(&canary).with_key("no key of ours")]);
        proxy.intercept(move |exchange| {
            let holds_canary = exchange.response.windows(canary.len()).any(|window| window == canary.as_bytes());
            noted.lock().unwrap().extend(holds_canary.then_some(exchange.api_key));
            Verdict::Deliver
        });
        (proxy, readers)
    });
    let settings = syncing(&flow)
        .with("tasks.max", 4)
        .with(flow.source_key("consumer.auto.offset.reset"), "latest")
        .with(flow.target_key("bootstrap.servers"), watched[0].0.bootstrap())
        .with(flow.source_key("bootstrap.servers"), watched[1].0.bootstrap());

    let tain = Tain.mirror(&settings);

    let line_of = |group: &String| tain.wait_for_log(&["WARN", group, "copying began at offset 10"]);
    let task_of =
        |line: String| line.split_once("task{").and_then(|(_, rest)| Some(rest.split_once('}')?.0.to_owned()));
    assert_eq!(BTreeSet::from_iter(groups.iter().map(line_of).filter_map(task_of)).len(), 4);
    assert_eq!(watched.map(|(_, readers)| readers.lock().unwrap().len()), [1, 1]);
}

#[test]
fn syncs_on_the_target_place_a_group_when_the_map_is_gone() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..100, 1));
    let tain = Tain.mirror(&syncing(&flow).with("offset-syncs.topic.location", "target"));
    flow.target.wait_for_records(&format!("mm2-offset-syncs.{}.internal", flow.source_alias), 1);
    assert_eq!(tain.terminate(), 0);
    flow.target.delete_topic(&map_topic(&flow));
    wait_until("the broker to drop the map", || !flow.target.has_topic(&map_topic(&flow)));

    let (resumes_at, why) = translated(&flow, &tain, &group_at(&flow, &topic, 100));

    assert!((1..=100).contains(&resumes_at) && why.contains("Java's offset syncs"), "{resumes_at}: {why}");
    assert!(!flow.source.has_topic(&format!("mm2-offset-syncs.{}.internal", flow.target_alias)));
}
