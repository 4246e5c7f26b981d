//! Lag, metrics, and the lag exporter.

mod dedicated;
mod exporter;
mod lag;
mod prometheus;
mod two_way;

use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::support::*;

const HOUR_MS: i64 = 3_600_000;

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

fn an_hour_old(records: Vec<Record>) -> Vec<Record> {
    records.into_iter().map(|record| record.with_timestamp(now() - HOUR_MS)).collect()
}

/// Each partition's `[mmOffset, logEndOffset, lag]` from `/lag`.
fn exported(http: &Http, connector: &str, topic: &str) -> Vec<[i64; 3]> {
    let reply = http.poll(&format!("/lag?topic={topic}")).unwrap_or_default();
    let partitions = reply["connector"][connector]["topics"][topic]["partitions"].as_object().into_iter().flatten();
    let figures =
        |partition: &Value| ["mmOffset", "logEndOffset", "lag"].map(|key| partition[key].as_i64().unwrap_or(-1));
    partitions.map(|(_, partition)| figures(partition)).collect()
}

#[track_caller]
fn wait_for_lag(http: &Http, connector: &str, topic: &str, expected: &[[i64; 3]]) {
    wait_for_eq(&format!("the lag of {topic} at {}", http.url()), expected, || exported(http, connector, topic));
}

/// One field of each of the topic's partitions, from `/tain/v1/lag`.
fn reported(http: &Http, topic: &str, field: &str) -> Vec<Value> {
    let report = http.poll("/tain/v1/lag").unwrap_or_default();
    let partitions = report["connectors"][0]["partitions"].as_array().into_iter().flatten();
    partitions.filter(|partition| partition["topic"] == topic).map(|partition| partition[field].clone()).collect()
}

#[track_caller]
fn wait_for_reader(http: &Http, side: &str, status: &str) -> Value {
    wait_for(&format!("the {side}'s reader to be {status}"), || {
        http.poll(&format!("/{side}-consumer/status")).filter(|reply| reply["STATUS"] == status)
    })
}

/// The values of the samples of `name` whose line holds all of `labels`.
fn samples(page: &str, name: &str, labels: &[&str]) -> Vec<f64> {
    let lines = page.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' '])));
    let lines = lines.filter(|line| labels.iter().all(|label| line.contains(label)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

/// Prometheus's own parser takes the page, and no series stands twice.
#[track_caller]
fn assert_well_formed(page: &str) {
    let mut command = Command::new("sh");
    let checked = run(command.args(["-c", "promtool check metrics <\"$0\""]).arg(scratch_file("page", page)));
    // The names that Java's dashboards expect break two of its conventions.
    let is_javas =
        |line: &&str| line.starts_with("kafka_connect_") && (line.contains("_count") || line.contains("abbreviated"));
    let remarks: Vec<_> = checked.stderr.lines().filter(|line| !line.is_empty() && !is_javas(line)).collect();
    assert!(remarks.is_empty() && [0, 3].contains(&checked.code), "{}: {remarks:?}", checked.code);
    let mut series: Vec<_> =
        page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' ')).collect();
    series.sort();
    assert_eq!(series.windows(2).find(|pair| pair[0].0 == pair[1].0), None);
}

/// Writes 3 records and commits them, then 2 and aborts them. With the markers that takes 7 offsets.
fn commit_then_abort(cluster: &Cluster, topic: &str) -> Producer {
    let before = cluster.end_offsets(topic)[0];
    let producer = cluster.producer(&[("transactional.id", &unique("lag"))]);
    producer.begin();
    producer.send(topic, numbered(0..3, 1));
    producer.commit();
    producer.begin();
    producer.send(topic, numbered(3..5, 1));
    producer.abort();
    wait_for_eq("the markers", before + 7, || cluster.end_offsets(topic)[0]);
    producer
}
