//! Pausing topics, reloading the file, and what becomes of deleted records and of topics that began on the target.

use super::*;

#[test]
fn a_paused_topic_waits_through_a_restart_while_the_others_flow() {
    let flow = Flow::shared();
    let (paused, other) = (flow.topic("paused", 1, &[]), flow.topic("other", 1, &[]));
    flow.source.produce(&paused, numbered(0..5, 1));
    let settings = brisk(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    flow.assert_mirrored(&paused);

    operator.says("pause", &["--topics", &paused], 0, &[&format!("Paused now: {paused}.")]);
    flow.source.produce(&paused, numbered(5..10, 1));
    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    flow.source.produce(&other, numbered(0..5, 1));
    flow.assert_mirrored(&other);

    wait_for_status(&worker, &format!("OK. Paused: topics {paused}."));
    assert!(run(&tain(&["lag", "--url", &worker.url()])).success().contains("paused"));
    assert_eq!(flow.target.end_offsets(&flow.remote(&paused)), [5]);
    operator.says("pause", &["--topics", "nothing"], 2, &["unknown topic", &paused]);
    operator.says("resume", &["--topics", &flow.name(".*")], 0, &[&format!("Resumed {paused}. Paused now: no topic.")]);
    assert_each_once(&flow.assert_mirrored(&paused), 0..10);
}

#[test]
fn sighup_takes_a_good_file_whole_and_nothing_of_any_other() {
    let flow = Flow::shared();
    let [first, second, third] = ["first", "second", "third"].map(|stem| flow.topic(stem, 1, &[]));
    [&first, &second, &third].into_iter().for_each(|topic| flow.source.produce(topic, numbered(0..3, 1)));
    let worker = Tain.mirror(&brisk(&flow).with("topics", &first));
    flow.assert_mirrored(&first);
    worker.wait_for_log(&["mirrors topics", &first]);
    let reload = |settings: Properties, said: &[&str]| {
        worker.rewrite_settings(&settings);
        worker.signal(Signal::HUP);
        worker.wait_for_log(said);
    };

    reload(brisk(&flow).with("offset.lag.max", "many"), &["not reloaded", "offset.lag.max"]);
    reload(brisk(&flow).with("tain.buffer.bytes", 8 << 20), &["not reloaded", "restart", "tain.buffer.bytes"]);
    reload(brisk(&flow).with("topics", format!("{first},{second}")), &["SIGHUP received: reloaded"]);

    flow.assert_mirrored(&second);
    assert_each_once(&flow.assert_mirrored(&first), 0..3);
    assert!(!flow.target.has_topic(&flow.remote(&third)));
}

#[test]
fn deleted_originals_are_listed_and_on_request_deleted_up_to_what_the_target_still_needs() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let [plain, read, written, gone] = ["plain", "read", "written", "gone"].map(|stem| shifted_topic(&flow, stem, 1));
    let (synced, reader) = (flow.name("synced"), unique("reader"));
    [&plain, &read, &written, &gone].into_iter().for_each(|topic| source.produce(topic, numbered(0..5, 1)));
    source.commit(&synced, &plain, &[(0, SHIFT + 1)]);
    let settings = brisk(&flow).with("sync.group.offsets.enabled", true);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    wait_for_eq("the group to be synced", [Some(1)], || target.committed(&synced, &flow.remote(&plain)));
    target.produce(&flow.remote(&written), [Record::new("local")]);
    target.commit(&reader, &flow.remote(&read), &[(0, 3)]);
    [&plain, &read, &written].into_iter().for_each(|topic| source.produce(topic, numbered(5..10, 1)));
    operator.verify_clean();

    [&plain, &read, &written].into_iter().for_each(|topic| source.delete_records(topic, 0, SHIFT + 8));
    source.delete_topic(&gone);

    let orphans = &operator.verify_clean()["orphans"];
    assert_eq!(
        (column(orphans, "records"), column(orphans, "is_topic_deleted")),
        (json!([5, 8, 8, 8]), json!([true, false, false, false]))
    );
    wait_for_eq("readiness to list the same", orphans.clone(), || {
        serde_json::from_str::<Value>(&operator.run("ready", &["--json"]).stdout).unwrap()["orphans"].clone()
    });
    operator.says("verify", &[], 0, &["whose topics are deleted", &format!("{} (5 records)", flow.remote(&gone))]);

    let settings = settings.with("tain.sync.deletions", true);
    worker.rewrite_settings(&settings);
    worker.signal(Signal::HUP);
    let starts = || [&plain, &read, &written, &gone].map(|topic| target.start_offsets(&flow.remote(topic))[0]);
    wait_for_eq("the deletions to follow", [8, 3, 5, 0], starts);
    Operator::new(&flow, &settings).says(
        "ready",
        &["--groups", &synced],
        1,
        &["`tain.sync.deletions` deletes the copies"],
    );
    target.delete_group(&reader);
    wait_for_eq("the group's records to follow", [8, 8, 5, 0], starts);
}

#[test]
fn a_topic_and_a_group_that_began_on_the_target_are_listed_and_come_home_by_name() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let (topic, made, group) = (flow.topic("orders", 1, &[]), flow.name("made"), flow.name("newcomer"));
    source.produce(&topic, numbered(0..3, 1));
    let settings = brisk(&flow).with("replication.policy.class", IDENTITY);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    target.create_topic(&made, 2, &[]);
    target.produce(&made, numbered(0..10, 2));
    let mut read = target.read_as(&group, &made, 4);

    operator.says("failback", &["--restore"], 0, &[&format!("and not on {}: {made}.", flow.source_alias)]);
    assert!(!source.has_topic(&made));
    let report = operator.json("failback", &["--restore", "--topics", &made, "--groups", &group], 0);

    assert_eq!((total(&report["restored"], "records"), &report["only_on_target"]), (10, &json!([])));
    read.extend(source.read_as(&group, &made, 6));
    assert_each_once(&read, 0..10);
    source.produce(&made, numbered(10..12, 2));
    assert_each_once(&target.wait_for_records(&made, 12), 0..12);
}
