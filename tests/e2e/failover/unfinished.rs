//! What was not moved or not compared never passes for a success.

use super::*;

const PRODUCE_MARK: &[u8] = br#"{"mark":"#;

#[test]
fn a_group_that_is_marked_but_not_moved_is_a_problem_with_its_remedy() {
    let flow = Flow::shared();
    let (topic, group) = (shifted_topic(&flow, "orders", 1), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.source.commit(&group, &topic, &[(0, SHIFT + 4)]);
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    let (member, _) = flow.target.join(&group, &flow.remote(&topic), 1);
    let status = || run(&tain(&["status", "--url", &worker.url()]));

    operator.says("failover", &["--groups", &group], 1, &["NOT MOVED"]);

    wait_for_status(&worker, "marked but not moved");
    let Output { code, stdout, .. } = status();
    assert!(code == 1 && stdout.contains("`tain failover` again") && !stdout.contains("failed over"), "{stdout}");
    let path = format!("/tain/v1/connectors/MirrorCheckpointConnector/groups/{group}");
    let skipped = worker.http().get(&path).expect(200)["skipped"].to_string();
    assert!(skipped.contains("marked but not moved") && skipped.contains("`tain failover` again"), "{skipped}");
    let browser = Browser::start();
    browser.open(&format!("{}/ui/#groups", worker.url()));
    browser.wait_for_text("#groups", &["marked but not moved", &group]);

    drop(member);
    operator.json("failover", &["--groups", &group], 0);
    wait_for_status(&worker, &format!("Failed over: groups {group}."));
    wait_for_eq("the status to find no fault", 0, || status().code);
}

#[test]
fn a_verify_that_leaves_records_unchecked_or_compares_none_exits_1() {
    let flow = Flow::shared();
    let empty = flow.topic("empty", 1, &[]);
    let compacted = flow.topic("compacted", 1, &[]);
    flow.source.produce(&compacted, numbered(0..6, 1));
    flow.target.create_topic(&flow.remote(&empty), 1, &[]);
    flow.target.create_topic(&flow.remote(&compacted), 1, &[("cleanup.policy", "compact")]);
    let mut copies = flow.source.read(&compacted);
    copies.remove(2);
    flow.target.produce(&flow.remote(&compacted), copies);
    let operator = Operator::new(&flow, &brisk(&flow));

    operator.says("verify", &["--topics", &compacted], 1, &["4 records could not be lined up", "NOT CLEAN"]);
    operator.says("verify", &["--topics", &empty], 1, &["NOTHING COMPARED"]);
    operator.says("failback", &[], 1, &["has no offset map", "nothing of this flow was failed over"]);

    let expired = flow.topic("expired", 2, &[]);
    flow.source.produce(&expired, numbered(0..6, 2));
    let _worker = Tain.mirror(&brisk(&flow).with("topics", &expired));
    operator.json("verify", &["--topics", &expired, "--timeout", "2m"], 0);
    flow.target.delete_records(&flow.remote(&expired), 1, 3);
    operator.says("verify", &["--topics", &expired], 1, &[&format!("{expired}-1: the target has kept none")]);
}

#[test]
fn a_move_that_takes_no_group_or_loses_the_race_with_a_producer_exits_1() {
    let flow = Flow::shared();
    let (topic, stranger, unmirrored) = (flow.topic("orders", 1, &[]), flow.name("stranger"), unique("unmirrored"));
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.source.create_topic(&unmirrored, 1, &[]);
    flow.source.commit(&stranger, &unmirrored, &[(0, 0)]);
    let (worker, proxy) = (Tain.mirror(&brisk(&flow)), Proxy::to_cluster(flow.target));
    let operator = Operator::new(&flow, &brisk(&flow).with(flow.target_key("bootstrap.servers"), proxy.bootstrap()));
    operator.verify_clean();
    assert_eq!(worker.terminate(), 0);

    let pattern = flow.name("str.*");
    operator.says("failover", &["--groups", &pattern], 1, &["INCOMPLETE", "no group that --groups matches"]);
    operator.says("failover", &["--as-group", "drill-"], 1, &["nothing was rehearsed"]);
    operator.says("failback", &["--groups", &stranger], 1, &["NOT MOVED", "it has no mark"]);
    operator.says("failback", &["--groups", &pattern], 1, &["no group that --groups matches"]);

    let (producer, late) = (flow.source.producer(&[]), topic.clone());
    proxy.intercept(move |it| {
        if it.api_key == PRODUCE && it.request.windows(PRODUCE_MARK.len()).any(|bytes| bytes == PRODUCE_MARK) {
            producer.send(&late, numbered(10..11, 1));
        }
        Verdict::Deliver
    });
    operator.says("failover", &["--drain"], 1, &["INCOMPLETE", &format!("{topic}-0 got records"), "after the drain"]);
}

#[test]
fn a_drain_does_not_take_the_map_of_a_recreated_topic_or_of_a_deleted_copy_for_the_copy() {
    let flow = Flow::shared();
    let [recreated, uncopied] = ["recreated", "uncopied"].map(|stem| flow.topic(stem, 1, &[]));
    [&recreated, &uncopied].iter().for_each(|topic| flow.source.produce(topic, numbered(0..100, 1)));
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    assert_eq!(worker.terminate(), 0);
    flow.source.delete_topic(&recreated);
    flow.source.create_topic(&recreated, 1, &[]);
    flow.source.produce(&recreated, numbered(0..40, 1));
    flow.target.delete_topic(&flow.remote(&uncopied));

    let topics = format!("{recreated},{uncopied}");
    let awaited = [format!("the copy of {recreated}-0 to reach 40"), format!("the copy of {uncopied}-0 to reach 100")];
    operator.says("failover", &["--topics", &topics, "--drain", "--timeout", "8s"], 1, &[&awaited[0], &awaited[1]]);
    let report = operator.json("failover", &["--topics", &topics, "--dry-run"], 0);
    let gaps = ["from", "to"].map(|field| column(&report["not_copied"], field));
    assert_eq!(gaps, [json!([0, 0]), json!([40, 100])]);
}

#[test]
fn a_verify_is_not_clean_while_records_wait_behind_an_open_transaction() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let producer = flow.source.producer(&[("transactional.id", &topic), ("transaction.timeout.ms", "600000")]);
    producer.begin();
    producer.send(&topic, numbered(10..11, 1));
    flow.source.produce(&topic, numbered(11..20, 1));
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    flow.target.wait_for_records(&flow.remote(&topic), 10);

    operator.says("verify", &["--timeout", "2s"], 1, &["a transaction has been open at offset 10"]);
    producer.commit();
    assert_eq!(total(&operator.verify_clean()["partitions"], "matched"), 20);
}

#[test]
fn a_commit_past_the_sources_end_passes_no_record_and_a_failback_names_groups_that_began_on_the_target() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let [mistaken, newcomer] = ["mistaken", "newcomer"].map(|stem| flow.name(stem));
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.source.commit(&mistaken, &topic, &[(0, 5000)]);
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();

    let row = &operator.json("failover", &[], 0)["groups"][0]["partitions"][0];
    assert_eq!((&row["new_offset"], &row["exact"]), (&json!(0), &json!(false)));
    flow.target.commit(&newcomer, &flow.remote(&topic), &[(0, 4)]);
    assert_eq!(operator.json("failback", &["--dry-run"], 0)["unmarked"], json!([newcomer]));
}
