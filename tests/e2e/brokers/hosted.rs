//! Models of hosted services, as targets.

use super::*;

fn assert_mirrors_into(service: Service, notes: &[&str]) {
    let hosted = service.target_of(shared::a());
    let settings = hosted.settings(&settings_of(&hosted.flow));
    assert_all_say(&assert_mirrors(&hosted.flow, &settings, service != Service::EventHubs), notes);
}

#[test]
fn into_confluent_cloud() {
    assert_mirrors_into(Service::Confluent, &["refuses segment.bytes=2000000"]);
}

#[test]
#[ignore = "--compat"]
fn into_msk_express() {
    assert_mirrors_into(Service::MskExpress, &["refuses segment.bytes=2000000"]);
}

#[test]
#[ignore = "--compat"]
fn into_msk_serverless() {
    assert_mirrors_into(Service::MskServerless, &["refuses segment.bytes=2000000"]);
}

#[test]
fn into_event_hubs() {
    assert_mirrors_into(Service::EventHubs, &["has no leader epochs", "cannot change topic configs"]);
}

#[test]
#[ignore = "--compat"]
fn into_redpanda() {
    assert_mirrors_into(Service::Redpanda, &["has no topic ids"]);
}

#[test]
#[ignore = "--compat"]
fn into_warpstream() {
    assert_mirrors_into(Service::WarpStream, &["cannot look up leader epochs"]);
}

#[test]
#[ignore = "--compat"]
fn into_aiven() {
    assert_mirrors_into(Service::Aiven, &["refuses segment.bytes=2000000"]);
}

#[test]
fn a_refused_config_is_reported_once_and_holds_back_no_other() {
    let hosted = Service::Confluent.target_of(shared::a());
    let Hosted { flow, proxy } = &hosted;
    let configs = [RETENTION, ("max.message.bytes", "10485760"), ("flush.ms", "5000")];
    let topics = ["a", "b"].map(|stem| flow.topic(stem, 1, &configs));
    topics.iter().for_each(|topic| flow.source.produce(topic, numbered(0..3, 1)));
    let attempts = proxy.ignore_changes_of("min.compaction.lag.ms");
    let worker = Tain.mirror(&hosted.settings(&settings_of(flow)));
    topics.iter().for_each(|topic| drop(flow.assert_mirrored(topic)));
    let configs_of_copy = || flow.target.topic_configs(&flow.remote(&topics[0]));
    assert_eq!(configs_of_copy()["max.message.bytes"], "8388608");

    flow.source.set_topic_config(&topics[0], "segment.bytes", Some("2000000"));
    flow.source.set_topic_config(&topics[0], "min.compaction.lag.ms", Some("1000"));
    wait_for_status(&worker, "refuses min.compaction.lag.ms=1000");
    let attempted = attempts.count();
    for retention in ["345600000", "432000000"] {
        flow.source.set_topic_config(&topics[0], RETENTION.0, Some(retention));
        wait_for_eq("a later sync", retention, || configs_of_copy()[RETENTION.0].clone());
    }

    assert_eq!(attempts.count(), attempted, "a change that has no effect is not sent for ever");
    for key in ["max.message.bytes", "flush.ms", "segment.bytes", "min.compaction.lag.ms"] {
        assert_eq!(worker.log_lines(&["WARN", key]).len(), 1, "{key}: {}", worker.log());
    }
    run(&tain(&["status", "--url", &worker.url()])).success();
    let checked = run(tain(&["check"]).arg(Operator::new(flow, &hosted.settings(&settings_of(flow))).file)).success();
    assert_all_say(&[checked], &["refuses segment.bytes=2000000"]);
}

#[test]
fn a_copy_that_would_keep_less_than_its_source_is_not_made_and_check_says_so() {
    let hosted = Service::EventHubs.target_of(shared::a());
    let flow = &hosted.flow;
    let topics =
        [("ledger", "-1"), ("clicks", RETENTION.1)].map(|(stem, ms)| flow.topic(stem, 1, &[(RETENTION.0, ms)]));
    // Together they fill more than the largest request that the service takes.
    let large = (0..6).map(|_| Record::new(Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(600_000))));
    flow.source.produce_batches(&topics[1], Codec::Lz4, 1, large);
    flow.source.produce(&topics[0], numbered(0..3, 1));
    let settings = hosted.settings(&settings_of(flow));

    let checked = run(tain(&["check"]).arg(scratch_file("mm2.properties", settings.to_string())));
    let worker = Tain.mirror(&settings);

    assert_eq!(checked.code, 1);
    assert_all_say(&[checked.stdout], &[&flow.remote(&topics[0]), "retention.ms", "config.properties.exclude"]);
    flow.assert_mirrored(&topics[1]);
    wait_for_status(&worker, "config.properties.exclude");
    assert!(!flow.target.has_topic(&flow.remote(&topics[0])));
    worker.terminate();
    worker.rewrite_settings(&settings.with("config.properties.exclude", "retention.ms"));
    worker.start_again();
    flow.assert_mirrored(&topics[0]);
}

#[test]
fn a_refused_retention_is_held_against_the_targets_own_default() {
    let brief = Cluster::builder().plugin("HostedPolicy.java").set("create.topic.policy.class.name", "HostedPolicy");
    let brief = brief.set("log.retention.bytes", 1_000_000).start();
    let mut flow = Flow::between(shared::a(), &brief);
    flow.source_alias.insert_str(0, "eventhubs");
    let [endless, bounded] = [("endless", "-1"), ("bounded", "900000")]
        .map(|(stem, bytes)| flow.topic(stem, 1, &[RETENTION, ("retention.bytes", bytes)]));
    flow.source.produce(&bounded, numbered(0..3, 1));

    let checked = run(tain(&["check"]).arg(scratch_file("mm2.properties", flow.settings().to_string())));
    let worker = Tain.mirror(&flow.settings());

    assert_eq!(checked.code, 1);
    flow.assert_mirrored(&bounded);
    wait_for_status(&worker, "config.properties.exclude");
    assert!(!brief.has_topic(&flow.remote(&endless)));
}

#[test]
fn a_map_stays_small_where_its_segments_cannot() {
    let hosted = Service::MskServerless.target_of(shared::a());
    let flow = &hosted.flow;
    let (topic, group, map) = (shifted_topic(flow, "orders", 1), flow.name("billing"), map_topic(flow));
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.source.commit(&group, &topic, &[(0, SHIFT + 4)]);
    let settings = hosted.settings(&brisk(flow));
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(flow, &settings));
    operator.verify_clean();
    wait_until_stored(flow, &group);

    let stored = flow.target.read(&map).into_iter().rfind(|record| record.key_text().contains("commits")).unwrap();
    flow.target.produce(&map, std::iter::repeat_n(&stored, 51_000));
    wait_until("the map to be trimmed", || {
        flow.target.end_offsets(&map)[0] - flow.target.start_offsets(&map)[0] < 1000
    });

    let dead =
        Operator::new(flow, &settings.with(flow.source_key("bootstrap.servers"), format!("127.0.0.1:{}", free_port())));
    let place = &dead.json("translate", &["--group", &group], 0)["partitions"][0];
    assert_eq!((&place["new_offset"], &place["exact"]), (&json!(4), &json!(true)));
    flow.source.produce(&topic, numbered(10..20, 1));
    flow.assert_mirrored(&topic);
    operator.verify_clean();
}

#[test]
fn the_file_on_each_services_page_is_free_of_findings() {
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guide/services")).unwrap();
    let texts = Vec::from_iter(pages.map(|page| std::fs::read_to_string(page.unwrap().path()).unwrap()));
    let files = Vec::from_iter(texts.iter().filter_map(|it| it.split_once("```properties\n")?.1.split("```").next()));
    assert_eq!(files.len(), 7);
    let secrets = ["API_KEY", "API_SECRET", "USERNAME", "PASSWORD", "CONNECTION_STRING"].map(|name| (name, "secret"));
    for file in files {
        let checked = run(tain(&["check", "--offline"]).arg(scratch_file("mm2.properties", file)).envs(secrets));
        assert!(checked.code == 0 && checked.stdout.contains("0 warnings"), "{}", checked.stdout);
    }
}
