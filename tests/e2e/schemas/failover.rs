//! What producers find in the target's registry after a failover that follows trouble.

use serde_json::json;

use super::*;
use crate::operator::Operator;
use crate::support::registry::{Mischief, segment};

#[test]
fn a_schema_that_the_target_knows_does_not_take_over_a_mirrored_id() {
    let sites = Sites::new();
    let (topic, id) = sites.topic("orders", 1);
    assert_eq!(sites.target.register("own-value", "Known"), id);
    let _tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);

    let operator = Operator::new(&sites.flow, &sites.settings());
    operator.json("failover", &[], 0);
    sites.target.take_calls();
    operator.json("failover", &[], 0);
    assert!(!sites.target.take_calls().iter().any(|call| is_write(call)), "a rerun has nothing left to do");
    assert!(sites.target.register(&sites.copy(&topic), "Known") > 100_000);
    assert_eq!(sites.target.resolve(id, &sites.copy(&topic)), sites.source.resolve(id, ""));
    assert_eq!((sites.target.register("own-value", "Known"), sites.target.harm()), (id, vec![]));
}

#[test]
fn no_id_is_reused_of_a_source_registry_that_was_never_read() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let (topic, id) = sites.topic("orders", 1);
    source.spoil("", Mischief::Status(401));
    let _tain = Tain.mirror(&sites.settings().with("tain.schemas.timeout.ms", 0));
    flow.source.produce(&topic, [framed(id)]);
    flow.assert_mirrored(&topic);

    let operator = Operator::new(flow, &sites.settings());
    operator.says("failover", &[], 0, &["may not have arrived"]);
    let new = target.register(&sites.copy(&topic), "New");
    assert!(new > 10_000_000);
    assert_eq!(target.resolve(id, &sites.copy(&topic)), None);

    source.mend();
    flow.target.produce(&flow.remote(&topic), [framed(new)]);
    operator.json("failback", &["--restore"], 0);
    assert_eq!(source.resolve(new, ""), Some(target.resolve(new, "").unwrap()));
    wait_for_eq("the lost schema", source.resolve(id, ""), || target.resolve(id, ""));
}

#[test]
fn a_subject_that_never_got_a_version_is_reported_and_writable() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let ((topic, id), cut_off) = (sites.topic("orders", 1), flow.topic("cut", 1, &[]));
    let tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);
    flow.source.produce(&cut_off, numbered(0..1, 1));
    flow.assert_mirrored(&cut_off);
    target.spoil("POST", Mischief::Status(403));
    source.register("shop.Refused", "Refused");
    wait_for_problem(&tain, &["not_authorized", "subject shop.Refused"]);
    assert_eq!(tain.terminate(), 0);

    let operator = Operator::new(flow, &sites.settings());
    operator.says("failover", &[], 1, &["SCHEMAS MISSING", "Subject shop.Refused"]);
    assert!(target.register("shop.Refused", "New") > 100_000);

    // As a worker leaves it that dies between the mode and the first version.
    target.http().put(&format!("/mode/{}", segment(&sites.copy(&cut_off))), &json!({"mode": "IMPORT"})).expect(200);
    source.spoil("", Mischief::Status(401));
    operator.json("failover", &[], 0);
    assert!(target.register(&sites.copy(&cut_off), "Newer") > 100_000);
}

#[test]
fn contexts_of_either_side_keep_their_ids_through_a_failover_and_a_restore() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let [old, new] = ["old", "new"].map(|stem| flow.topic(stem, 1, &[]));
    let id = source.register(&format!(":.team:{old}-value"), "Old");
    let _tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&old, id);
    flow.target.wait_for_topic(&flow.remote(&new));

    let operator = Operator::new(flow, &sites.settings());
    operator.json("failover", &[], 0);
    assert!(target.register(&sites.copy(&old), "Plain") > 100_000, "the default context has issued a mirrored id");
    let opened = target.register(&format!(":.opened:{}", sites.copy(&new)), "Opened");
    flow.target.produce(&flow.remote(&new), [framed(opened)]);

    operator.json("failback", &["--restore"], 0);
    for (topic, id) in [(&old, id), (&new, opened)] {
        assert_eq!(
            source.resolve(id, &format!("{topic}-value")),
            Some(target.resolve(id, &sites.copy(topic)).unwrap())
        );
    }
}

#[test]
fn a_restore_beside_running_producers_brings_each_schema_before_its_record() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let (topic, id) = sites.topic("orders", 1);
    let _tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);
    let (operator, producer) = (Operator::new(flow, &sites.settings()), flow.target.producer(&[]));
    operator.json("failover", &[], 0);
    let write = |record| producer.send(&flow.remote(&topic), [framed(target.register(&sites.copy(&topic), record))]);
    write("Early");

    // The records have to wait for the source, and one more comes meanwhile.
    let link = Proxy::to_cluster(flow.source);
    link.intercept(|exchange| if exchange.api_key == PRODUCE { Verdict::Swallow } else { Verdict::Deliver });
    let slowed = Operator::new(flow, &sites.settings().with(flow.source_key("bootstrap.servers"), link.bootstrap()));
    let restore = Process::start("restore", slowed.command("failback", &["--restore", "--copy-only"]));
    restore.wait_for_log(&["Copying records back"]);
    source.spoil("POST", Mischief::Status(503));
    write("Late");
    source.take_calls();
    link.cut();
    link.heal();

    wait_until("the late schema to be tried", || source.take_calls().iter().any(|call| is_write(call)));
    assert!(flow.source.end_offsets(&topic)[0] <= 2, "a record has come before its schema");
}
