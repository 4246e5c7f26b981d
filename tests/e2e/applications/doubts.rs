//! Where Tain cannot vouch for the state, it says so before and during the failover, and calls nothing exact.

use super::*;

#[track_caller]
fn assert_in_doubt(estate: &Estate, cause: &str) {
    let Estate { operator, .. } = estate;
    estate.await_finding(cause);
    let report = operator.json("failover", &[], 1);
    assert!(report["applications"][0]["doubt"]["cause"].as_str().unwrap().contains(cause), "{report}");
    assert!(report["groups"][0]["partitions"].as_array().unwrap().iter().all(|row| row["exact"] == false), "{report}");
    assert_eq!(report["groups"][0]["state"], "moved");
    operator.says("failover", &[], 1, &["STATE IN DOUBT", cause]);
}

#[test]
fn renamed_internal_topics_stop_the_sync_and_the_failover_says_why() {
    let flow = Flow::shared();
    let (app, target) = (Played::new(&flow, &[]), flow.target);
    let copy = flow.remote(&app.input);
    app.begin(flow.source);
    let estate = Estate::start(flow, |settings| {
        let renaming = "org.apache.kafka.connect.mirror.DefaultReplicationPolicy";
        settings.with("replication.policy.class", renaming).with("sync.group.offsets.enabled", true)
    });
    estate.operator.verify_clean();
    wait_for_status(&estate.worker, "where it does not look");
    assert_eq!(target.committed(&app.group, &copy), [None]);
    estate.operator.says("translate", &["--group", &app.group], 1, &["STATE IN DOUBT", "IdentityReplicationPolicy"]);
    assert_in_doubt(&estate, "where it does not look");
    assert_eq!(target.committed(&app.group, &copy), [Some(4)]);
    estate.operator.says("failback", &[], 1, &["its state was not brought back"]);
}

#[test]
fn a_changelog_that_is_left_out_is_named_with_the_source_dead() {
    let flow = Flow::shared();
    let app = Played::new(&flow, &[]);
    app.begin(flow.source);
    let estate = Estate::start(flow, |settings| settings.with("topics.exclude", ".*-changelog"));
    estate.operator.verify_clean();
    wait_for_status(&estate.worker, "is not mirrored");
    estate.link.cut();
    assert_in_doubt(&estate, &format!("{} is not mirrored", app.changelog));
}

#[test]
fn a_changelog_that_was_written_on_the_target_is_no_copy() {
    let flow = Flow::shared();
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    app.begin(source);
    let estate = Estate::start(flow, |settings| settings);
    estate.await_point();
    target.produce(&app.changelog, [Record::new("9").with_key("b")]);
    app.store(source, &["a=2"]);
    assert_in_doubt(&estate, "is no copy of today's changelog");
}

#[test]
fn a_store_that_keeps_history_is_a_risk_beforehand_and_right_after_a_planned_move() {
    let flow = Flow::shared();
    let app = Played::new(&flow, &[("min.compaction.lag.ms", "90000000")]);
    app.begin(flow.source);
    let estate = Estate::start(flow, |settings| settings);
    estate.await_finding("versioned store");
    estate.operator.says("failover", &["--drain"], 0, &["counts each input once"]);
}

#[test]
fn an_application_that_reads_its_own_output_is_found_by_its_producer() {
    let flow = Flow::shared();
    let (app, between, source) = (Played::new(&flow, &[]), flow.topic("between", 1, &[]), flow.source);
    app.begin(source);
    let producer = source.producer(&[("transactional.id", &app.group)]);
    producer.begin();
    producer.send(&between, numbered(0..3, 1));
    producer.commit();
    source.commit(&app.group, &between, &[(0, 1)]);
    let estate = Estate::start(flow, |settings| settings);
    let cause = format!("it reads {between}, which it also writes");
    estate.await_finding(&cause);
    estate.link.cut();
    assert_in_doubt(&estate, &cause);
}
