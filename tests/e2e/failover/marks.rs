//! What a failover leaves behind: groups that miss nothing, and topics that are left alone.

use std::process::Command;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};

use super::*;
use crate::admin::{client, wait};

/// KAFKA-10048. The failover runs on a terminal, to show its progress too.
#[test]
fn a_group_that_fails_over_on_an_empty_or_emptied_partition_reads_what_comes() {
    let flow = Flow::shared();
    let (topics, group) = ([flow.topic("empty", 1, &[]), shifted_topic(&flow, "emptied", 1)], flow.name("billing"));
    topics.iter().for_each(|topic| flow.source.commit(&group, topic, &[(0, 0)]));
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    wait_until("both partitions to translate", || operator.run("translate", &["--group", &group]).code == 0);

    let failover = operator.command("failover", &[]);
    let words = [failover.get_program()].into_iter().chain(failover.get_args()).map(|it| format!("'{}'", it.display()));
    let line = format!("stty cols 100 rows 30; {}", Vec::from_iter(words).join(" "));
    let screen = run(Command::new("script").env("TERM", "xterm").args(["-qefc", &line, "/dev/null"])).success();

    for part in ["Waiting for every worker", "\x1b[2K", "0/1", "Moved 1 group to"] {
        assert!(screen.contains(part), "no {part:?} in {screen:?}");
    }
    assert!(!screen.contains("INFO") && !screen.contains("not exactly"), "{screen}");
    let copies = topics.map(|topic| flow.remote(&topic));
    copies.iter().for_each(|copy| flow.target.produce(copy, numbered(0..1, 1)));
    let consumer = flow.target.consumer(&group, &[("auto.offset.reset", "latest")]);
    consumer.subscribe(&[&copies[0], &copies[1]]).unwrap();
    for _ in copies {
        let record = wait_for("a record", || Some(Record::from(&consumer.poll(Duration::from_millis(200))?.ok()?)));
        assert_each_once(&[record], 0..1);
    }
}

#[test]
fn a_marked_topic_gets_no_configs_acls_or_partitions_until_it_fails_back() {
    let cluster = crate::security::broker::broker();
    let flow = Flow::between(cluster, cluster);
    let [marked, free] = ["marked", "free"].map(|name| flow.topic(name, 1, &[]));
    let settings =
        brisk(&flow).with("sync.topic.configs.interval.seconds", 1).with("sync.topic.acls.interval.seconds", 1);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    cluster.wait_for_topic(&flow.remote(&marked));
    let change = |topic: &str, step: usize| {
        cluster.grow_topic(topic, step);
        cluster.set_topic_config(topic, "retention.ms", Some(&format!("{step}000000")));
        let acl = Acl {
            resource_type: ResourceType::Topic,
            resource_name: topic.into(),
            pattern_type: PatternType::Literal,
            principal: format!("User:app{step}"),
            host: "*".into(),
            operation: Operation::Read,
            permission: Permission::Allow,
        };
        assert!(wait(client(cluster).create_acls(&[acl])).values().all(Result::is_ok));
    };
    let followed = |topic: &str, step: usize| {
        let copy = flow.remote(topic);
        [
            cluster.partition_count(&copy) == step,
            cluster.topic_configs(&copy).get("retention.ms") == Some(&format!("{step}000000")),
            !worker.log_lines(&["copied the ACL", topic, &format!("User:app{step}")]).is_empty(),
        ]
    };
    operator.json("failover", &["--topics", &marked], 0);

    change(&marked, 2);

    // The second change is found by rounds that began after the marked topic had changed.
    for step in [2, 3] {
        change(&free, step);
        wait_for_eq("the other topic to follow", [true; 3], || followed(&free, step));
    }
    assert_eq!(followed(&marked, 2), [false; 3]);
    operator.json("failback", &[], 0);
    wait_for_eq("the topic to follow again", [true; 3], || followed(&marked, 2));
}
