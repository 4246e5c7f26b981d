//! `tain ready`: each way of not being ready, and the loss after a disaster.

use super::setbacks::{GROUP_AUTHORIZATION_FAILED, withhold_coordinator};
use super::*;
use crate::checkpoints::members::{self, share};

fn blocking(readiness: &Value) -> Vec<(String, String)> {
    let findings = readiness["findings"].as_array().into_iter().flatten().filter(|finding| finding["blocking"] == true);
    let subject =
        |finding: &Value| finding["group"].as_str().or(finding["topic"].as_str()).unwrap_or_default().to_owned();
    findings.map(|finding| (finding["kind"].as_str().unwrap().to_owned(), subject(finding))).collect()
}

/// Waits until the route gives these findings, and holds the command, the dry run, the metrics and the page to the same.
#[track_caller]
fn all_agree(worker: &Worker, operator: &Operator, verdict: &str, findings: &[(&str, &str)]) -> Value {
    let printed = answers_agree(worker, operator, verdict, findings);
    if verdict != "ready" {
        page_agrees(worker, verdict, &printed);
    }
    printed
}

#[track_caller]
fn page_agrees(worker: &Worker, verdict: &str, readiness: &Value) {
    let browser = Browser::start();
    browser.open(&format!("{}/ui", worker.url()));
    browser.wait_for_text(&format!("[data-verdict={verdict}]"), &[]);
    for finding in readiness["findings"].as_array().unwrap().iter().filter(|finding| finding["blocking"] == true) {
        let [kind, group, topic, remedy] =
            ["kind", "group", "topic", "remedy"].map(|field| finding[field].as_str().unwrap_or_default());
        let parts = [&kind.replace('_', " "), group, topic, &remedy.replace('`', "")];
        browser.wait_for_text(".findings .problem[data-tone=bad]", &parts);
    }
    assert_eq!(browser.texts(":is(header, .readiness) [data-tone=good], .readiness[data-tone=good]"), [""; 0]);
    browser.screenshot(&format!("{verdict}-{}", blocking(readiness)[0].0));
}

#[track_caller]
fn answers_agree(worker: &Worker, operator: &Operator, verdict: &str, findings: &[(&str, &str)]) -> Value {
    let expected = Vec::from_iter(findings.iter().map(|(kind, subject)| (kind.to_string(), subject.to_string())));
    eventually(&format!("every answer to be {verdict} with {findings:?}"), || {
        let routed = worker.http().poll("/tain/v1/ready").unwrap_or_default()["flows"][0].clone();
        if routed["verdict"] != verdict || blocking(&routed) != expected {
            return Err(format!("the route says {routed}"));
        }
        let page = worker.http().get("/metrics").text;
        let has = |name: &str, label: String, value: usize| {
            page.lines().any(|it| {
                it.starts_with(&format!("{name}{{")) && it.contains(&label) && it.ends_with(&format!(" {value}"))
            })
        };
        let count = |kind| findings.iter().filter(|finding| finding.0 == kind).count();
        let is_measured = has("tain_failover_ready", String::new(), usize::from(verdict == "ready"))
            && has("tain_failover_verdict", format!(r#"verdict="{verdict}""#), 1)
            && findings
                .iter()
                .all(|(kind, _)| has("tain_failover_findings", format!(r#"kind="{kind}""#), count(*kind)));
        let (asked, dry_run) = (operator.run("ready", &["--json"]), operator.run("failover", &["--dry-run", "--json"]));
        let [printed, planned] =
            [&asked, &dry_run].map(|it| serde_json::from_str::<Value>(&it.stdout).unwrap_or_default());
        let agree =
            [&printed, &planned["readiness"]].iter().all(|it| it["verdict"] == verdict && blocking(it) == expected);
        match is_measured && agree && asked.code == i32::from(verdict != "ready") {
            true => Ok(printed),
            false => Err(format!("measured: {is_measured}; exit {}: {printed}\n{planned}", asked.code)),
        }
    })
}

#[test]
fn each_application_that_is_not_covered_or_not_exact_is_named_with_its_remedy() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let (topic, strayed, local) =
        (shifted_topic(&flow, "orders", 1), flow.topic("strayed", 1, &[]), flow.topic("local", 1, &[]));
    let [sound, mixed, ahead, active, held, queue, refused] =
        ["sound", "mixed", "ahead", "active", "held", "queue", "refused"].map(|it| flow.name(it));
    [&topic, &strayed, &local].into_iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    source.commit(&sound, &topic, &[(0, SHIFT + 4)]);
    let proxy = Proxy::to_cluster(target);
    withhold_coordinator(&proxy, &refused, GROUP_AUTHORIZATION_FAILED);
    let settings =
        brisk(&flow).with("topics.exclude", &local).with(flow.target_key("bootstrap.servers"), proxy.bootstrap());
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let ready = all_agree(&worker, &operator, "ready", &[]);
    assert_eq!((&ready["waiting"], &ready["groups"][0]["exact"]), (&json!(0), &json!(true)));

    [&mixed, &ahead, &active, &refused].into_iter().for_each(|group| source.commit(group, &topic, &[(0, SHIFT + 4)]));
    source.commit(&mixed, &local, &[(0, 2)]);
    target.commit(&ahead, &flow.remote(&topic), &[(0, 9)]);
    let (_member, _) = target.join(&active, &flow.remote(&topic), 1);
    let sharer = members::Member::join(source, share, &queue, &topic);
    target.produce(&flow.remote(&strayed), [Record::new("stray")]);
    source.produce(&strayed, numbered(10..20, 1));
    source.commit(&held, &strayed, &[(0, 20)]);

    let findings = [
        ("missing_right", &*refused),
        ("active_on_target", &active),
        ("ahead_on_target", &ahead),
        ("unmirrored_topic", &mixed),
        ("share_group", &queue),
        ("held_back", &held),
    ];
    let report = all_agree(&worker, &operator, "not_ready", &findings);
    assert!(column(&report["findings"], "remedy").as_array().unwrap().iter().all(Value::is_string), "{report}");
    assert_eq!(column(&report["groups"], "ready"), json!([false, false, false, false, false, true]));
    operator.says("ready", &[], 1, &["NOT READY: group", "and 5 more findings", &format!("also reads {local}")]);
    operator.says("ready", &["--groups", &sound], 0, &["READY: a failover would move 1 group"]);
    operator.says("ready", &["--groups", "nobody"], 2, &["unknown group", &sound]);
    wait_for_status(&worker, "Remedy: stop what writes to the copy");

    let (_at_home, _) = source.join(&mixed, &topic, 1);
    operator.says("failover", &["--groups", &mixed], 0, &["STILL RUNNING: group", "NOT COVERED: group", &local]);
    sharer.leave();
}

#[test]
fn a_blocked_partition_and_a_copy_that_is_too_far_behind_are_not_ready() {
    let flow = Flow::shared();
    let (topic, sound) = (flow.topic("orders", 1, &[]), flow.topic("sound", 1, &[]));
    flow.target.create_topic(&flow.remote(&topic), 1, &[("cleanup.policy", "compact")]);
    let settings = brisk(&flow).with("sync.topic.configs.enabled", false).with("tain.rest.access", "full");
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    all_agree(&worker, &operator, "ready", &[]);

    flow.source.produce(&topic, [Record::new("it has no key")]);

    let report = all_agree(&worker, &operator, "not_ready", &[("blocked", &topic)]);
    assert_eq!(column(&report["topics"], "waiting"), json!([1, 0]));
    operator.says("ready", &["--topics", &sound, "--max-age", "0"], 0, &["READY"]);

    worker.http().send("PUT", "/connectors/MirrorSourceConnector/stop", None).expect(204);
    wait_until("the tasks to stop", || {
        let status = worker.http().get("/connectors/MirrorSourceConnector/status").expect(200);
        status["connector"]["state"] == "STOPPED" && status["tasks"] == json!([])
    });
    flow.source.produce(&sound, numbered(0..3, 1));
    let report = operator.json("ready", &["--topics", &sound, "--max-age", "0"], 1);
    assert!(blocking(&report).contains(&("behind".into(), sound.clone())) && report["waiting"] == 3, "{report}");
    wait_until("the stopped mirror to be noticed", || {
        let output = operator.run("ready", &["--topics", &sound, "--max-age", "1h"]);
        output.code == 1 && output.stdout.contains("the source connector last looked at")
    });
    all_agree(&worker, &operator, "not_ready", &[("mirror_down", ""), ("blocked", &topic)]);
}

#[test]
fn records_that_the_target_has_deleted_or_was_never_sent_are_not_called_copied() {
    const HOUR: i64 = 3_600_000;
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    // Each segment has young records, so no broker's retention takes it, and the test deletes in its place.
    let hours = |count: i64| (count * HOUR).to_string();
    let [purged, expired, brief, skipped] =
        ["purged", "expired", "brief", "skipped"].map(|stem| flow.topic(stem, 1, &[("retention.ms", &hours(10))]));
    target.create_topic(&flow.remote(&brief), 1, &[("retention.ms", &hours(2))]);
    for (topic, age) in [(&purged, 1), (&expired, 11), (&brief, 3), (&skipped, 0)] {
        let then = tain_kafka::epoch_millis() - age * HOUR;
        let old = numbered(0..4, 1).into_iter().map(|it| it.with_timestamp(then));
        source.produce(topic, old.chain(numbered(4..10, 1)));
    }
    let settings = brisk(&flow).with("sync.topic.configs.enabled", false);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    let [before, inside, past] = ["before", "inside", "past"].map(|it| flow.name(it));
    operator.says("pause", &["--topics", &skipped], 0, &["Paused"]);
    source.produce(&skipped, numbered(10..20, 1));
    operator.json("seek", &["--topic", &skipped, "--to", "latest", "--timeout", "0"], 0);
    operator.says("resume", &["--topics", &skipped], 0, &["Resumed"]);
    [(&before, 5), (&inside, 15), (&past, 20)].iter().for_each(|(it, at)| source.commit(it, &skipped, &[(0, *at)]));
    [&purged, &expired, &brief].iter().for_each(|topic| target.delete_records(&flow.remote(topic), 0, 4));

    let findings = [("deleted_on_target", &*purged), ("skipped", &before), ("skipped", &inside)];
    let report = answers_agree(&worker, &operator, "not_ready", &findings);
    assert_eq!(column(&report["topics"], "deleted"), json!([4, 0, 4, 0]), "{report}");
    assert_eq!((&report["complete_at"], &report["waiting"]), (&Value::Null, &json!(4)));
    assert_eq!(column(&report["groups"], "exact"), json!([false, false, true]));
    let translated = |arguments: &[&str]| column(&operator.json("translate", arguments, 0)["partitions"], "exact");
    assert_eq!([&before, &past].map(|group| translated(&["--group", group])), [json!([false]), json!([true])]);
    let file = scratch_file("offsets.csv", format!("before,{skipped},0,5\npast,{skipped},0,20"));
    assert_eq!(translated(&["--offsets", file.to_str().unwrap()]), json!([false, true]));
    let unnamed = Operator { file: operator.file.clone(), flow: None };
    unnamed.says("ready", &[], 1, &["is not complete", "offsets 10 to 19", "offsets 15 to 19"]);
    operator.says("ready", &["--topics", &brief], 0, &["but for 4 records that it has deleted", "retention allows"]);

    operator.json("seek", &["--topic", &purged, "--to", "earliest"], 0);
    [&before, &inside].iter().for_each(|group| source.commit(group, &skipped, &[(0, 20)]));
    answers_agree(&worker, &operator, "ready", &[]);
}

#[test]
fn the_loss_is_stated_with_the_source_dead_and_after_a_restart() {
    let source = Cluster::start();
    let flow = Flow::between(&source, shared::b());
    let (topic, quiet, local) =
        (flow.topic("orders", 1, &[]), flow.topic("quiet", 1, &[]), flow.topic("local", 1, &[]));
    let group = flow.name("billing");
    [&topic, &local].into_iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    [&topic, &local].into_iter().for_each(|topic| source.commit(&group, topic, &[(0, 4)]));
    let settings = brisk(&flow).with("topics.exclude", &local);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    all_agree(&worker, &operator, "not_ready", &[("unmirrored_topic", &group)]);
    flow.assert_mirrored(&topic);
    operator.says("pause", &["--topics", &topic], 0, &["Paused"]);
    flow.target.delete_records(&flow.remote(&topic), 0, 2);
    source.produce(&topic, numbered(10..37, 1));
    let written_at = tain_kafka::epoch_millis();
    let key = format!(r#"{{"watermarks":"{topic}"}}"#);
    flow.target.read_until(&map_topic(&flow), "the source's new end", |records| {
        records.iter().any(|it| it.key_text() == key && it.value_text().contains(r#""ends":[37]"#))
    });

    worker.kill();
    source.broker(0).kill();
    let died_at = tain_kafka::epoch_millis();
    worker.start_again();

    let findings = [("source_down", ""), ("paused", &topic), ("unmirrored_topic", &group)];
    let report = all_agree(&worker, &operator, "source_down", &findings);
    assert_eq!(column(&report["topics"], "topic"), json!([topic, quiet]));
    assert_eq!((column(&report["topics"], "waiting"), &report["waiting"]), (json!([27, 0]), &json!(27)));
    assert_eq!(column(&report["topics"], "deleted"), json!([2, 0]));
    let time = |value: &Value| value.as_i64().unwrap_or_else(|| panic!("{report}"));
    assert!(
        time(&report["topics"][0]["complete_at"]) < written_at && time(&report["topics"][1]["complete_at"]) < died_at
    );
    assert!(time(&report["topics"][1]["complete_at"]) > time(&report["topics"][0]["complete_at"]));
    let commits = &report["groups"][0];
    assert!(
        time(&commits["committed_at"]) < time(&commits["commits_read_at"])
            && time(&commits["commits_read_at"]) < died_at
    );
    operator.says(
        "failover",
        &[],
        0,
        &["was last known complete", "at least 27 records", "but for 2 records", "COMMITS READ", "NOT COVERED"],
    );
    operator.says("ready", &[], 1, &["FAILED OVER: 1 group", "at least 27 records", "once it is back"]);
}

#[test]
fn a_flow_is_not_called_complete_after_a_topic_was_made_that_it_never_found() {
    let source = Cluster::start();
    let flow = Flow::between(&source, shared::b());
    let known = flow.topic("known", 1, &[]);
    flow.target.create_topic(&flow.remote(&known), 1, &[]);
    let settings = brisk(&flow).with("refresh.topics.interval.seconds", 3600);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    wait_until("the flow to be ready", || operator.run("ready", &[]).code == 0);

    source.produce(&flow.topic("late", 1, &[]), numbered(0..3, 1));
    let written_at = tain_kafka::epoch_millis();
    operator.says("ready", &[], 1, &["has no", "refresh.topics.interval.seconds"]);
    flow.target.read_until(&map_topic(&flow), "a later round", |records| {
        let mut rounds = records.iter().filter(|it| it.key_text().starts_with(r#"{"observer""#));
        let value = |round: &Record| serde_json::from_str::<Value>(&round.value_text()).unwrap();
        rounds.any(|it| value(it)["listed_at"].is_i64() && value(it)["at"].as_i64() > Some(written_at))
    });
    source.broker(0).kill();

    let report = operator.json("ready", &[], 1);
    let times = [&report["complete_at"], &report["topics"][0]["complete_at"]].map(|it| it.as_i64().unwrap());
    assert!(times[0] < written_at && written_at < times[1], "{report}");
}

#[test]
fn a_loss_that_was_never_measured_is_unknown() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..3, 1));

    let report = Operator::new(&flow, &flow.settings()).json("ready", &[], 1);

    assert_eq!((&report["verdict"], &report["complete_at"]), (&json!("not_ready"), &Value::Null));
    assert_eq!(blocking(&report)[0].0, "mirror_down");
}
