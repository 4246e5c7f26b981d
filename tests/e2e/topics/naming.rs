//! Names by rule, and the Java policies that only keep names.

use super::*;

fn check(settings: &Properties) -> Output {
    run(tain(&["check"]).arg(scratch_file("mm2.properties", settings.to_string())))
}

#[test]
fn topics_that_rules_would_merge_or_misname_are_named_by_check_and_hold_back_no_other() {
    let flow = Flow::shared();
    let [eu, us, long, _, plain] =
        ["eu.orders", "us.orders", &"x".repeat(130), "eu.clicks", "plain"].map(|it| filled(&flow, it, 1));
    let settings = eager(&flow).with(flow.key("tain.topic.names"), "(.*)(eu|us)[.](.*) -> $1all.$3; (.*x) -> $1$1");

    let checked = check(&settings);
    let tain = Tain.mirror(&settings);

    assert_eq!(checked.code, 1);
    for part in [&eu, &us, &flow.name("all.orders"), &long, "1 to 249"] {
        assert!(checked.stdout.contains(part), "no {part} in {}", checked.stdout);
    }
    flow.assert_mirrored(&plain);
    flow.target.wait_for_records(&flow.name("all.clicks"), 2);
    assert_eq!(own_topics(&flow, flow.target), [flow.remote("plain"), "all.clicks".to_owned()]);
    wait_for_eq("the problems", 3, || problems(&tain).iter().filter(|it| it.ends_with(": naming")).count());

    // A topic that comes later does not take the name from the one that has it.
    let later = filled(&flow, "us.clicks", 1);
    wait_until("the later topic to be refused", || problems(&tain).iter().any(|it| it.contains(&later)));
    flow.source.produce(&flow.name("eu.clicks"), numbered(2..4, 1));
    Sent { count: 4, partitions: 1 }.assert_copied_exactly(flow.target, &flow.name("all.clicks"));
}

#[test]
fn two_flows_whose_rules_undo_each_other_copy_each_record_once() {
    let flow = Flow::shared();
    let backwards = |key: &str| format!("{}->{}.{key}", flow.target_alias, flow.source_alias);
    let (here, there) = (filled(&flow, "east.orders", 1), flow.name("west.orders"));
    let settings = eager(&flow)
        .with(backwards("enabled"), true)
        .with(flow.key("tain.topic.names"), "(.*)east[.](.*) -> $1west.$2")
        .with(backwards("tain.topic.names"), "(.*)west[.](.*) -> $1east.$2");

    let _tain = Tain.mirror(&settings);

    flow.target.wait_for_records(&there, 2);
    flow.target.produce(&there, numbered(2..4, 1));
    flow.source.wait_for_records(&here, 4);
    flow.source.produce(&here, numbered(4..6, 1));
    flow.target.wait_for_records(&there, 6);
    flow.target.produce(&there, numbered(6..8, 1));
    let sent = Sent { count: 8, partitions: 1 };
    sent.assert_copied_exactly(flow.source, &here);
    sent.assert_copied_exactly(flow.target, &there);
}

#[test]
fn a_renamed_copy_is_not_sent_back_under_the_default_policys_name() {
    let flow = Flow::shared();
    let topic = filled(&flow, "orders", 1);
    let backwards = format!("{}->{}.enabled", flow.target_alias, flow.source_alias);
    let settings = eager(&flow).with(backwards, true).with(flow.key("tain.topic.names"), "(.*) -> $1-dr");

    let _tain = Tain.mirror(&settings);

    flow.target.wait_for_records(&format!("{topic}-dr"), 2);
    // A topic that is made later, and has been sent back, shows that the copy has been considered.
    let witness = flow.name("witness");
    flow.target.create_topic(&witness, 1, &[]);
    flow.target.produce(&witness, numbered(0..1, 1));
    flow.source.wait_for_records(&flow.target_key(&witness), 1);
    assert_eq!(own_topics(&flow, flow.source), [flow.target_key("witness"), "orders".to_owned()]);
}

#[test]
fn classes_that_keep_names_run_and_any_other_is_pointed_to_the_rules() {
    for class in [
        "com.amazonaws.kafka.samples.CustomMM2ReplicationPolicy",
        "io.strimzi.kafka.connect.mirror.IdentityReplicationPolicy",
    ] {
        let flow = Flow::shared();
        let topic = filled(&flow, "orders", 1);
        let _tain = Tain.mirror(&eager(&flow).with("replication.policy.class", class));
        flow.target.wait_for_records(&topic, 2);
    }
    let refused = check(&Flow::shared().settings().with("replication.policy.class", "com.example.OurPolicy"));
    assert!(refused.code == 2 && refused.stdout.contains("tain.topic.names"), "{}", refused.stdout);
}

#[test]
fn a_router_for_every_copy_leaves_the_checkpoints_where_clients_look() {
    let flow = Flow::shared();
    let (topic, group) = (filled(&flow, "orders", 1), flow.name("billing"));
    flow.source.commit(&group, &topic, &[(0, 1)]);
    let regex = format!("{}[.](.*)", flow.source_alias);
    let router =
        [("", "rename"), (".rename.type", "RegexRouter"), (".rename.regex", &regex), (".rename.replacement", "dr-$1")];
    let settings = crate::operator::brisk(&flow).with("sync.group.offsets.enabled", true);

    let _tain =
        Tain.mirror(&settings.with_all(router.map(|(key, value)| (flow.key(&format!("transforms{key}")), value))));

    let copy = format!("dr-{topic}");
    wait_for_eq("the group's sync", [Some(1)], || flow.target.committed(&group, &copy));
    assert!(flow.target.wait_for_records(&flow.source_key("checkpoints.internal"), 1)[0].key_text().contains(&copy));
}
