//! What a release has stored opens whole in every later one. `docs/internals/tests.md` says what the snapshots hold.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::*;

fn stored(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/upgrade/2faf2e6").join(file)).unwrap()
}

fn shape() -> ClusterBuilder {
    Cluster::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
}

fn flow<'a>(a: &'a Cluster, b: &'a Cluster) -> Flow<'a> {
    Flow { source: a, target: b, source_alias: "A".into(), target_alias: "B".into(), prefix: String::new() }
}

/// A node's id depends on the address that it advertises. A lone worker never calls it.
fn mirror_settings(flow: &Flow) -> Properties {
    let jobs = ["refresh.topics", "refresh.groups", "emit.checkpoints", "sync.group.offsets", "sync.topic.acls"];
    (flow.settings())
        .with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy")
        .with("A->B.topics", "orders,prices,parked,returned,sought,ordered")
        .with("B->A.enabled", true)
        .with("B->A.topics", "orders")
        .with("A.exactly.once.source.support", "enabled")
        .with("sync.group.offsets.enabled", true)
        .with_all(jobs.map(|job| (format!("{job}.interval.seconds"), 1)))
        .with("rest.advertised.port", 9)
}

fn connect_settings(b: &Cluster) -> Properties {
    let stores =
        ["config", "offset", "status"].map(|store| (format!("{store}.storage.topic"), format!("connect-{store}")));
    worker_settings(b).with("group.id", "connect").with_all(stores).with("rest.advertised.port", 13)
}

fn command(settings: &Properties, arguments: &str) -> Output {
    let mut command = tain(&Vec::from_iter(arguments.split(' ')));
    run(command.arg(scratch_file("mm2.properties", settings.to_string())).args(["--flow", "A->B", "--json"]))
}

fn write(cluster: &Cluster, topic: &str, words: &str) {
    cluster.produce(topic, words.split(' ').map(|word| Record::new(word).with_key(word)));
}

/// The values of a topic, once it has `last`.
#[track_caller]
fn words(cluster: &Cluster, topic: &str, last: &str) -> String {
    let records = cluster.read_until(topic, last, |records| records.last().is_some_and(|it| it.value_text() == last));
    Vec::from_iter(records.iter().map(Record::value_text)).join(" ")
}

/// The value of the first record that a group at `offset` reads.
fn next_at(cluster: &Cluster, topic: &str, offset: Option<i64>) -> Option<String> {
    Some(cluster.read(topic).iter().find(|record| offset.is_some_and(|offset| record.offset >= offset))?.value_text())
}

fn next_of(cluster: &Cluster, group: &str, topic: &str) -> Option<String> {
    next_at(cluster, topic, cluster.committed(group, topic)[0])
}

#[test]
fn all_that_2faf2e6_stored_opens_whole() {
    let [old_a, old_b] = Snapshot::restore(["A.txt", "B.txt"].map(stored), shape);
    let (a, b) = (&old_a.cluster, &old_b.cluster);
    let settings = mirror_settings(&flow(a, b));

    // With the source dead, the stored commits and ACLs are all that a failover has.
    old_b.start();
    let plan = command(&settings, "failover --dry-run --acls --groups billing");
    let plan: Value = serde_json::from_str(&plan.stdout).unwrap_or_else(|_| panic!("{}", plan.stderr));
    let planned = |topic: &str| {
        let partitions = plan["groups"][0]["partitions"].as_array().unwrap();
        let partition = partitions.iter().find(|it| it["from"]["topic"] == topic).unwrap();
        next_at(b, topic, partition["new_offset"].as_i64())
    };
    assert_eq!([planned("orders").unwrap(), planned("prices").unwrap()], ["a3", "v100"]);
    assert_eq!(plan["acls"]["missing"][0]["resource_name"], "billing");

    old_a.start();
    let data = scratch_dir("data");
    Snapshot::restore_files(&stored("data-dir.txt"), &data);
    let identity = fs::read(data.join("node.json")).unwrap();
    let mirror = Tain.mirror(&settings.clone().with("tain.data.dir", data.display()));
    let worker = Tain.worker(&connect_settings(b));

    // Uncommitted copies are passed over, and neither flow takes the other's old copies for records of its source.
    write(a, "orders", "a8");
    assert_eq!(words(b, "orders", "a8"), "a0 a1 a2 a3 a4 b0 b1 b2 a5 a6 a7 a8");
    write(b, "orders", "b3");
    assert_eq!(words(a, "orders", "b3"), "a0 a1 a2 a3 a4 b0 b1 b2 a5 a6 a7 a8 b3");
    // One seek was obeyed and one was not; what a restore brought home does not come back.
    for (topic, word, copy) in [
        ("sought", "s7", "s0 s1 s2 s5 s6 s7"),
        ("ordered", "o5", "o0 o1 o2 o5"),
        ("returned", "r5", "r0 r1 r2 r3 r4 r5"),
    ] {
        write(a, topic, word);
        assert_eq!(words(b, topic, word), copy);
    }
    write(a, "prices", "closing");
    assert_eq!(words(b, "prices", "closing"), words(a, "prices", "closing"));

    // The first of these commits lies in a chunk, and the second in the head.
    for value in ["v120", "v530"] {
        let original = a.read("prices").into_iter().find(|record| record.value_text() == value).unwrap();
        a.commit("billing", "prices", &[(0, original.offset)]);
        wait_for_eq("the group to be synced", Some(value.to_owned()), || next_of(b, "billing", "prices"));
    }
    // Only its notes tell Tain that the commit on the target is its own, and may be lowered.
    a.commit("billing", "orders", &[(0, a.read("orders")[1].offset)]);
    assert_eq!(next_of(b, "billing", "orders").unwrap(), "a3");
    command(&settings, "failover --groups billing").success();
    assert_eq!(next_of(b, "billing", "orders").unwrap(), "a1");

    // The connectors that were made over REST go on as they were.
    wait_for_states(&worker.http(), "invoices", &["RUNNING", "RUNNING"]);
    wait_for_states(&worker.http(), "archive", &["PAUSED", "PAUSED"]);
    write(a, "invoices", "i3");
    assert_eq!(words(b, "hq.invoices", "i3"), "i0 i1 i2 i3");

    // The mark has stood all along, and its failback finds the group that was moved.
    eventually("the mark to be reported", || {
        let report = mirror.http().poll("/tain/v1/connectors/MirrorSourceConnector").unwrap_or_default().to_string();
        if report.contains("failed_over") { Ok(()) } else { Err(report) }
    });
    assert_eq!(words(b, "parked", "p4"), "p0 p1 p2 p3 p4");
    assert_eq!(b.read_as("shipping", "parked", 2)[0].value_text(), "p2");
    command(&settings, "failback --topics parked --stranded copy").success();
    assert_eq!(next_of(a, "shipping", "parked").unwrap(), "p4");
    assert_eq!(words(b, "parked", "p5"), "p0 p1 p2 p3 p4 p5");

    for process in [&mirror, &worker] {
        assert_eq!(process.terminate(), 0);
        for complaint in ["passed over", "malformed", "corrupt", "truncated", "may be repeated", "made again"] {
            assert_eq!(process.log_lines(&[complaint]), [""; 0]);
        }
    }
    assert_eq!(fs::read(data.join("node.json")).unwrap(), identity);
    assert_eq!(words(a, "orders", "b3"), words(b, "orders", "b3"));
}
