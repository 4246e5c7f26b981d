//! A copy that a rule or a one-to-one router has named is a copy like any other.

use super::*;

fn assert_fails_over_and_back(rename: impl Fn(&Flow, Properties) -> Properties) {
    let flow = Flow::shared();
    let (source, target, group) = (flow.source, flow.target, flow.name("billing"));
    let (topic, copy) = (shifted_topic(&flow, "prod.orders", 2), flow.name("dr.orders"));
    source.produce_batches(&topic, Codec::Lz4, 500, numbered(0..2000, 2));
    let mut read = source.read_as(&group, &topic, 300);
    let settings = brisk(&flow).with("sync.topic.configs.interval.seconds", 1).with("sync.group.offsets.enabled", true);
    let settings = rename(&flow, settings);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    assert_eq!(total(&operator.verify_clean()["partitions"], "matched"), 2000);
    let payloads = |batches: Vec<Batch>| Vec::from_iter(batches.iter().map(|batch| batch.payload().to_vec()));
    assert_eq!(
        payloads(target.batches(&copy, 0)).last(),
        payloads(source.batches(&topic, 0)).last(),
        "it is forwarded"
    );
    source.set_topic_config(&topic, "retention.ms", Some("987654321"));
    wait_until("the config's sync", || {
        target.topic_configs(&copy).get("retention.ms").is_some_and(|it| it == "987654321")
    });
    let translated = Vec::from_iter(source.committed(&group, &topic).iter().map(|commit| commit.map(|it| it - SHIFT)));
    wait_for_eq("the group's sync", translated, || target.committed(&group, &copy));

    operator.json("failover", &["--drain"], 0);
    target.produce(&copy, numbered(2000..2100, 2));
    read.extend(target.read_as(&group, &copy, 1750));
    operator.json("failback", &["--restore"], 0);
    source.produce(&topic, numbered(2100..2110, 2));
    read.extend(source.read_as(&group, &topic, 60));

    assert_each_once(&read, 0..2110);
    let sent = Sent { count: 2110, partitions: 2 };
    sent.assert_copied_exactly(source, &topic);
    sent.assert_copied_exactly(target, &copy);
    operator.verify_clean();
    assert!(!target.has_topic(&flow.remote(&topic)));
}

#[test]
fn by_a_rule() {
    assert_fails_over_and_back(|flow, settings| {
        settings.with(flow.key("tain.topic.names"), "unused -> other; (.*)prod[.](.*) -> $1dr.$2")
    });
}

#[test]
fn by_a_router() {
    assert_fails_over_and_back(|flow, settings| {
        let router = [
            ("", "rename"),
            (".rename.type", "RegexRouter"),
            (".rename.regex", "[^.]*[.](.*)prod[.](.*)"),
            (".rename.replacement", "$1dr.$2"),
        ];
        settings.with_all(router.map(|(key, value)| (flow.key(&format!("transforms{key}")), value)))
    });
}

#[test]
fn after_a_change_of_rule_commands_pass_over_the_former_copy() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let named = |ending: &str| brisk(&flow).with(flow.key("tain.topic.names"), format!("(.*) -> $1-{ending}"));
    flow.source.produce(&topic, numbered(0..5, 1));
    flow.source.commit(&group, &topic, &[(0, 2)]);
    let worker = Tain.mirror(&named("old"));
    flow.target.wait_for_records(&format!("{topic}-old"), 5);
    assert_eq!(worker.terminate(), 0);
    flow.source.produce(&topic, numbered(5..8, 1));
    let (_worker, operator, copy) =
        (Tain.mirror(&named("new")), Operator::new(&flow, &named("new")), format!("{topic}-new"));
    flow.target.wait_for_records(&copy, 8);

    operator.json("failover", &["--drain"], 0);
    flow.target.produce(&copy, numbered(8..10, 1));
    flow.target.commit(&group, &copy, &[(0, 9)]);
    flow.source.delete_topic(&topic);
    operator.json("failback", &["--restore", "--topics", &topic, "--groups", &group], 0);

    Sent { count: 10, partitions: 1 }.assert_copied_exactly(flow.source, &topic);
    assert_eq!(flow.source.committed(&group, &topic), [Some(9)]);
}
