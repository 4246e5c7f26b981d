//! Lists of 100,000 names, whose dots are still wildcards.

use serde_json::{Value, json};

use super::*;

fn names(prefix: &str) -> String {
    (0..100_000).map(|n| format!("{prefix}team{}.service-{n}.events", n % 50)).collect::<Vec<_>>().join(",")
}

#[test]
fn a_hundred_thousand_names_and_a_hundred_clusters_are_checked() {
    let aliases: Vec<_> = (0..100).map(|n| format!("c{n}")).collect();
    let file = Properties::new()
        .with("clusters", aliases.join(","))
        .with_all(aliases.iter().map(|alias| (format!("{alias}.bootstrap.servers"), "127.0.0.1:1")))
        .with_all(aliases[1..].iter().map(|alias| (format!("{alias}->c0.enabled"), true)))
        .with("topics", names(""))
        .with("c99->c0.groups.exclude", format!("{},(", &names("")[..10_000]))
        .with("c57.producer.acks", "some");
    let path = scratch_file("mm2.properties", file.to_string());

    let output = run(&tain(&["check", "--offline", "--json", path.to_str().unwrap()]));

    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] == "error");
    let keys: Vec<_> = errors.map(|error| error["key"].as_str().unwrap()).collect();
    assert_eq!((output.code, keys), (2, vec!["c99->c0.groups.exclude", "c57.producer.acks"]));
    let flows = report["flows"].as_array().unwrap();
    assert!(flows.len() == 9900 && flows[0]["connector"]["topics"] == names(""));
    assert_eq!(flows[9899]["connector"]["topics"], "[the file's topics]");
}

#[test]
fn a_mirror_and_a_worker_run_on_a_hundred_thousand_names() {
    let (in_file, over_rest) = (Flow::shared(), Flow::shared());
    let topics = |flow: &Flow| {
        let stems = ["team0.service-0.events", "team49_service-99999-events", "team1.service-0.events"];
        let topics = stems.map(|stem| flow.topic(stem, 1, &[]));
        topics.iter().for_each(|topic| flow.source.produce(topic, numbered(0..10, 1)));
        topics
    };
    let expected = [(&in_file, topics(&in_file)), (&over_rest, topics(&over_rest))];
    let patient = in_file.settings().with(in_file.target_key("session.timeout.ms"), 60_000);
    let _mirror = Tain.mirror(&patient.with("topics", names(&in_file.prefix)));
    let settings = steady_worker_settings(over_rest.target).with("exactly.once.source.support", "enabled");
    let worker = Tain.worker(&settings);

    let config = over_rest.source_connector(json!({"topics": names(&over_rest.prefix)}));
    worker.http().put("/connectors/long/config", &config).expect(201);

    for (flow, [first, last, unlisted]) in expected {
        flow.assert_mirrored(&first);
        flow.assert_mirrored(&last);
        assert!(!flow.target.has_topic(&flow.remote(&unlisted)));
    }
    let stored = over_rest.target.read(settings.get("config.storage.topic").unwrap());
    let stored = stored.iter().find(|record| record.key_text() == "connector-long").unwrap().value_text();
    assert!(serde_json::from_str::<Value>(&stored).unwrap()["properties"]["topics"] == config["topics"]);
}
