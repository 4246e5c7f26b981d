//! Internal topics that are deleted, or have no leader.

use serde_json::json;

use super::*;
use crate::operator::*;

#[test]
fn each_internal_topic_of_a_mirror_is_made_again_and_nothing_is_lost_or_repeated() {
    let flow = Flow::shared();
    let (topic, group) = (shifted_topic(&flow, "orders", 1), flow.name("billing"));
    let (copy, checkpoints) = (flow.remote(&topic), flow.source_key("checkpoints.internal"));
    flow.source.commit(&group, &topic, &[(0, SHIFT)]);
    let (traffic, tain) = (Traffic::start(flow.source, &topic), Tain.mirror(&brisk(&flow)));
    flow.target.wait_for_records(&checkpoints, 1);
    let internal =
        Vec::from_iter(flow.target.topics().into_iter().filter(|it| it.contains(&flow.source_alias) && *it != copy));
    assert_eq!(internal.len(), 6, "{internal:?}");

    let (of_connectors, of_workers): (Vec<_>, Vec<_>) =
        internal.iter().map(String::as_str).partition(|it| **it == checkpoints || **it == map_topic(&flow));
    for deleted in [of_workers, of_connectors] {
        let before = Vec::from_iter(deleted.iter().map(|topic| flow.target.topic_id(topic)));
        flow.target.delete_topics(&deleted);
        for (topic, before) in deleted.iter().zip(before) {
            wait_until(&format!("{topic} to be made again"), || flow.target.topic_id(topic) != before);
            let is_compacted = flow.target.topic_configs(topic)["cleanup.policy"].contains("compact");
            assert_eq!(is_compacted, !topic.contains("members"), "{topic}");
        }
        traffic.wait_until_flowing(flow.target, &copy);
    }

    flow.source.commit(&group, &topic, &[(0, SHIFT + traffic.sent().count as i64)]);
    flow.target.wait_for_records(&checkpoints, 1);
    tain.kill();
    tain.start_again();
    traffic.wait_until_flowing(flow.target, &copy);
    traffic.stop().assert_copied_exactly(flow.target, &copy);
}

#[test]
fn a_worker_keeps_its_connectors_and_their_offsets_when_its_topics_are_deleted() {
    let flow = Flow::shared();
    let (topic, settings) = (flow.topic("orders", 1, &[]), steady_worker_settings(flow.target));
    let (traffic, tain) = (Traffic::start(flow.source, &topic), Tain.worker(&settings));
    tain.http().put("/connectors/m/config", &flow.source_connector(json!({}))).expect(201);
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));

    let stores = ["config", "offset", "status"].map(|it| settings.get(&format!("{it}.storage.topic")).unwrap());
    flow.target.delete_topics(&stores);

    tain.wait_for_log(&["WARN", "was deleted"]);
    flow.target
        .read_until(stores[0], "the connector", |records| records.iter().any(|it| it.key_text() == "connector-m"));
    tain.kill();
    tain.start_again();
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    traffic.stop().assert_copied_exactly(flow.target, &flow.remote(&topic));
}

#[test]
fn a_failover_outlives_the_map_topic() {
    let flow = Flow::shared();
    let [moved, staying] = ["moved", "staying"].map(|stem| flow.topic(stem, 1, &[]));
    [&moved, &staying].iter().for_each(|topic| flow.source.produce(topic, numbered(0..3, 1)));
    let (tain, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    flow.assert_mirrored(&moved);
    operator.json("failover", &["--topics", &moved], 0);

    flow.target.delete_topics(&[&map_topic(&flow)]);
    tain.wait_for_log(&["marks are written again"]);
    wait_until("the mark", || flow.target.read(&map_topic(&flow)).iter().any(|it| it.key_text().contains("mark")));
    tain.kill();
    [&moved, &staying].iter().for_each(|topic| flow.source.produce(topic, numbered(3..6, 1)));
    tain.start_again();

    flow.target.read_until(&flow.remote(&staying), "the later records", |records| records.len() >= 6);
    wait_for_status(&tain, "Failed over: topics");
    assert_eq!(flow.target.read(&flow.remote(&moved)).len(), 3);
}

#[test]
fn copying_again_after_the_offsets_topic_was_deleted_is_logged() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..3, 1));
    let tain = Tain.mirror(&brisk(&flow));
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);
    assert!(tain.log_lines(&["has been reset"]).is_empty());

    flow.target.delete_topic(&format!("mm2-offsets.{}.internal", flow.source_alias));
    tain.start_again();

    tain.wait_for_log(&["WARN", &topic, "up to offset 3 were copied", "offsets topic", "copying from offset 0"]);
    assert_eq!(flow.target.wait_for_records(&flow.remote(&topic), 6).len(), 6);
}

#[test]
fn a_leaderless_config_topic_of_the_opposite_flow_holds_only_the_partitions_that_it_speaks_for() {
    let flow = Flow::shared();
    let [doubted, fresh] = ["doubted", "fresh"].map(|stem| flow.topic(stem, 1, &[]));
    [&doubted, &fresh].iter().for_each(|topic| flow.source.produce(topic, numbered(0..3, 1)));
    flow.target.create_topic(&flow.remote(&doubted), 1, &[]);
    flow.target.produce(&flow.remote(&doubted), numbered(0..1, 1));
    let [configs, offsets] = ["configs", "offsets"].map(|it| format!("mm2-{it}.{}.internal", flow.target_alias));
    [&configs, &offsets].iter().for_each(|topic| flow.source.create_topic(topic, 1, &[("cleanup.policy", "compact")]));
    let proxy = Proxy::to_cluster(flow.source);
    proxy.hide_leaders(&configs);

    let settings = brisk(&flow).with(flow.source_key("bootstrap.servers"), proxy.bootstrap()).with("tasks.max", 1);
    let tain = Tain.mirror(&settings.with("emit.heartbeats.enabled", false));

    flow.assert_mirrored(&fresh);
    tain.wait_for_log(&["WARN", &doubted, "cannot be ruled out", &configs]);
    assert_eq!(flow.target.end_offsets(&flow.remote(&doubted)), [1]);
    proxy.heal();
    flow.target.wait_for_records(&flow.remote(&doubted), 4);
}
