//! Consumer groups follow their topics to the target, and resume there at the very record.

mod exact;
mod java;
pub mod members;
mod read_only;
mod running;
mod switches;
mod sync;

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::support::*;

/// Where the target topics of these tests start, so that an offset that was not translated is wrong.
const SHIFT: i64 = 7;

/// The flow's settings, with group sync on and every job due each second.
fn syncing(flow: &Flow) -> Properties {
    let jobs = ["refresh.topics", "refresh.groups", "emit.checkpoints", "sync.group.offsets"];
    flow.settings()
        .with("sync.group.offsets.enabled", true)
        .with("sync.topic.configs.enabled", false)
        .with_all(jobs.map(|job| (format!("{job}.interval.seconds"), 1)))
        .with(flow.target_key("offset.flush.interval.ms"), 500)
}

/// A source topic of one partition, whose copy is empty and starts at [`SHIFT`].
fn shifted_topic(flow: &Flow, stem: &str, configs: &[(&str, &str)]) -> String {
    let topic = flow.topic(stem, 1, configs);
    let copy = flow.remote(&topic);
    flow.target.create_topic(&copy, 1, &[]);
    flow.target.produce(&copy, numbered(0..SHIFT as usize, 1));
    flow.target.delete_records(&copy, 0, SHIFT);
    topic
}

/// Commits `offset` in partition 0 for a new group, and returns the group.
fn group_at(flow: &Flow, topic: &str, offset: i64) -> String {
    let group = format!("{topic}-at-{offset}");
    flow.source.commit(&group, topic, &[(0, offset)]);
    group
}

#[track_caller]
fn wait_for_sync(flow: &Flow, group: &str, topic: &str, offset: i64) {
    wait_for_eq(&format!("{group} on the target"), [Some(offset)], || {
        flow.target.committed(group, &flow.remote(topic))
    });
}

/// What the API says of a group, once that satisfies `wanted`.
#[track_caller]
fn report_when(tain: &Worker, group: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("the report on {group}"), || {
        match tain.http().poll(&format!("/tain/v1/connectors/MirrorCheckpointConnector/groups/{group}")) {
            Some(report) if wanted(&report) => Ok(report),
            other => Err(format!("it is {}", other.unwrap_or_default())),
        }
    })
}

/// A member of `group` on the target. Without a usable commit it would start at the end, and miss records.
fn join_on_target(flow: &Flow, group: &str, topic: &str, protocol: &str) -> BaseConsumer {
    let consumer = flow.target.consumer(group, &[("auto.offset.reset", "latest"), ("group.protocol", protocol)]);
    consumer.subscribe(&[&flow.remote(topic)]).unwrap();
    consumer
}

#[track_caller]
fn next_record(consumer: &BaseConsumer) -> Record {
    wait_for("a record", || Some(Record::from(&consumer.poll(Duration::from_millis(200))?.ok()?)))
}

/// Each group, made by [`group_at`], must read on the target the record that it would have read next on the source.
#[track_caller]
fn assert_resume_exactly(flow: &Flow, tain: &Worker, topic: &str, commits: &[i64]) {
    let group = |commit| format!("{topic}-at-{commit}");
    let read_before = |records: &[Record], commit| records.iter().take_while(|record| record.offset < commit).count();
    let originals = flow.source.read(topic);
    for &commit in commits {
        wait_for_sync(flow, &group(commit), topic, SHIFT + read_before(&originals, commit) as i64);
        report_when(tain, &group(commit), |report| report["exact"] == true);
    }
    flow.source.produce(topic, [Record::new("one more").with_key(unique("key"))]);
    let originals = flow.source.wait_for_records(topic, originals.len() + 1);
    flow.assert_mirrored(topic);
    let members: Vec<_> =
        commits.iter().map(|&commit| join_on_target(flow, &group(commit), topic, "classic")).collect();
    for (&commit, member) in commits.iter().zip(&members) {
        let (read, unread) = (next_record(member), &originals[read_before(&originals, commit)]);
        assert!(read.is_copy_of(unread), "from {commit} the group read {read:?}, not {unread:?}");
    }
}

/// The (upstream, downstream) offsets of the group's checkpoints, oldest first.
pub fn checkpoints(flow: &Flow, group: &str) -> Vec<(i64, i64)> {
    let records = flow.target.read(&flow.remote("checkpoints.internal"));
    let key_start = [&(group.len() as u16).to_be_bytes(), group.as_bytes()].concat();
    let values =
        records.into_iter().filter(|it| it.key.as_ref().unwrap().starts_with(&key_start)).flat_map(|it| it.value);
    let number = |bytes: &[u8]| i64::from_be_bytes(bytes.try_into().unwrap());
    values.map(|value| (number(&value[2..10]), number(&value[10..18]))).collect()
}

/// Where `tain translate` puts the group in its one partition, counted from [`SHIFT`], and why not exactly.
fn translated(flow: &Flow, mirror: &Worker, group: &str) -> (i64, String) {
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    let mut command = tain(&["translate", "--json", "--flow", &name, "--group", group]);
    let report: Value = serde_json::from_str(&run(command.arg(mirror.settings_file())).success()).unwrap();
    let row = &report["partitions"][0];
    (row["new_offset"].as_i64().unwrap() - SHIFT, row["note"].to_string())
}

/// The lines that `AskMirrorClient.java` prints.
pub fn ask_mirror_client(cluster: &Cluster, upstream: &str, group: &str) -> Vec<String> {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/AskMirrorClient.java");
    let printed = Jars::Kafka(Version::V4_3).run(program, &[&cluster.bootstrap(), upstream, group]).success();
    printed.lines().map(str::to_owned).collect()
}
