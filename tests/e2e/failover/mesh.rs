//! Coming home in a mesh, where each flow copies only local records.

use super::*;

#[test]
fn a_rebuilt_cluster_gets_its_own_records_from_a_restore_and_a_third_clusters_only_from_there() {
    let flow = Flow::shared();
    let (a, b, c, topic) = (flow.source, flow.target, shared::c(), flow.name("orders"));
    for (cluster, numbers) in [(a, 0..10), (b, 10..15), (c, 15..18)] {
        cluster.create_topic(&topic, 1, &[]);
        cluster.produce(&topic, numbered(numbers, 1));
    }
    let third = unique("third");
    let from_c = |to: &Flow<'static>| Flow {
        source: c,
        target: to.target,
        source_alias: third.clone(),
        target_alias: to.target_alias.clone(),
        prefix: flow.prefix.clone(),
    };
    let local =
        |flow: &Flow| same_name(flow).with("tain.copy", "local").with(flow.target_key("offset.flush.interval.ms"), 500);
    let back = reversed(&flow);
    let _into_b = [&flow, &from_c(&flow)].map(|flow| Tain.mirror(&local(flow)));
    let into_a = [&back, &from_c(&back)].map(|flow| Tain.mirror(&local(flow)));
    let operator = Operator::new(&flow, &local(&flow));
    [a, b].iter().for_each(|cluster| drop(cluster.wait_for_records(&topic, 18)));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    let lose_the_topic = || {
        into_a.iter().for_each(|worker| assert_eq!(worker.terminate(), 0));
        a.delete_topic(&topic);
        wait_until("the topic to be gone", || !a.has_topic(&topic));
    };
    lose_the_topic();
    into_a.iter().for_each(|worker| worker.start_again());
    a.wait_for_topic(&topic);
    assert_each_once(&a.wait_for_records(&topic, 8), 10..18);

    let report = operator.json("failback", &["--restore"], 1);
    assert!(report["unlisted"].as_str().unwrap().contains("Stop every flow into"), "{report}");
    assert_eq!((total(&report["left_on_target"], "records"), &report["marks_cleared"]), (10, &json!([])), "{report}");

    lose_the_topic();
    operator.says("failback", &["--restore", "--dry-run"], 0, &["Would restore 15 records"]);
    let report = operator.json("failback", &["--restore"], 0);
    assert_eq!((total(&report["restored"], "records"), &report["left_on_target"]), (15, &json!([])), "{report}");
    assert_each_once(&a.read(&topic), 0..15);
    operator.verify_clean();

    into_a.iter().for_each(|worker| worker.start_again());
    [(a, 18..19), (b, 19..20)].into_iter().for_each(|(cluster, last)| cluster.produce(&topic, numbered(last, 1)));
    [a, b].iter().for_each(|cluster| assert_each_once(&cluster.wait_for_records(&topic, 20), 0..20));
}
