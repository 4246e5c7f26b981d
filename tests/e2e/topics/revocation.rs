//! ACLs that Tain made go when their originals do.

use tain_kafka::admin::Operation::{self, Describe, Read, Write};
use tain_kafka::admin::Permission::{self, Allow, Deny};
use tain_kafka::admin::{Acl, PatternType, ResourceType};

use super::*;
use crate::admin::{client, wait};
use crate::security::broker::broker;
use crate::two_way::{reversed, same_name};

fn acl(topic: &str, user: &str, permission: Permission, operation: Operation) -> Acl {
    let (resource_name, principal, host) = (topic.into(), format!("User:{user}"), "*".into());
    let (resource_type, pattern_type) = (ResourceType::Topic, PatternType::Literal);
    Acl { resource_type, resource_name, pattern_type, principal, host, operation, permission }
}

fn grant(cluster: &Cluster, acls: &[Acl]) {
    assert!(wait(client(cluster).create_acls(acls)).values().all(Result::is_ok));
    wait_until("the ACLs to be in force", || acls.iter().all(|acl| has(cluster, acl)));
}

fn revoke(cluster: &Cluster, acls: &[Acl]) {
    assert!(wait(client(cluster).delete_acls(acls)).values().all(Result::is_ok));
    wait_until("the ACLs to be gone", || !acls.iter().any(|acl| has(cluster, acl)));
}

fn has(cluster: &Cluster, acl: &Acl) -> bool {
    wait(client(cluster).describe_acls()).unwrap().contains(acl)
}

/// Waits until the ACLs on `topic` are these, each as `user Permission Operation`, in order.
#[track_caller]
fn wait_for_rights(cluster: &Cluster, topic: &str, expected: &[&str]) {
    wait_for_eq(&format!("the ACLs of {topic}"), expected, || {
        let acls = wait(client(cluster).describe_acls()).unwrap().into_iter().filter(|acl| acl.resource_name == topic);
        let entry = |acl: Acl| format!("{} {:?} {:?}", &acl.principal["User:".len()..], acl.permission, acl.operation);
        let mut entries = Vec::from_iter(acls.map(entry));
        entries.sort();
        entries
    });
}

#[test]
fn a_right_ends_on_the_copy_when_it_ends_on_the_source_and_the_targets_own_stay() {
    let source = Cluster::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let (flow, target) = (Flow::between(&source, broker()), broker());
    let topic = filled(&flow, "orders", 1);
    let (copy, read) = (flow.remote(&topic), |user| acl(&topic, user, Allow, Read));
    let denial = Acl { pattern_type: PatternType::Prefixed, ..acl(&flow.prefix, "eve", Deny, Read) };
    let [writing, late_writing] = ["app", "late"].map(|user| acl(&topic, user, Allow, Write));
    let originals = ["eve", "late", "own", "running", "stopped"].map(read);
    grant(&source, &[&originals[..], &[denial.clone(), writing.clone(), late_writing.clone()]].concat());
    grant(target, &[acl(&copy, "own", Allow, Read), acl(&copy, "running", Allow, Describe)]);
    let settings = eager(&flow).with("sync.topic.acls.interval.seconds", 1);
    let tain = Tain.mirror(&settings);
    let mut rights = vec![
        "eve Allow Read",
        "eve Deny Read",
        "late Allow Read",
        "own Allow Read",
        "running Allow Describe",
        "running Allow Read",
        "stopped Allow Read",
    ];
    let mut wait_for_change = |gone: &[&str], new: &[&'static str]| {
        rights.retain(|right| !gone.contains(right));
        rights.extend(new);
        rights.sort_unstable();
        wait_for_rights(target, &copy, &rights);
    };
    flow.assert_mirrored(&topic);
    wait_for_change(&[], &[]);

    revoke(&source, &[read("own"), read("running"), denial]);
    wait_for_change(&["running Allow Read", "eve Deny Read"], &[]);

    assert_eq!(tain.terminate(), 0);
    revoke(&source, &[read("stopped")]);
    tain.start_again();
    wait_for_change(&["stopped Allow Read"], &[]);

    // The mirror never hears of these two.
    assert_eq!(tain.terminate(), 0);
    revoke(&source, &[read("late"), late_writing]);
    let command = |arguments: &[&str]| {
        let name = format!("{}->{}", flow.source_alias, flow.target_alias);
        run(tain_rig::tain(arguments).arg(tain.settings_file()).args(["--flow", &name])).success()
    };
    command(&["failover", "--acls"]);
    wait_for_change(&["late Allow Read"], &["app Allow Write"]);

    command(&["failback"]);
    revoke(&source, &[writing]);
    tain.start_again();
    wait_for_change(&["app Allow Write"], &[]);

    // Each new right shows that a round has seen the rebuilt source.
    source.recreate();
    filled(&flow, "orders", 1);
    for (user, right) in [("first", "first Allow Read"), ("second", "second Allow Read")] {
        grant(&source, &[read(user)]);
        wait_for_change(&[], &[right]);
    }
    revoke(&source, &[read("first")]);
    wait_for_change(&["first Allow Read"], &[]);

    // The opposite flow must not bring a revoked right home.
    assert_eq!(tain.terminate(), 0);
    let both_ways = Flow::between(&source, target);
    let shared = filled(&both_ways, "shared", 1);
    let mirror = |flow| Tain.mirror(&same_name(flow).with("sync.topic.acls.interval.seconds", 1));
    let (app, back) = (acl(&shared, "app", Allow, Read), reversed(&both_ways));
    grant(&source, std::slice::from_ref(&app));
    let there = mirror(&both_ways);
    wait_for_rights(target, &shared, &["app Allow Read"]);
    assert_eq!(there.terminate(), 0);
    revoke(&source, &[app]);
    grant(target, &[acl(&shared, "local", Allow, Read)]);
    let _back = mirror(&back);
    wait_for_rights(&source, &shared, &["local Allow Read"]);
    there.start_again();
    wait_for_rights(target, &shared, &["local Allow Read"]);
}

#[test]
#[ignore = "--compat"]
fn rights_follow_a_renamed_copy_even_on_kafka_1_0() {
    let cluster = Cluster::builder()
        .version(Version::V1_0)
        .set("authorizer.class.name", "kafka.security.auth.SimpleAclAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let flow = Flow::between(&cluster, &cluster);
    let topic = filled(&flow, "orders", 1);
    let (copy, [ann, bob]) = (format!("dr.{topic}"), ["ann", "bob"].map(|user| acl(&topic, user, Allow, Read)));
    grant(&cluster, &[ann, bob.clone()]);

    let settings = eager(&flow).with("sync.topic.acls.interval.seconds", 1);
    let _tain = Tain.mirror(&settings.with(flow.key("tain.topic.names"), ".* -> dr.$0"));

    wait_for_rights(&cluster, &copy, &["ann Allow Read", "bob Allow Read"]);
    revoke(&cluster, &[bob]);
    wait_for_rights(&cluster, &copy, &["ann Allow Read"]);
}
