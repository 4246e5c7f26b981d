//! Applications move while both clusters live.

use super::*;

const DRAIN: [&str; 3] = ["--drain", "--timeout", "2m"];

/// A producer and a consumer group on one topic, each on either cluster.
struct Application<'a> {
    topic: String,
    group: String,
    writes_to: &'a Cluster,
    reads_from: &'a Cluster,
    written: usize,
    read: Vec<Record>,
}

impl Application<'_> {
    /// Leaves some records unread, so that every move has a backlog to get right.
    fn work(&mut self) {
        self.writes_to.produce(&self.topic, numbered(self.written..self.written + 10, 2));
        self.written += 10;
        self.consume(7);
    }

    fn consume(&mut self, count: usize) {
        self.read.extend(self.reads_from.read_as(&self.group, &self.topic, count));
    }
}

#[test]
fn three_applications_move_one_at_a_time_and_each_reads_every_record_once() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let mut applications = ["orders", "payments", "stock"].map(|name| {
        let (topic, group) = (shifted_topic(&flow, name, 2), flow.name(&format!("{name}-app")));
        Application { topic, group, writes_to: source, reads_from: source, written: 0, read: Vec::new() }
    });
    let settings = brisk(&flow)
        .with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy")
        .with("sync.group.offsets.enabled", true);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let drained = |command, scope, name: &str| {
        let report = operator.json(command, &[&[scope, name][..], &DRAIN].concat(), 0);
        let rows = report["groups"][0]["partitions"].as_array().unwrap();
        assert!(rows.iter().all(|row| row["exact"] == true), "{report}");
        report["groups"][0]["state"].clone()
    };
    applications.iter_mut().for_each(Application::work);

    for turn in 0..applications.len() {
        let (topic, group) = (applications[turn].topic.clone(), applications[turn].group.clone());
        let moves = [("failover", target), ("failback", source), ("failover", target)];
        for (command, home) in moves.into_iter().take(if turn == 1 { 3 } else { 1 }) {
            if command == "failback" {
                // A failback waits only briefly for the stored map.
                operator.json("verify", &["--topics", &topic, "--timeout", "2m"], 0);
            }
            assert_eq!(drained(command, "--groups", &group), "moved");
            applications[turn].reads_from = home;
            applications.iter_mut().for_each(Application::work);
        }
        assert_eq!(drained("failover", "--topics", &topic), "already_moved");
        applications[turn].writes_to = target;
        applications.iter_mut().for_each(Application::work);
    }

    for mut application in applications {
        application.consume(application.written - application.read.len());
        assert_each_once(&application.read, 0..application.written);
        assert_each_once(&target.read(&application.topic), 0..application.written);
    }
}

#[test]
fn a_drain_that_times_out_names_what_it_waited_for_and_changes_nothing() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let settings = brisk(&flow);
    let traffic = Traffic::start(flow.source, &topic);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let (member, _) = flow.source.join(&group, &topic, 1);
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));

    let awaited = [&format!("group {group} to leave"), &format!("{topic}-0 to get no record"), "nothing was changed"];
    operator.says("failover", &["--drain", "--timeout", "2s"], 1, &awaited);

    assert_eq!(operator.json("failback", &["--dry-run"], 0)["marks_cleared"], json!([]));
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [None]);
    drop(member);
    let sent = traffic.stop();
    assert_eq!(operator.json("failover", &DRAIN, 0)["not_copied"], json!([]));
    sent.assert_copied_exactly(flow.target, &flow.remote(&topic));
}

#[test]
fn an_active_group_is_named_and_holds_back_only_what_depends_on_it() {
    let flow = Flow::shared();
    let topics = ["orders", "stock"].map(|name| shifted_topic(&flow, name, 1));
    let ([orders, stock], [busy, calm]) = (&topics, &["busy", "calm"].map(|name| flow.name(name)));
    for (topic, group) in [(orders, busy), (stock, calm)] {
        flow.source.produce(topic, numbered(0..10, 1));
        flow.source.commit(group, topic, &[(0, SHIFT + 4)]);
    }
    let settings = brisk(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    let (member, _) = flow.target.join(busy, &flow.remote(orders), 6);

    operator.says("failover", &[], 1, &[&format!("NOT MOVED: group {busy}"), "active", "Moved 1 group"]);
    assert_eq!(flow.target.committed(calm, &flow.remote(stock)), [Some(4)]);
    wait_for_status(&worker, &format!("Failed over: topics {orders}"));

    let report = operator.json("failback", &["--topics", stock], 0);
    assert_eq!(report["marks"], json!([{"topic": orders}, {"group": busy}]));
    flow.source.produce(stock, numbered(10..12, 1));
    flow.assert_mirrored(stock);

    operator.says("failback", &[], 1, &[&format!("group {busy}: it is still active"), &format!("topic {orders}")]);
    drop(member);
    let read_only = Operator::new(&flow, &settings.with(flow.source_key("tain.read.only"), true));
    read_only.says("failback", &DRAIN, 1, &["tain.read.only"]);
    assert_eq!(operator.json("failback", &[], 0)["marks"], json!([]));
    assert_eq!(flow.source.committed(busy, orders), [Some(SHIFT + 6)]);
}

#[test]
fn a_group_that_group_sync_alone_has_moved_again_can_fail_back_again() {
    let flow = Flow::shared();
    let (topic, group) = (shifted_topic(&flow, "orders", 1), flow.name("billing"));
    let copy = flow.remote(&topic);
    flow.source.produce(&topic, numbered(0..20, 1));
    flow.source.commit(&group, &topic, &[(0, SHIFT + 2)]);
    let settings = brisk(&flow).with("sync.group.offsets.enabled", true);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let state_after = |command| operator.json(command, &["--groups", &group], 0)["groups"][0]["state"].clone();
    operator.verify_clean();
    assert_eq!(state_after("failover"), "moved");
    flow.target.commit(&group, &copy, &[(0, 5)]);
    assert_eq!([state_after("failback"), state_after("failback")], ["moved", "already_moved"]);
    flow.source.commit(&group, &topic, &[(0, SHIFT + 8)]);
    wait_for_eq("the sync", [Some(8)], || flow.target.committed(&group, &copy));
    assert_eq!(state_after("failback"), "already_moved");

    flow.target.commit(&group, &copy, &[(0, 15)]);

    assert_eq!(state_after("failback"), "moved");
    assert_eq!(flow.source.committed(&group, &topic), [Some(SHIFT + 15)]);
}

#[test]
fn a_group_that_was_deleted_to_start_over_is_not_left_at_its_old_synced_commit() {
    let flow = Flow::shared();
    let (topic, [replaying, retired]) = (shifted_topic(&flow, "orders", 1), ["again", "gone"].map(|it| flow.name(it)));
    let copy = flow.remote(&topic);
    flow.source.produce(&topic, numbered(0..20, 1));
    let settings = brisk(&flow).with("sync.group.offsets.enabled", true);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let wait_for_tombstone = |kind: &str, group: &str| {
        let key = format!(r#"{{"{kind}":{{"group":"{group}""#);
        let is_it = |record: &Record| record.key_text().starts_with(&key) && record.value.is_none();
        flow.target.read_until(&map_topic(&flow), &key, |records| records.iter().any(is_it));
    };
    for group in [&replaying, &retired] {
        flow.source.commit(group, &topic, &[(0, SHIFT + 18)]);
        wait_for_eq("the sync", [Some(18)], || flow.target.committed(group, &copy));
        flow.source.delete_group(group);
        wait_for_tombstone("commits", group);
    }
    flow.target.delete_group(&retired);
    wait_for_tombstone("notes", &retired);

    flow.source.commit(&replaying, &topic, &[(0, SHIFT + 3)]);
    operator.json("failover", &["--groups", &replaying], 0);

    assert_eq!(flow.target.committed(&replaying, &copy), [Some(3)]);
}
