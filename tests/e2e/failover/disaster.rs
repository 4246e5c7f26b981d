//! The source dies, applications move to the target, and later they come back.

use std::fs::OpenOptions;

use super::*;

/// Like [`shifted_topic`], for a broker that will be killed and so forget that records were deleted.
fn begun_with_an_abort(flow: &Flow) -> String {
    let topic = flow.topic("orders", 2, &[]);
    let producer = flow.source.producer(&[("transactional.id", &topic)]);
    producer.begin();
    producer.send(&topic, numbered(0..(SHIFT as usize - 1) * 2, 2));
    producer.abort();
    wait_for_eq("the abort's markers", [SHIFT; 2], || flow.source.end_offsets(&topic));
    topic
}

/// A broker that has just restarted may be too slow to count as alive.
fn wait_until_failback_can_run(operator: &Operator) {
    eventually("a dry run to succeed", || match operator.run("failback", &["--no-restore", "--dry-run"]) {
        Output { code: 0, .. } => Ok(()),
        output => Err(output.stdout + &output.stderr),
    });
}

#[test]
fn the_whole_drill_reads_every_record_once() {
    let source = Cluster::start();
    let (flow, target) = (Flow::between(&source, shared::b()), shared::b());
    let (topic, billing, idle) = (begun_with_an_abort(&flow), flow.name("billing"), flow.name("idle"));
    let copy = flow.remote(&topic);
    source.produce(&topic, numbered(0..40, 2));
    let mut read = source.read_as(&billing, &topic, 40);
    source.commit(&idle, &topic, &[(0, SHIFT + 3), (1, 2)]);
    source.produce(&topic, numbered(40..100, 2));
    let settings = brisk(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    [&billing, &idle].into_iter().for_each(|group| wait_until_stored(&flow, group));

    source.broker(0).kill();

    let translated = operator.json("translate", &["--group", &billing], 0);
    assert!(translated["source_error"].is_string(), "{translated}");
    assert_eq!(column(&translated["partitions"], "offset"), json!([SHIFT + 20, SHIFT + 20]));
    assert_eq!(column(&translated["partitions"], "new_offset"), json!([20, 20]));
    operator.says("failover", &["--dry-run"], 0, &["would move 2 groups", "Would set the marks on: the whole flow"]);
    assert_eq!(target.committed(&billing, &copy), [None, None]);
    operator.says("failback", &[], 1, &["a failback needs the source"]);

    let report = operator.json("failover", &[], 0);
    assert_eq!(column(&report["groups"], "state"), json!(["moved", "moved"]));
    assert_eq!(column(&report["groups"][0]["partitions"], "exact"), json!([true, true]));
    assert_eq!(target.committed(&idle, &copy), [Some(3), Some(0)]);
    target.produce(&copy, numbered(100..110, 2));
    read.extend(target.read_as(&billing, &copy, 70));
    assert_each_once(&read, 0..110);

    target.commit(&idle, &copy, &[(0, 1)]);
    let rerun = operator.json("failover", &[], 0);
    assert_eq!(column(&rerun["groups"], "state"), json!(["already_moved", "already_moved"]));
    assert_eq!(target.committed(&idle, &copy), [Some(1), Some(0)], "a rerun must not undo a rewind");
    target.commit(&idle, &copy, &[(0, 3)]);

    source.start_broker(0);
    let mut written = 110;
    wait_until("the growth to be reported", || {
        source.produce(&topic, numbered(written..written + 2, 2));
        written += 2;
        let status = run(&tain(&["status", "--url", &worker.url()]));
        status.code == 1 && status.stdout.contains("still grows on the source")
    });
    assert_eq!(target.end_offsets(&copy), [55, 55], "nothing resumes by itself");

    wait_until_failback_can_run(&operator);
    let report = operator.json("failback", &[], 0);
    assert_eq!(column(&report["groups"][0]["partitions"], "exact"), json!([true, true]));
    assert_eq!(column(&report["not_copied"], "from"), json!([SHIFT + 50, SHIFT + 50]));
    assert_eq!(column(&report["not_copied"], "to"), json!(source.end_offsets(&topic)));
    assert_eq!(column(&report["left_on_target"], "from"), json!([50, 50]));
    assert_eq!(report["marks"], json!([]));
    assert_eq!(source.committed(&idle, &topic), [Some(SHIFT + 3), Some(2)], "it never ran on the target");
    read.extend(source.read_as(&billing, &topic, written - 110));
    assert_each_once(&read, 0..written);

    assert_each_once(&target.wait_for_records(&copy, written), 0..written);
    assert_eq!(column(&operator.verify_clean()["partitions"], "local"), json!([5, 5]));
    operator.says("failback", &["--groups", &billing], 0, &["Moved 0 groups", "Moved before"]);
}

#[test]
fn a_source_that_lost_its_newest_records_gets_its_groups_back_where_the_logs_part() {
    let source = Cluster::start();
    let (flow, target) = (Flow::between(&source, shared::b()), shared::b());
    let (topic, group) = (flow.topic("ledger", 1, &[]), flow.name("books"));
    source.produce_batches(&topic, Codec::None, 10, numbered(0..20, 1));
    let mut read = source.read_as(&group, &topic, 5);
    let settings = brisk(&flow);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    wait_until_stored(&flow, &group);

    let first_batch = source.batches(&topic, 0)[0].bytes.len() as u64;
    source.broker(0).kill();
    let segment = source.log_dir(0).join(format!("{topic}-0/{:020}.log", 0));
    OpenOptions::new().write(true).open(segment).unwrap().set_len(first_batch).unwrap();
    operator.json("failover", &[], 0);
    read.extend(target.read_as(&group, &flow.remote(&topic), 15));
    source.start_broker(0);
    source.produce(&topic, numbered(20..35, 1));
    assert_eq!(source.end_offsets(&topic), [25], "the new records must have taken the lost ones' offsets");

    wait_until_failback_can_run(&operator);
    operator.says("failback", &[], 1, &["nothing was changed", "has lost their originals", "--no-restore"]);
    let report = operator.json("failback", &["--no-restore"], 0);

    assert_eq!(report["not_copied"], json!([{"topic": topic, "partition": 0, "from": 10, "to": 25}]));
    read.extend(source.read_as(&group, &topic, 15));
    assert_each_once(&read, 0..35);
    assert_each_once(&target.wait_for_records(&flow.remote(&topic), 35), 0..35);
}

#[test]
fn a_silent_source_does_not_stop_a_failover_and_the_records_that_it_kept_are_named() {
    let flow = Flow::shared();
    let (topic, group) = (shifted_topic(&flow, "orders", 1), flow.name("ahead"));
    let copy = flow.remote(&topic);
    flow.source.produce(&topic, numbered(0..10, 1));
    // The record after these is too large for the target, so the group gets ahead of the copy.
    flow.target.create_topic(&copy, 1, &[("max.message.bytes", "10000")]);
    flow.source.produce(&topic, [Record::new(vec![0; 20_000]), Record::new("last")]);
    flow.source.commit(&group, &topic, &[(0, SHIFT + 12)]);
    let proxy = Proxy::to_cluster(flow.source);
    let settings = brisk(&flow).with("sync.topic.configs.enabled", false);
    let _worker = Tain.mirror(&settings);
    let operator = Operator::new(&flow, &settings.with(flow.source_key("bootstrap.servers"), proxy.bootstrap()));
    flow.target.wait_for_records(&copy, 10);
    wait_until_stored(&flow, &group);
    wait_for_eq("the map to be stored", json!(10), || {
        let printed = operator.run("translate", &["--group", &group, "--json"]).stdout;
        serde_json::from_str::<Value>(&printed).unwrap_or_default()["partitions"][0]["new_offset"].clone()
    });
    proxy.stall();

    let report = operator.json("failover", &["--topics", &topic], 0);

    assert!(report["source_error"].is_string(), "{report}");
    assert_eq!(report["groups"][0]["partitions"][0]["exact"], false);
    assert_eq!(report["not_copied"], json!([{"topic": topic, "partition": 0, "from": SHIFT + 10, "to": SHIFT + 12}]));
    assert_eq!(flow.target.committed(&group, &copy), [Some(10)]);
}
