//! A copy does not go back to the cluster that it came from, whatever the aliases say.

use super::*;

#[test]
fn two_deployments_that_each_call_themselves_local_reach_a_fixed_set_of_topics() {
    let [a, b] = &Cluster::start_two(Cluster::builder);
    let flows = [(a, b), (b, a)].map(|(source, target)| Flow {
        source,
        target,
        source_alias: "local".to_owned(),
        target_alias: "remote".to_owned(),
        prefix: String::new(),
    });
    for (cluster, topic) in [(a, "east"), (b, "west")] {
        cluster.create_topic(topic, 1, &[]);
        cluster.produce(topic, [Record::new(topic)]);
    }
    let with_heartbeats = |flow: &Flow| {
        let settings = flow.settings().without("emit.heartbeats.enabled").without("heartbeats.replication.enabled");
        settings.with("refresh.topics.interval.seconds", 1)
    };

    let workers = flows.each_ref().map(|flow| Tain.mirror(&with_heartbeats(flow)));

    for ((worker, flow), [own, other]) in workers.iter().zip(&flows).zip([["east", "west"], ["west", "east"]]) {
        assert_eq!(flow.target.wait_for_records(&format!("local.{own}"), 1)[0].value_text(), own);
        flow.target.wait_for_records("local.heartbeats", 1);
        let mut copies = ["local.heartbeats".to_owned(), format!("local.{other}")].map(|name| format!("{name}: cycle"));
        copies.sort();
        wait_for_eq("the other side's copies to be left out", copies, || {
            let left_out = details(worker, flow, "left_out");
            let line = |it: &Value| format!("{}: {}", it["topic"].as_str().unwrap(), it["kind"].as_str().unwrap());
            Vec::from_iter(left_out.iter().map(line))
        });
    }
    // Each flow has now judged every topic that the other made.
    for (cluster, [own, other]) in [(a, ["east", "west"]), (b, ["west", "east"])] {
        let mut found = cluster.topics();
        found.retain(|topic| !topic.ends_with(".internal") && !topic.starts_with("__"));
        let mut expected = ["heartbeats", "local.heartbeats", own, &format!("local.{other}")].map(str::to_owned);
        expected.sort();
        assert_eq!(found, expected);
    }
    let checked = check(&workers[0]);
    assert!(checked.contains("local.west: it holds copies of west") && !checked.contains("local.local."), "{checked}");
    assert_eq!(workers[0].log_lines(&["WARN", "local.west"]), [""; 0]);
}
