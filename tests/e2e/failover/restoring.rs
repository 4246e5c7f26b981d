//! What `failback --restore` refuses, survives and waits for, and what `--stranded` decides.

use super::*;

#[test]
fn a_restore_refuses_unrelated_records_and_goes_on_after_a_crash() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let [ledger, orders] = ["ledger", "orders"].map(|name| flow.topic(name, 1, &[("retention.ms", "987654321")]));
    [&ledger, &orders].into_iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    let (proxy, settings) = (Proxy::to_cluster(source), brisk(&flow).with("sync.topic.configs.interval.seconds", 1));
    let _worker = Tain.mirror(&settings);
    let operator = Operator::new(&flow, &settings.with(flow.source_key("bootstrap.servers"), proxy.bootstrap()));
    operator.verify_clean();
    operator.says("failback", &["--restore"], 2, &["nothing was written", "needs a mark"]);
    operator.json("failover", &[], 0);
    target.produce(&flow.remote(&ledger), numbered(10..15, 1));
    target.produce_batches(&flow.remote(&orders), Codec::None, 100, numbered(10..1010, 1));
    operator.says("failback", &["--dry-run"], 0, &["Would leave 1005 records", "--restore"]);

    source.delete_topic(&ledger);
    source.create_topic(&ledger, 1, &[]);
    source.produce(&ledger, [Record::new("unrelated")]);
    let ours = || source.topics().into_iter().filter(|topic| topic.contains(&flow.target_alias)).collect::<Vec<_>>();
    let before = ours();
    operator.says("failback", &["--restore"], 2, &["nothing was written", &ledger, "holds unrelated records"]);
    source.delete_topic(&ledger);
    wait_until("the topic to be gone", || !source.has_topic(&ledger));
    operator.says("failback", &["--restore", "--dry-run"], 0, &["Would restore 1015 records"]);
    assert_eq!((ours(), source.end_offsets(&orders), source.has_topic(&ledger)), (before, vec![10], false));

    // The batch is stored and never acknowledged, so no stored position covers it.
    proxy.intercept(|it| {
        let is_marked = it.api_key == PRODUCE && it.request.windows(9).any(|bytes| bytes == b"value-555");
        if is_marked { Verdict::Swallow } else { Verdict::Deliver }
    });
    let mut command = tain(&["failback", "--restore", "--flow", operator.flow.as_ref().unwrap()]);
    command.arg(&operator.file);
    let restore = Process::start("restore", command);
    source.wait_for_records(&orders, 556);
    restore.kill();
    proxy.heal();
    let report = operator.json("failback", &["--restore"], 0);

    assert_eq!(report["marks"], json!([]));
    assert_eq!(source.topic_configs(&ledger)["retention.ms"], "987654321");
    for (topic, count) in [(&ledger, 15), (&orders, 1010)] {
        source.produce(topic, numbered(count..count + 1, 1));
        let sent = Sent { count: count + 1, partitions: 1 };
        sent.assert_copied_exactly(source, topic);
        sent.assert_copied_exactly(target, &flow.remote(topic));
    }
    source.set_topic_config(&orders, "retention.ms", Some("123456789"));
    wait_for_eq("configs to be synced again", "123456789", || {
        target.topic_configs(&flow.remote(&orders))["retention.ms"].clone()
    });
}

#[test]
fn repeats_that_end_a_copy_do_not_come_home_and_a_mark_is_no_fault() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let copy = flow.remote(&topic);
    flow.source.produce(&topic, numbered(0..5, 1));
    let settings = brisk(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    flow.target.wait_for_records(&copy, 5);
    operator.says("seek", &["--topic", &topic, "--to", "earliest", "--timeout", "2m"], 0, &["obeyed"]);
    flow.target.wait_for_records(&copy, 10);
    operator.json("failover", &["--topics", &topic], 0);

    wait_for_status(&worker, "Failed over: topics");
    for (command, mark) in [("status", "OK. Failed over"), ("lag", "failed over")] {
        eventually(&format!("`tain {command}` to list the mark and find no fault"), || {
            let found = run(&tain(&[command, "--url", &worker.url()]));
            if found.code == 0 && found.stdout.contains(mark) { Ok(()) } else { Err(found.stdout) }
        });
    }
    flow.target.produce(&copy, numbered(5..7, 1));
    operator.json("failback", &["--topics", &topic, "--restore"], 0);

    Sent { count: 7, partitions: 1 }.assert_copied_exactly(flow.source, &topic);
}

#[test]
fn a_compacted_topic_needs_a_choice_and_a_growing_one_holds_the_groups_back() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let topic = flow.topic("prices", 1, &[("cleanup.policy", "compact"), ("min.compaction.lag.ms", "86400000")]);
    let copy = flow.remote(&topic);
    let price = |value: &str| [Record::new(value).with_key("tea")];
    let values = |records: Vec<Record>| records.iter().map(Record::value_text).collect::<Vec<_>>();
    source.produce(&topic, price("first"));
    let busy = flow.topic("busy", 1, &[]);
    let settings = brisk(&flow);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    target.wait_for_topic(&flow.remote(&busy));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    source.produce(&topic, price("stale"));
    target.produce(&copy, price("newer"));
    target.grow_topic(&copy, 2);
    target.produce(&copy, [Record::new("added").with_key("coffee").in_partition(1)]);

    for restore in [&[][..], &["--restore"]] {
        operator.says("failback", restore, 2, &["nothing was changed", "--stranded copy or --stranded skip"]);
    }
    let copying = ["--restore", "--stranded", "copy", "--dry-run"];
    operator.says("failback", &copying, 0, &["to be copied when copying resumes", "Would restore 2 records"]);
    let traffic = Traffic::start(target, &flow.remote(&busy));
    wait_until("some traffic", || traffic.sent().count > 0);
    let skipping = ["--restore", "--stranded", "skip"];
    operator.says(
        "failback",
        &skipping,
        1,
        &["Copying records back to", "INCOMPLETE", "still gets records", "Left standing"],
    );
    let sent = traffic.stop();
    operator.says("failback", &skipping, 0, &["Stranded on", "and left there"]);

    sent.assert_copied_exactly(source, &busy);
    source.produce(&topic, price("last"));
    assert_eq!(values(target.wait_for_records(&copy, 4)), ["first", "newer", "last", "added"]);
    assert_eq!(values(source.read(&topic)), ["first", "stale", "newer", "last", "added"]);
    let slow = flow.name("slow");
    source.commit(&slow, &topic, &[(0, 0)]);
    wait_until("the skip to be named", || {
        operator.run("ready", &["--groups", &slow]).stdout.contains("the mirror skipped offsets 1 to 1")
    });
}

#[test]
fn where_the_opposite_flow_runs_a_restore_only_waits_and_verify_checks_both_ways() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let topic = flow.topic("orders", 1, &[]);
    target.create_topic(&topic, 1, &[]);
    let opposite = format!("{}->{}", flow.target_alias, flow.source_alias);
    let settings = brisk(&flow).with("replication.policy.class", IDENTITY).with(format!("{opposite}.enabled"), true);
    let settings = settings.with(flow.source_key("offset.flush.interval.ms"), 500);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    source.produce(&topic, numbered(0..10, 1));
    target.wait_for_records(&topic, 10);
    target.produce(&topic, numbered(10..14, 1));
    source.wait_for_records(&topic, 14);
    let verified = operator.verify_clean();
    let counts = |way: &str| ["matched", "local", "echoes"].map(|count| total(&verified[way], count));
    assert_eq!([counts("partitions"), counts("opposite")], [[10, 4, 4], [4, 10, 10]], "{verified}");

    operator.json("failover", &[], 0);
    worker.freeze();
    target.produce(&topic, numbered(14..20, 1));
    let verified = operator.json("verify", &["--timeout", "0"], 1);
    assert_eq!(verified["opposite"][0]["first_difference"], json!({"kind": "behind", "source_offset": 14}));
    operator.says("failback", &["--restore", "--timeout", "1"], 1, &["is stuck", &format!("a mirror of {opposite}")]);
    assert_eq!(source.end_offsets(&topic), [14]);
    worker.thaw();
    operator.json("failback", &["--restore"], 0);

    assert_each_once(&source.read(&topic), 0..20);
    source.produce(&topic, numbered(20..21, 1));
    operator.verify_clean();
    assert_each_once(&target.read(&topic), 0..21);
}

#[test]
fn a_restore_and_a_connector_each_copy_only_what_the_other_has_not() {
    let flow = Flow::shared();
    let (source, target, topic) = (flow.source, flow.target, flow.topic("orders", 1, &[]));
    target.create_topic(&topic, 1, &[]);
    target.produce(&topic, numbered(0..5, 1));
    source.produce(&topic, numbered(5..10, 1));
    let settings = brisk(&flow).with("replication.policy.class", IDENTITY);
    let (_mirror, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    target.wait_for_records(&topic, 10);
    operator.verify_clean();
    operator.json("failover", &[], 0);
    target.produce(&topic, numbered(10..15, 1));
    operator.json("failback", &["--restore"], 0);
    assert_each_once(&source.read(&topic), 5..15);

    let worker = Tain.worker(&steady_worker_settings(source));
    let connector = reversed(&flow).source_connector(json!({"replication.policy.class": IDENTITY}));
    worker.http().put("/connectors/home/config", &connector).expect(201);
    let assert_home_up_to = |last: usize| {
        target.produce(&topic, numbered(last..last + 1, 1));
        let has_last = |records: &[Record]| records.last().is_some_and(|it| it.value_text() == format!("value-{last}"));
        assert_each_once(&source.read_until(&topic, "the last record", has_last), 0..last + 1);
    };
    assert_home_up_to(15);

    // Now each has a stored position, and in turn that lies behind the map's end.
    assert_eq!(worker.terminate(), 0);
    operator.json("failover", &[], 0);
    target.produce(&topic, numbered(16..20, 1));
    operator.json("failback", &["--restore"], 0);
    assert_each_once(&source.read(&topic), 0..20);
    worker.start_again();
    assert_home_up_to(20);
    assert_each_once(&target.read(&topic), 0..21);
}

#[test]
fn after_a_restore_a_later_failback_keeps_a_groups_progress_among_transactions() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let copy = flow.remote(&topic);
    source.produce(&topic, numbered(0..5, 1));
    let (_mirror, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    target.produce(&copy, numbered(5..10, 1));
    operator.json("failback", &["--restore"], 0);
    let producer = source.producer(&[("transactional.id", &topic)]);
    for first in [10, 14, 18] {
        producer.begin();
        producer.send(&topic, numbered(first..first + 4, 1));
        producer.commit();
    }
    source.read_as(&group, &topic, 11);
    target.wait_for_records(&copy, 22);
    operator.verify_clean();
    operator.json("failover", &[], 0);
    target.read_as(&group, &copy, 9);

    operator.json("failback", &[], 0);

    assert_eq!(source.read_as(&group, &topic, 1)[0].value_text(), "value-20");
}

#[test]
fn a_commit_past_the_end_of_the_source_does_not_pass_over_restored_records() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("ledger", 1, &[]), flow.name("books"));
    flow.source.produce(&topic, numbered(0..10, 1));
    // As if the group had read four records more, which a crash took before they were copied.
    flow.source.commit(&group, &topic, &[(0, 14)]);
    let settings = brisk(&flow);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    flow.target.produce(&flow.remote(&topic), numbered(10..20, 1));

    operator.json("failback", &["--restore"], 0);

    assert_eq!(flow.source.committed(&group, &topic), [Some(10)]);
    assert_each_once(&flow.source.read_as(&group, &topic, 10), 10..20);
}
