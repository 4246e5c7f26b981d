//! After a failback, equality goes on where the two logs allow it.

use super::*;

fn ends(report: &Value, flow: &Flow) -> Value {
    let stem =
        |it: &Value| format!("{}-{}", it["topic"].as_str().unwrap().trim_start_matches(&flow.prefix), it["partition"]);
    report["equal_offsets"].as_array().unwrap().iter().map(|it| (stem(it), it["ends_at"].clone())).collect()
}

fn values(records: Vec<Record>) -> Vec<String> {
    let mut values = Vec::from_iter(records.iter().map(Record::value_text));
    values.sort();
    values
}

#[test]
fn a_restore_keeps_offsets_unless_both_clusters_were_written() {
    let flow = Flow::shared();
    let stems = ["both", "grown", "lost", "moved", "open", "stranded", "trimmed"];
    let topics @ [both, grown, lost, moved, open, stranded, trimmed] = &stems.map(|stem| shifted_topic(&flow, stem, 1));
    let [on_source, on_target] =
        [flow.source, flow.target].map(|it| it.producer(&[("transactional.id", &flow.name("id"))]));
    topics.iter().for_each(|topic| transact(&on_source, topic, 1, 0..4));
    let (group, settings, end) = (flow.name("group"), same(&flow), SHIFT + 8);
    flow.source.commit(&group, moved, &[(0, SHIFT + 4)]);
    let (_tain, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    topics.iter().for_each(|topic| assert_equal(&flow, topic));
    wait_until_stored(&flow, &group);

    operator.json("failover", &[], 0);
    assert_eq!(flow.target.committed(&group, &flow.remote(moved)), [Some(SHIFT + 4)]);
    [both, lost, moved, open, trimmed].iter().for_each(|topic| transact(&on_target, &flow.remote(topic), 1, 4..8));
    flow.target.delete_records(&flow.remote(trimmed), 0, end + 4);
    flow.target.grow_topic(&flow.remote(grown), 2);
    transact(&on_target, &flow.remote(grown), 2, 4..6);
    [both, stranded].iter().for_each(|topic| flow.source.produce(topic, numbered(100..103, 1)));
    flow.target.commit(&group, &flow.remote(moved), &[(0, end + 4)]);
    flow.source.delete_topic(lost);
    on_source.begin();
    on_source.send(open, numbered(100..101, 1));

    let arguments = ["--restore", "--topics", &topics.join(",")];
    let expected = json!({"both-0": end, "grown-0": null, "grown-1": null, "lost-0": null, "moved-0": null, "open-0": end, "stranded-0": null, "trimmed-0": null});
    assert_eq!(ends(&operator.json("failback", &[&arguments[..], &["--dry-run"]].concat(), 0), &flow), expected);
    let report = operator.json("failback", &arguments, 0);
    assert_eq!((ends(&report, &flow), total(&report["restored"], "records")), (expected, 2 + 2 + 5 + 2 + 2 + 1));
    assert_eq!(flow.source.committed(&group, moved), [Some(end + 4)]);

    on_source.commit();
    topics.iter().for_each(|topic| transact(&on_source, topic, 1, 8..12));
    [grown, lost, moved, stranded].iter().for_each(|topic| assert_equal(&flow, topic));
    wait_for_eq("the trimmed log's end", flow.source.end_offsets(trimmed), || {
        flow.target.end_offsets(&flow.remote(trimmed))
    });
    assert_eq!(flow.source.read(trimmed)[3..], flow.target.read(&flow.remote(trimmed)));
    for topic in [both, open] {
        wait_for_eq("the rest", values(flow.source.read(topic)), || values(flow.target.read(&flow.remote(topic))));
    }
    let verified = operator.json("verify", &["--timeout", "2m", "--topics", &format!("{both},{moved}")], 0);
    assert_eq!(column(&column(&verified["partitions"], "offsets"), "until"), json!([end, null]));
    operator.says("ready", &[], 1, &[both, &format!("equal only below {end}")]);

    // A topic that is lost as a whole is equal again once it is restored.
    operator.json("failover", &["--topics", both], 0);
    flow.source.delete_topic(both);
    assert_eq!(ends(&operator.json("failback", &["--restore", "--topics", both], 0), &flow), json!({"both-0": null}));
    transact(&on_source, both, 1, 12..14);
    assert_equal(&flow, both);
}

#[test]
fn after_a_disaster_positions_past_the_stored_map_are_exact_there_and_back() {
    let flow = Flow::shared();
    let (topic, group, link) = (shifted_topic(&flow, "orders", 1), flow.name("group"), Proxy::to_cluster(flow.source));
    let (copy, producer) = (flow.remote(&topic), flow.source.producer(&[("transactional.id", &topic)]));
    let settings = same(&flow).with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let settings = settings.with(flow.source_key("bootstrap.servers"), link.bootstrap());
    flow.source.commit(&group, &topic, &[(0, SHIFT)]);
    let (tain, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    wait_for_eq("the padding", [SHIFT], || flow.target.end_offsets(&copy));
    wait_until_stored(&flow, &group);
    flow.target
        .read_until(&map_topic(&flow), "the map", |it| it.iter().any(|it| it.value_text().contains("padded_to")));
    transact(&producer, &topic, 1, 0..10);
    assert_equal(&flow, &topic);
    tain.kill();
    link.cut();

    operator.json("failover", &[], 0);
    flow.target.produce(&copy, numbered(100..105, 1));
    let end = SHIFT + 20;
    let file = scratch_file("offsets.csv", format!("behind,{topic},0,{}\nahead,{topic},0,{}\n", end - 2, end + 3));
    let rows = operator.json("translate", &["--offsets", file.to_str().unwrap()], 0)["partitions"].clone();
    assert_eq!((column(&rows, "new_offset"), column(&rows, "exact")), (json!([end - 2, end]), json!([true, false])));

    flow.target.commit(&group, &copy, &[(0, end + 2)]);
    link.heal();
    assert_eq!(ends(&operator.json("failback", &["--restore"], 0), &flow), json!({"orders-0": null}));
    assert_eq!(flow.source.committed(&group, &topic), [Some(end + 2)]);
}

#[test]
fn restored_records_need_not_bear_what_a_transform_adds() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", 1);
    let insert =
        [("type", "org.apache.kafka.connect.transforms.InsertHeader"), ("header", "by"), ("value.literal", "a")];
    let settings = same(&flow).with(flow.key("transforms"), "h");
    let settings = settings.with_all(insert.map(|(key, value)| (flow.key(&format!("transforms.h.{key}")), value)));
    flow.source.produce(&topic, numbered(0..3, 1));
    let (_tain, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    flow.target.produce(&flow.remote(&topic), numbered(3..6, 1));

    assert_eq!(ends(&operator.json("failback", &["--restore"], 0), &flow), json!({"orders-0": null}));

    flow.source.produce(&topic, numbered(6..9, 1));
    assert_eq!(flow.target.wait_for_records(&flow.remote(&topic), 9)[8].offset, SHIFT + 8);
    assert_eq!(operator.verify_clean()["partitions"][0]["offsets"]["state"], "equal");
}

#[test]
fn a_dead_workers_copy_that_the_target_has_cleaned_away_ends_no_equality() {
    let flow = Flow::shared();
    let topic = flow.topic("prices", 1, &[("cleanup.policy", "compact")]);
    let (copy, row) = (flow.remote(&topic), |key: &str| Record::new("v").with_key(key));
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    flow.target.create_topic(&copy, 1, &eager);
    let settings = same(&flow).with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let settings = settings.with("sync.topic.configs.enabled", false);
    flow.source.produce(&topic, [row("stored")]);
    let (tain, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    assert_equal(&flow, &topic);
    assert_eq!(tain.terminate(), 0);
    tain.start_again();
    flow.source.produce(&topic, ["cleaned", "kept"].map(row));
    assert_equal(&flow, &topic);
    tain.kill();
    operator.json("failover", &[], 0);
    wait_until("the copy to be cleaned away", || {
        flow.target.produce(&copy, [row("cleaned")]);
        flow.target.read(&copy)[1].offset == 2
    });

    assert_eq!(ends(&operator.json("failback", &["--restore"], 0), &flow), json!({"prices-0": null}));

    tain.start_again();
    flow.source.produce(&topic, [row("last")]);
    let last = |cluster: &Cluster, topic: &str| cluster.read(topic).pop();
    wait_for_eq("the last record", last(flow.source, &topic), || last(flow.target, &copy));
}
