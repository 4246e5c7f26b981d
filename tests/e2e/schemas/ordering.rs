//! No record reaches the target before its schema.

use std::time::Instant;

use serde_json::json;

use super::*;
use crate::support::registry::{Quirks, avro};

/// The two connectors run on workers that know nothing of each other.
#[test]
fn records_wait_for_a_schema_connector_on_another_worker() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let ((topic, id), plain) = (sites.topic("orders", 1), flow.topic("plain", 1, &[]));
    let [copier, importer] = [(); 2].map(|()| Tain.worker(&steady_worker_settings(flow.target)));
    let mut config = flow.source_connector(json!({
        "source.cluster.schema.registry.url": source.url,
        "target.cluster.schema.registry.url": target.url,
    }));
    flow.source.produce(&topic, [framed(id)]);
    copier.wait_until_healthy();
    copier.http().put("/connectors/records/config", &config).expect(201);
    wait_for_problem(&copier, &["schema_missing", &format!("partition {topic}-0"), &format!("subject {topic}-value")]);
    flow.source.produce(&plain, numbered(0..3, 1));
    flow.assert_mirrored(&plain);
    assert_eq!((flow.target.read(&flow.remote(&topic)).len(), target.subjects()), (0, 0));

    config["connector.class"] = "MirrorSchemaConnector".into();
    importer.wait_until_healthy();
    importer.http().put("/connectors/schemas/config", &config).expect(201);
    sites.assert_readable(&topic, id);
    wait_until_untroubled(&copier);
    (0..3).for_each(|n| sites.assert_readable(&topic, source.register(&format!("{topic}-value"), &format!("V{n}"))));

    // No new id shows this one, which the target lacks since its only subject so far was left out.
    let known = source.register("unmirrored-value", "Known");
    sites.assert_readable(&topic, id);
    sites.assert_readable(&topic, source.register(&format!("{topic}-value"), "Known"));
    assert!(target.versions().contains(&format!("{} 5 {known}", sites.copy(&topic))));

    config["name"] = "schemas".into();
    target.spoil("/mode", Mischief::Status(404));
    let errors = importer.http().post("/tain/v1/preview", &config).expect(200)["errors"].to_string();
    assert!(errors.contains("target.cluster.schema.registry.url") && errors.contains("cannot keep ids"), "{errors}");
    config.as_object_mut().unwrap().remove("target.cluster.schema.registry.url");
    let refusal = importer.http().put("/connectors/schemas/config", &config).expect(400);
    assert!(refusal.to_string().contains("target.cluster.schema.registry.url"), "{refusal}");
}

#[test]
fn many_partitions_cost_one_request_at_a_time_and_a_dead_source_holds_none_for_good() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let ((topic, id), (evolving, _)) = (sites.topic("busy", 24), sites.topic("evolving", 1));
    let settings = sites
        .settings()
        .with(flow.source_key("schema.registry.tain.requests.per.second"), 20)
        .with(flow.source_key("schema.registry.http.read.timeout.ms"), 2000)
        .with(flow.target_key("schema.registry.http.read.timeout.ms"), 2000)
        .with(flow.key("tasks.max"), 4)
        .with("tain.schemas.interval.seconds", 600)
        .with("tain.schemas.timeout.ms", 1000);
    let (traffic, tain) = (Traffic::start(flow.source, &topic), Tain.mirror(&settings));
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    assert!(target.resolve(id, &sites.copy(&topic)).is_some());

    wait_until_untroubled(&tain);
    let (began, _, _, mut calls) = (Instant::now(), source.take_calls(), target.take_calls(), Vec::new());
    wait_until("some looks", || {
        calls.extend(source.take_calls());
        calls.len() >= 30
    });
    assert!(
        calls.len() as f64 <= 20.0 * began.elapsed().as_secs_f64() + 6.0,
        "{} in {:?}",
        calls.len(),
        began.elapsed()
    );
    assert!(calls.iter().filter(|call| call.contains("fetchMaxId")).count() * 2 >= calls.len() - 6, "{calls:?}");
    // The target gets one request for each look, and one for each round of the task that imports.
    let checks = Vec::from_iter(target.take_calls().into_iter().filter(|call| call.contains("&limit=2&")));
    assert!((1..=calls.len()).contains(&checks.len()), "{checks:?}");

    // Past the timeout, a target that hangs holds up only the topic that it lacks a schema of.
    target.spoil("", Mischief::Hang);
    let next = source.register(&format!("{evolving}-value"), "Next");
    flow.source.produce(&evolving, [framed(next)]);
    wait_for_problem(&tain, &["schema_missing", &format!("partition {evolving}-0")]);
    wait_for_problem(&tain, &["schemas_unordered", "no check that their schemas are still there", "timed out"]);
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    assert_eq!(flow.target.read(&flow.remote(&evolving)).len(), 0);
    target.mend();
    sites.assert_readable(&evolving, next);

    source.spoil("", Mischief::Hang);
    wait_for_problem(&tain, &["schemas_unordered", "records are copied without their schemas"]);
    traffic.stop().assert_copied_exactly(flow.target, &flow.remote(&topic));
    source.mend();
    wait_until_untroubled(&tain);
    sites.assert_readable(&evolving, source.register(&format!("{evolving}-value"), "Last"));
}

/// The topic gets schemas in a context, whose ids the default context has too. `arrange` sets the source up, and
/// `upgrade` changes it under the running flow.
fn assert_contexts_are_ordered(arrange: fn(&SchemaRegistry), upgrade: fn(&mut Quirks)) -> (Sites, String, Worker) {
    let sites = Sites::new();
    let (orders, team) = (sites.topic("orders", 1), sites.flow.topic("team", 1, &[]));
    arrange(&sites.source);
    let tain = sites.mirror_without_reviews(&[orders]);
    sites.source.adjust(upgrade);
    let id = sites.assert_waits(&team, || sites.source.register(&format!(":.team:{team}-value"), "First"));
    assert_eq!(sites.target.resolve(id, &sites.copy(&team)), sites.source.resolve(id, ":.team:"));
    (sites, team, tain)
}

#[test]
fn records_wait_for_the_first_schema_of_a_context_and_for_one_that_hides_behind_a_delete() {
    let (sites, team, _tain) = assert_contexts_are_ordered(|_| {}, |_| {});
    let subject = format!(":.team:{team}-value");
    let [_, _, last] =
        [":.team:!gone", ":.team:~last", &subject].map(|subject| sites.source.register(subject, "Known"));
    sites.flow.source.produce(&team, [framed(last)]);
    sites.wait_until_copied(&team);
    sites.assert_waits(&team, || sites.source.register_in_place_of(":.team:!gone", &subject, "Next"));
}

#[test]
fn records_wait_for_a_context_that_was_empty() {
    let empty = |source: &SchemaRegistry| {
        source.register(":.team:gone", "Gone");
        source.hard_delete(":.team:gone");
    };
    assert_contexts_are_ordered(empty, |_| {});
}

#[test]
fn records_wait_for_a_context_that_the_login_may_not_list() {
    assert_contexts_are_ordered(|source| source.spoil("/contexts", Mischief::Status(403)), |_| {});
}

#[test]
fn records_wait_for_a_context_of_a_source_that_had_none_and_has_no_bulk_list() {
    let old = |source: &SchemaRegistry| source.adjust(|it| (it.has_no_bulk_list, it.has_no_contexts) = (true, true));
    let (sites, team, _tain) = assert_contexts_are_ordered(old, |it| it.has_no_contexts = false);
    sites.assert_waits(&team, || sites.source.register(&format!(":.team:{team}-value"), "Next"));
}

/// As in a chain, where the source is another flow's target.
#[test]
fn records_wait_for_a_schema_that_is_imported_below_the_sources_highest_id() {
    let sites = Sites::new();
    let (topic, id) = sites.topic("orders", 1);
    let import = |subject: &str, record, id: i64| {
        sites.source.http().put(&format!("/mode/{subject}?force=true"), &json!({"mode": "IMPORT"})).expect(200);
        sites.source.try_register(subject, &json!({"schema": avro(record)["schema"], "id": id})).unwrap()
    };
    import("_tain.first.reserved-ids", "Reserved", 100_001);
    let _tain = sites.mirror_without_reviews(&[(topic.clone(), id)]);
    sites.assert_waits(&topic, || import(&format!("{topic}-value"), "Next", 2));
}

/// The new registry has the same subjects, versions and ids, and `records` for their schemas.
fn assert_held_after_rebuild(interval_seconds: u64, records: [&str; 3]) {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let [_, (topic, id), _] = ["a", "middle", "z"].map(|stem| sites.topic(stem, 1));
    let tain = Tain.mirror(&sites.settings().with("tain.schemas.interval.seconds", interval_seconds));
    sites.assert_readable(&topic, id);
    wait_for_eq("all subjects", 3, || target.subjects());

    let rebuilt = SchemaRegistry::start();
    for (line, record) in source.versions().iter().zip(records) {
        rebuilt.register(line.split(' ').next().unwrap(), record);
    }
    source.replace_with(&rebuilt);
    let replaced = Instant::now();
    wait_for_problem(&tain, &["schema_clash", &format!("subject {topic}-value")]);
    wait_until("the shortest interval to pass", || replaced.elapsed().as_secs() >= 1);
    flow.source.produce(&topic, [framed(id)]);
    wait_for_problem(&tain, &["schema_missing", &format!("partition {topic}-0")]);
    assert_eq!(flow.target.read(&flow.remote(&topic)).len(), 1);
}

#[test]
fn a_look_finds_a_source_that_was_rebuilt_with_the_same_ids() {
    assert_held_after_rebuild(600, ["middle", "z", "a"]);
}

#[test]
fn a_review_finds_one_id_that_stands_for_another_schema() {
    assert_held_after_rebuild(1, ["a", "other", "z"]);
}

#[test]
fn a_record_does_not_wait_for_schemas_that_came_after_it() {
    let sites = Sites::new();
    let (topic, id) = &sites.topic("orders", 1);
    // At the default rate, the source is looked at far more often than the target is read.
    let _tain =
        Tain.mirror(&sites.settings().with(sites.flow.target_key("schema.registry.tain.requests.per.second"), 20));
    sites.assert_readable(topic, *id);
    let mut numbers = 0..;
    let mut keep_some_pending = || {
        while sites.source.subjects() < sites.target.subjects() + 3 {
            sites.source.register(&format!("shop.Record{}", numbers.next().unwrap()), "Any");
        }
    };
    keep_some_pending();
    sites.flow.source.produce(topic, [framed(*id)]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| sites.wait_until_copied(topic));
        while !waiting.is_finished() {
            keep_some_pending();
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    });
}
