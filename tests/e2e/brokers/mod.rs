//! Clusters that are not a new Apache Kafka: old releases, and models of hosted services.

mod hosted;
mod old;

use serde_json::json;

use crate::operator::*;
use crate::support::*;

/// Every model takes it.
const RETENTION: (&str, &str) = ("retention.ms", "259200000");

fn settings_of(flow: &Flow) -> Properties {
    brisk(flow).with("sync.group.offsets.enabled", true).with("sync.topic.configs.interval.seconds", 1)
}

/// Takes records, configs and a group through a kill -9 and a failover. Returns what `check` and `status` printed.
fn assert_mirrors(flow: &Flow, settings: &Properties, changes_configs: bool) -> [String; 2] {
    let (source, target, group) = (flow.source, flow.target, flow.name("billing"));
    let orders = shifted_topic(flow, "orders", 2);
    source.set_topic_config(&orders, RETENTION.0, Some(RETENTION.1));
    let prices = flow.topic("prices", 1, &[("cleanup.policy", "compact"), RETENTION, ("segment.bytes", "2000000")]);
    source.produce(&prices, numbered(0..5, 1));
    let codecs = flow.topic("codecs", 1, &[RETENTION]);
    for codec in Codec::ALL.into_iter().filter(|codec| *codec != Codec::Zstd || source.version() > Version::V1_0) {
        source.produce_batches(&codecs, codec, 100, events(0..200, 1));
    }
    let (operator, copy) = (Operator::new(flow, settings), flow.remote(&orders));
    let checked = run(tain(&["check"]).arg(&operator.file)).success();
    assert!(!target.topics().iter().any(|topic| topic.contains(&flow.source_alias)), "a check writes nothing");

    let (traffic, worker) = (Traffic::start(source, &orders), Tain.mirror(settings));
    traffic.wait_until_flowing(target, &copy);
    worker.kill();
    worker.start_again();
    traffic.wait_until_flowing(target, &copy);
    let sent = traffic.stop();
    sent.assert_copied_exactly(target, &copy);
    [&prices, &codecs].iter().for_each(|topic| drop(flow.assert_mirrored(topic)));

    assert_eq!(target.topic_configs(&flow.remote(&prices))["cleanup.policy"], "compact");
    assert_eq!(target.topic_configs(&copy)[RETENTION.0], RETENTION.1);

    let mut read = source.read_as(&group, &orders, 25);
    let commits = source.committed(&group, &orders);
    let translated = Vec::from_iter(commits.iter().map(|commit| commit.map(|offset| offset - SHIFT)));
    wait_for_eq("the group's sync", translated, || target.committed(&group, &copy));
    operator.verify_clean();
    let status = eventually("a clean status", || match run(&tain(&["status", "--url", &worker.url()])) {
        Output { code: 0, stdout, .. } => Ok(stdout),
        output => Err(output.stdout),
    });

    source.set_topic_config(&orders, RETENTION.0, Some("345600000"));
    if changes_configs {
        wait_for_eq("the config's sync", "345600000", || target.topic_configs(&copy)[RETENTION.0].clone());
    } else {
        wait_for_status(&worker, "config.properties.exclude");
    }

    let report = operator.json("failover", &["--drain"], 0);
    assert_eq!(column(&report["groups"], "state"), json!(["moved"]));
    assert!(report["groups"][0]["partitions"].as_array().unwrap().iter().all(|it| it["exact"] == true), "{report}");
    read.extend(target.read_as(&group, &copy, sent.count - 25));
    assert_each_once(&read, 0..sent.count);
    assert_eq!(worker.terminate(), 0);
    assert_eq!(worker.log_lines(&["ERROR"]), [""; 0]);
    [checked, status]
}

#[track_caller]
fn assert_all_say(printed: &[String], parts: &[&str]) {
    for (text, part) in printed.iter().flat_map(|text| parts.iter().map(move |part| (text, part))) {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
