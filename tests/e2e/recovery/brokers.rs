//! Brokers that crash, come, go and refuse, and a cluster that is replaced.

use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};

use super::*;
use crate::admin::{client, wait};

/// A default mirror and an exactly-once one go through it all side by side.
#[test]
fn twelve_kills_a_crash_of_each_broker_and_a_new_target_cluster_leave_an_exact_copy() {
    let [source, target] = &Cluster::start_two(Cluster::builder);
    let flows = [(); 2].map(|()| Flow::between(source, target));
    let topics = flows.each_ref().map(|flow| flow.topic("orders", 2, &[]));
    let remotes = [0, 1].map(|at| flows[at].remote(&topics[at]));
    let traffic = topics.each_ref().map(|topic| Traffic::start(source, topic));
    let mirrors = [flows[0].settings(), exactly_once(&flows[1])].map(|settings| Tain.mirror(&settings));
    let flowing =
        || traffic.iter().zip(&remotes).for_each(|(traffic, remote)| traffic.wait_until_flowing(target, remote));

    for _ in 0..12 {
        flowing();
        mirrors.iter().for_each(|tain| tain.kill());
        mirrors.iter().for_each(|tain| tain.start_again());
    }
    for cluster in [source, target] {
        flowing();
        cluster.broker(0).kill();
        cluster.start_broker(0);
    }
    flowing();
    let sent = traffic.map(Traffic::stop);
    let assert_exact =
        || sent.iter().zip(&remotes).for_each(|(sent, remote)| sent.assert_copied_exactly(target, remote));
    assert_exact();

    target.recreate();
    mirrors.iter().for_each(|tain| drop(tain.wait_for_log(&["is now another cluster"])));
    assert_exact();
}

/// Once a topic has an ACL, only what its ACLs allow is allowed.
fn allow(cluster: &Cluster, topic: &str, operations: &[Operation]) {
    let acl = |&operation: &Operation| Acl {
        resource_type: ResourceType::Topic,
        resource_name: topic.into(),
        pattern_type: PatternType::Literal,
        principal: "User:ANONYMOUS".into(),
        host: "*".into(),
        operation,
        permission: Permission::Allow,
    };
    assert!(wait(client(cluster).create_acls(&Vec::from_iter(operations.iter().map(acl)))).values().all(Result::is_ok));
}

#[track_caller]
fn wait_until_blocked(tain: &Worker, partition: String, kinds: &[&str]) -> Value {
    let subject = format!("partition {partition}");
    let is_it = |problem: &Value| problem["subject"] == subject && kinds.iter().any(|kind| problem["kind"] == *kind);
    let problem = eventually(&format!("{subject} to be blocked"), || {
        let problems = problems(tain).unwrap_or_default();
        problems.iter().find(|problem| is_it(problem)).cloned().ok_or_else(|| format!("{problems:?}"))
    });
    tain.wait_for_log(&["WARN", &subject]);
    problem
}

/// One cluster is the target of one mirror and the source of the next. Neither is told of its second broker.
#[test]
fn a_missing_right_or_partition_or_broker_blocks_only_what_needs_it_and_brokers_may_come_and_go() {
    let middle = Cluster::builder()
        .spare_broker()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("allow.everyone.if.no.acl.found", true)
        .start();
    let first_broker = format!("127.0.0.1:{}", middle.ports()[0]);
    let (inward, outward) = (Flow::between(shared::a(), &middle), Flow::between(&middle, shared::b()));
    let (steady, troubled) = (inward.topic("steady", 1, &[]), inward.topic("troubled", 2, &[]));
    let relayed = inward.remote(&troubled);
    middle.create_topic_with_replicas(&relayed, 1, 1, &[]);
    allow(&middle, &relayed, &[Operation::Read, Operation::DescribeConfigs]);
    let [steadily, traffic] = [&steady, &troubled].map(|topic| Traffic::start(inward.source, topic));
    let the_rest_flows = || steadily.wait_until_flowing(&middle, &inward.remote(&steady));
    let all_flows = || traffic.wait_until_flowing(outward.target, &outward.remote(&relayed));
    let settings =
        |flow: &Flow| flow.settings().with("refresh.topics.interval.seconds", 1).with("sync.topic.acls.enabled", false);

    let tain = Tain.mirror(&settings(&inward).with(inward.target_key("bootstrap.servers"), &first_broker));
    let refused = wait_until_blocked(&tain, format!("{troubled}-0"), &["not_authorized"]);
    assert_eq!(refused["remedy"], format!("grant Tain's principal Write on {relayed}"));
    the_rest_flows();
    allow(&middle, &relayed, &[Operation::Write]);
    middle.wait_for_records(&relayed, 1);
    let is_about_growth = |problem: &Value| problem.to_string().contains(&format!("add partitions to {relayed}"));
    wait_until("the missing partition to be reported", || problems(&tain).iter().flatten().any(is_about_growth));
    allow(&middle, &relayed, &[Operation::Alter]);
    traffic.wait_until_flowing(&middle, &relayed);

    let onward = Tain.mirror(
        &settings(&outward).with("topics", &relayed).with(outward.source_key("bootstrap.servers"), &first_broker),
    );
    all_flows();
    let move_second_partition_to = |broker| {
        middle.reassign(&relayed, &[vec![0], vec![broker]]);
        wait_for_eq("the partition to move", [[0], [broker]], || middle.replicas(&relayed));
        all_flows();
    };
    middle.start_broker(1);
    move_second_partition_to(1);
    // For all that its name says, the flow that keeps this map may be the opposite of any same-name flow.
    let (strange_map, same_name) = ("mm2-offset-map.stranger.internal", Flow::between(&middle, shared::b()));
    middle.create_topic_with_replicas(strange_map, 1, 1, &[]);
    middle.reassign(strange_map, &[vec![1]]);
    wait_for_eq("the map to move", [[1]], || middle.replicas(strange_map));
    let held = same_name.name("held");
    middle.create_topic_with_replicas(&held, 1, 1, &[]);
    middle.reassign(&held, &[vec![0]]);
    wait_for_eq("the topic to move", [[0]], || middle.replicas(&held));
    middle.produce(&held, numbered(0..3, 1));

    middle.broker(1).terminate();
    wait_for_eq("the map to lose its leader", [-1], || middle.leaders(strange_map));
    let late = Tain.mirror(&crate::two_way::same_name(&same_name).with("sync.topic.acls.enabled", false));
    late.wait_for_log(&["WARN", &held, strange_map, "back online"]);
    assert!(!same_name.target.has_topic(&held));
    wait_until_blocked(&tain, format!("{troubled}-1"), &["offline_partition", "target_unavailable"]);
    wait_until_blocked(&onward, format!("{relayed}-1"), &["offline_partition", "source_unavailable"]);
    the_rest_flows();
    middle.start_broker(1);
    all_flows();
    same_name.target.wait_for_records(&held, 3);
    drop(late);
    middle.delete_topic(strange_map);

    move_second_partition_to(0);
    middle.broker(1).terminate();
    all_flows();
    traffic.stop().assert_copied_exactly(outward.target, &outward.remote(&relayed));
    steadily.stop().assert_copied_exactly(&middle, &inward.remote(&steady));
    for mirror in [&tain, &onward] {
        wait_for_eq("every problem to end", Some(Vec::new()), || problems(mirror));
    }
}
