//! `check`, `ready`, `verify`, `failover` and `failback --restore`.

use serde_json::json;

use super::*;
use crate::operator::{Operator, column};
use crate::support::registry::{Mischief, avro, segment};

pub(super) fn check(settings: &Properties, arguments: &[&str]) -> Output {
    run(tain(&["check"]).arg(scratch_file("mm2.properties", settings.to_string())).args(arguments))
}

#[test]
fn check_says_what_would_be_copied_and_writes_nothing() {
    let sites = Sites::new();
    let (topic, _) = sites.topic("orders", 1);
    let printed = check(&sites.settings(), &[]).success();
    let parts = ["has IMPORT mode, so ids are kept", &format!("{topic}-value -> {}", sites.copy(&topic))];
    assert!(parts.iter().all(|part| printed.contains(part)) && !printed.contains("is ignored"), "{printed}");

    sites.target.adjust(|it| it.has_no_contexts = true);
    sites.target.register("own-value", "Own");
    let output = check(&sites.settings(), &[]);
    assert!(
        output.code == 1 && output.stdout.contains("its id 1 stands for another schema there"),
        "{}",
        output.stdout
    );
    assert!(!sites.target.take_calls().iter().any(|call| is_write(call)));

    sites.source.spoil("", Mischief::Status(503));
    let output = check(&sites.settings(), &[]);
    assert!(output.code == 1 && output.stdout.contains("schema registry does not answer"), "{}", output.stdout);
    let halved = sites.flow.settings().with(sites.flow.source_key("schema.registry.url"), &sites.source.url);
    assert!(check(&halved, &["--offline"]).success().contains("copies no schemas, because the target has no"));
}

#[test]
fn ready_and_verify_cover_schemas() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let (topic, id) = sites.topic("orders", 1);
    let (subject, operator) = (format!("{topic}-value"), Operator::new(flow, &sites.settings()));
    let tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);
    assert_eq!(operator.verify_clean()["schemas"]["subjects"], 1);
    wait_for_eq("readiness", 0, || operator.on_worker(&tain, "ready", &[]).code);

    target.spoil("POST", Mischief::Status(403));
    source.register(&subject, "Next");
    wait_for_problem(&tain, &["not_authorized", &format!("subject {subject}")]);
    assert_eq!(column(&operator.json("ready", &[], 1)["findings"], "kind"), json!(["schemas_missing"]));
    assert_eq!(operator.on_worker(&tain, "ready", &[]).code, 1);
    operator.says("verify", &["--timeout", "1s"], 1, &[&format!("Subject {subject}:"), "lacks versions", "NOT CLEAN"]);
    target.mend();
    operator.verify_clean();

    assert_eq!(tain.terminate(), 0);
    source.soft_delete(&subject, 1);
    source.http().put(&format!("/config/{}", segment(&subject)), &json!({"compatibility": "NONE"})).expect(200);
    operator.says("verify", &[], 1, &["version 1 is deleted only on the source", "another compatibility level"]);
    source.spoil("", Mischief::Drop);
    operator.says("verify", &[], 1, &["SCHEMAS NOT COMPARED"]);
}

#[test]
fn a_failover_reuses_no_id_and_a_restore_brings_schemas_home_first() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let (topic, id) = sites.topic("orders", 1);
    let (subject, copy, operator) =
        (format!("{topic}-value"), sites.copy(&topic), Operator::new(flow, &sites.settings()));
    let tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);
    operator.verify_clean();

    // The source issues one more id, which nobody learns of before it dies.
    source.spoil("", Mischief::Drop);
    let unseen = source.register(&subject, "Unseen");
    operator.json("failover", &["--dry-run"], 0);
    assert_eq!(target.try_register(&copy, &avro("New")), Err(42205));
    target.spoil("PUT /mode", Mischief::Status(500));
    operator.says("failover", &[], 1, &["NOT WRITABLE"]);
    target.mend();
    assert_eq!(operator.json("failover", &[], 0)["schemas"]["made_writable"], 1);
    let (new, of_record) = (target.register(&copy, "New"), target.register("shop.New", "OfRecord"));
    assert!(new > unseen + 50_000);
    flow.target.produce(&flow.remote(&topic), [framed(new), framed(of_record)]);

    source.mend();
    wait_for_problem(&tain, &["failed_over", "importing schemas"]);
    let local = target.register("local-value", "Local");
    source.spoil("POST /subjects/t", Mischief::Status(500));
    operator.says("failback", &["--restore"], 1, &["records need their schemas"]);
    assert_eq!(flow.source.read(&topic).len(), 1, "no record comes before its schema");
    source.mend();
    operator.says("failback", &["--restore"], 0, &["Copied 1 schema version", "Restored 2 records"]);
    for id in [new, of_record] {
        assert_eq!(source.resolve(id, &subject), Some(target.resolve(id, &copy).unwrap()));
    }
    assert_eq!(source.resolve(local, ""), None);

    let next = source.register(&subject, "AfterFailback");
    assert!(next > local + 50_000, "the source is writable again, clear of the target's own ids");
    [next, unseen].into_iter().for_each(|id| sites.assert_readable(&topic, id));
    wait_until_untroubled(&tain);
    assert_eq!([source.harm(), target.harm()], [[""; 0]; 2]);
}

#[test]
fn a_failover_of_one_topic_frees_only_its_subjects() {
    let sites = Sites::new();
    let ((moved, id), (staying, _)) = (sites.topic("moved", 1), sites.topic("staying", 1));
    let _tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&moved, id);
    wait_for_eq("both subjects", 2, || sites.target.subjects());
    Operator::new(&sites.flow, &sites.settings()).json("failover", &["--topics", &moved], 0);

    sites.source.register(&format!("{moved}-value"), "LeftBehind");
    sites.assert_readable(&staying, sites.source.register(&format!("{staying}-value"), "Next"));
    assert_eq!(sites.target.try_register(&sites.copy(&staying), &avro("Local")), Err(42205));
    let new = sites.target.register(&sites.copy(&moved), "New");
    assert!(sites.target.versions().contains(&format!("{} 2 {new}", sites.copy(&moved))));
}
