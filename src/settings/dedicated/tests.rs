//! Layering, on small files. The end-to-end tests compare it with Java's.

use std::path::Path;

use tain_connector::config::Setting;

use super::*;

const BASE: &str = "clusters=A, B\nA.bootstrap.servers=a:1\nB.bootstrap.servers=b:1\n";

fn layer(text: &str, targets: &[&str]) -> MirrorFile {
    let keys = ["topics", "enabled", "tain.rate.limit.bytes"];
    let definitions = keys.map(|key| Setting::<String>::optional(key, "").definition);
    let targets: Vec<String> = targets.iter().map(|&target| target.to_owned()).collect();
    MirrorFile::layer(PropertiesFile::parse(Path::new("f"), text).unwrap(), &targets, &definitions)
}

fn flows(extra: &str, targets: &[&str]) -> Vec<String> {
    let mirror = layer(&format!("{BASE}{extra}"), targets);
    assert_eq!(mirror.faults, []);
    mirror.flows.iter().map(|flow| format!("{flow} {}", flow.enabled)).collect()
}

#[test]
fn a_direction_runs_when_it_is_enabled_or_has_heartbeats() {
    assert_eq!(flows("A->B.enabled=TRUE ", &[]), ["A->B true", "B->A false"]);
    assert_eq!(flows("A->B.enabled=true\nemit.heartbeats.enabled=false", &[]), ["A->B true"]);
    assert_eq!(flows("enabled=true", &["A"]), ["B->A true"]);
    assert_eq!(flows("A->B.enabled=true\nA.tain.read.only=true", &[]), ["A->B true"]);
}

#[test]
fn a_fault_names_its_line_and_key() {
    let cases: [(&str, &[&str], &str); 6] = [
        ("clusters=A", &[], "f:4: clusters: must name at least two"),
        ("clusters=A,B,C", &[], "f:4: C.bootstrap.servers: must be set"),
        ("", &["C"], "f:1: clusters: --clusters names C"),
        ("A->B.enabled=true # on", &[], "f:4: A->B.enabled: invalid value"),
        ("B.tain.read.only=true\nA->B.enabled=true", &[], "f:5: A->B.enabled: this flow would write to B"),
        ("emit.heartbeats.enabled=false", &["A"], "f:1: clusters: no flow is left to run; enable one, such as B->A"),
    ];
    for (extra, targets, expected) in cases {
        let fault = layer(&format!("{BASE}{extra}"), targets).faults[0].to_string();
        assert!(fault.starts_with(expected), "{fault}");
    }
}

#[test]
fn tain_passes_on_what_java_drops() {
    let mirror = layer(&format!("{BASE}topics.blacklist=x\ntain.rate.limit.bytes=9\ntain.data.dir=d"), &[]);
    let connector = mirror.flows[0].connector("x.Source");
    assert_eq!([&connector["topics.blacklist"], &connector["tain.rate.limit.bytes"]], ["x", "9"]);
    assert_eq!(mirror.flows[0].worker["tain.data.dir"], "d");
}

#[test]
fn a_flow_learns_of_an_enabled_opposite_that_runs_elsewhere() {
    let opposite_topics = |extra: &str| {
        let mirror = layer(&format!("{BASE}A->B.enabled=true\nB->A.topics=back\n{extra}"), &["B"]);
        mirror.flows[0].connector("x.Source").remove("tain.opposite.topics")
    };
    assert_eq!(opposite_topics("B->A.enabled=true").as_deref(), Some("back"));
    assert_eq!(opposite_topics(""), None);
}

#[test]
fn a_layered_key_is_traced_to_the_line_that_won() {
    let mirror = layer(&format!("{BASE}topics=(\nB->A.topics=[\nsasl.jaas.config=hunter2"), &[]);
    let locate = |flow, key, value| {
        mirror.locate_in_connector(&mirror.flows[flow], ConfigError::invalid(key, Some(value), "bad")).to_string()
    };
    assert_eq!(locate(0, "topics", "("), "f:4: topics: invalid value \"(\": bad");
    assert_eq!(locate(1, "topics", "["), "f:5: B->A.topics: invalid value \"[\": bad");
    assert_eq!(locate(0, "source.consumer.sasl.jaas.config", "hunter2"), "f:6: sasl.jaas.config: bad");
    let in_worker = mirror.locate_in_worker(&mirror.flows[0], ConfigError::missing("producer.bootstrap.servers"));
    assert_eq!(in_worker.line, Some(3));
}
