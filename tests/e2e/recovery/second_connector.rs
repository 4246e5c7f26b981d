//! Two connectors that select the same topic: one copies it, and the other waits its turn.

use serde_json::json;

use super::*;

/// Waits until `connector` says that `holder` copies its partitions.
#[track_caller]
fn wait_for_holder(tain: &Worker, connector: &str, holder: &str) {
    wait_until(&format!("{connector} to name {holder}"), || {
        let report = tain.http().poll(&format!("/tain/v1/connectors/{connector}")).unwrap_or_default().to_string();
        report.contains(r#""kind":"fenced""#) && report.contains(&format!("{holder} "))
    });
}

/// Writes records to both partitions, and checks the whole copy once they have arrived.
#[track_caller]
fn assert_copied_once(flow: &Flow, topic: &str, stem: &str) {
    let records = (0..2).flat_map(|partition| named(stem, 3).into_iter().map(move |it| it.in_partition(partition)));
    flow.source.produce(topic, records);
    let has_both = |copies: &[Record]| values(copies).iter().filter(|it| **it == format!("{stem}2")).count() >= 2;
    assert_same_records(&flow.source.read(topic), &flow.target.read_until(&flow.remote(topic), stem, has_both));
}

#[test]
fn a_second_connector_waits_and_goes_on_from_the_map_and_a_reset_still_copies_again() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    let tain = Tain.worker(&steady_worker_settings(flow.target));
    let (http, config) = (tain.http(), flow.source_connector(json!({})));
    let stop = |name: &str| {
        http.send("PUT", &format!("/connectors/{name}/stop"), None);
        wait_for_states(&http, name, &["STOPPED"]);
    };
    let resume = |name: &str| drop(http.send("PUT", &format!("/connectors/{name}/resume"), None));
    http.put("/connectors/first/config", &config).expect(201);
    assert_copied_once(&flow, &topic, "alone");

    http.put("/connectors/second/config", &config).expect(201);
    wait_for_holder(&tain, "second", "connector first");
    assert_copied_once(&flow, &topic, "beside");

    stop("first");
    assert_copied_once(&flow, &topic, "taken");

    // The first one's offsets are now behind the map.
    http.delete("/connectors/second");
    wait_for_states(&http, "second", &[]);
    resume("first");
    assert_copied_once(&flow, &topic, "returned");

    stop("first");
    http.delete("/connectors/first/offsets").expect(200);
    resume("first");
    let mut twice = [flow.source.read(&topic), flow.source.read(&topic)].concat();
    twice.sort_by_key(|record| record.partition);
    assert_same_records(&twice, &flow.target.wait_for_records(&flow.remote(&topic), twice.len()));
}

#[test]
fn a_second_deployment_waits_and_repeats_nothing_when_the_first_dies() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    let first = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 3_600_000));
    assert_copied_once(&flow, &topic, "alone");

    let stores =
        ["config", "offset", "status"].map(|it| (flow.target_key(&format!("{it}.storage.topic")), flow.name(it)));
    let second = Tain.mirror(&flow.settings().with_all(stores).with(flow.target_key("group.id"), flow.name("second")));
    wait_for_holder(&second, "MirrorSourceConnector", &format!("mm2-offsets.{}.internal", flow.source_alias));
    let map = format!("mm2-offset-map.{}.internal", flow.source_alias);
    let is_answer = |record: &Record| record.key_text().starts_with(r#"{"probe""#) && record.value.is_none();
    flow.target.read_until(&map, "the first to answer", |records| records.iter().any(is_answer));
    assert_copied_once(&flow, &topic, "beside");

    first.kill();
    assert_copied_once(&flow, &topic, "taken");
    second.wait_for_log(&["uncommitted records are already on the target"]);
}
