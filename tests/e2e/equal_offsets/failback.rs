//! After a failback, equality goes on where the two logs allow it.

use super::*;

fn ends(report: &Value, flow: &Flow) -> Value {
    let stem = |it: &Value| it["topic"].as_str().unwrap().trim_start_matches(&flow.prefix).to_owned();
    report["equal_offsets"].as_array().unwrap().iter().map(|it| (stem(it), it["ends_at"].clone())).collect()
}

#[test]
fn a_restore_keeps_offsets_unless_both_clusters_were_written() {
    let flow = Flow::shared();
    let topics @ [both, lost, moved, stranded] =
        &["both", "lost", "moved", "stranded"].map(|stem| shifted_topic(&flow, stem, 1));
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
    [both, lost, moved].iter().for_each(|topic| transact(&on_target, &flow.remote(topic), 1, 4..8));
    [both, stranded].iter().for_each(|topic| flow.source.produce(topic, numbered(100..103, 1)));
    flow.target.commit(&group, &flow.remote(moved), &[(0, end + 4)]);
    flow.source.delete_topic(lost);

    let arguments = ["--restore", "--topics", &topics.join(",")];
    let expected = json!({"both": end, "lost": null, "moved": null, "stranded": null});
    assert_eq!(ends(&operator.json("failback", &[&arguments[..], &["--dry-run"]].concat(), 0), &flow), expected);
    let report = operator.json("failback", &arguments, 0);
    assert_eq!((ends(&report, &flow), total(&report["restored"], "records")), (expected, 2 + 5 + 2));
    assert_eq!(flow.source.committed(&group, moved), [Some(end + 4)]);

    topics.iter().for_each(|topic| transact(&on_source, topic, 1, 8..12));
    [lost, moved, stranded].iter().for_each(|topic| assert_equal(&flow, topic));
    let values = |records: Vec<Record>| std::collections::BTreeSet::from_iter(records.iter().map(Record::value_text));
    wait_for_eq("the rest", values(flow.source.read(both)), || values(flow.target.read(&flow.remote(both))));
    assert_eq!(flow.target.read(&flow.remote(both)).len(), flow.source.read(both).len());
    let verified = operator.verify_clean();
    assert_eq!(column(&column(&verified["partitions"], "offsets"), "until"), json!([end, null, null, null]));
    operator.says("ready", &[], 1, &[both, &format!("equal only below {end}")]);
}
