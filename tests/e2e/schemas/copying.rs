//! What is copied, and under which names.

use serde_json::json;

use super::*;
use crate::support::registry::{avro, segment};

#[test]
fn subjects_arrive_whole_under_their_ids_and_a_restart_writes_nothing() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    source.adjust(|it| (it.page_rows, it.is_before_8) = (Some(3), true));
    target.adjust(|it| it.page_rows = Some(2));
    let ((topic, _), odd) = (sites.topic("orders", 1), "shop/größe: 5%+?#.proto");
    let (subject, copy) = (format!("{topic}-value"), sites.copy(&topic));
    source.register("unmirrored-value", "Unmirrored");
    source.register("referred-value", "Referred");
    let reference = |subject: &str| json!([{"name": "r", "subject": subject, "version": 1}]);
    let proto = json!({"schemaType": "PROTOBUF", "schema": "message A {}", "references": reference("referred-value")});
    source.try_register(odd, &proto).unwrap();
    let ruled = json!({
        "schemaType": "JSON", "schema": "{}", "references": reference(odd),
        "metadata": {"properties": {"owner": "shop"}},
        "ruleSet": {"domainRules": [{"name": "r", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "expr": "true"}]},
    });
    let id = source.try_register(&subject, &ruled).unwrap();
    source.register("shop.Order", "orders");
    source.register(":.team:shop.Order", "OfTeam");
    source.soft_delete(&subject, 1);
    let config_of = |subject: &str| format!("/config/{}", segment(subject));
    source.http().put("/config", &json!({"compatibility": "FORWARD"})).expect(200);
    source.http().put(&config_of(&subject), &json!({"compatibility": "FULL", "normalize": true})).expect(200);

    let tain = Tain.mirror(&sites.settings());
    let mut expected = vec![
        "referred-value 1 3".to_owned(),
        "shop.Order 1 1".to_owned(),
        format!("{odd} 1 4"),
        format!("{copy} 1 1 deleted"),
        format!("{copy} 2 5"),
        ":.team:shop.Order 1 1".to_owned(),
    ];
    wait_for_eq("the versions", expected.clone(), || target.versions());
    assert_eq!(target.resolve(id, &copy), Some(ruled));
    let configs = || [&copy, odd, ""].map(|subject| target.http().poll(&config_of(subject)).unwrap_or_default());
    let level = |level| json!({"compatibilityLevel": level});
    wait_for_eq(
        "the configs",
        [json!({"compatibilityLevel": "FULL", "normalize": true}), level("FORWARD"), level("BACKWARD")],
        configs,
    );
    assert_eq!(target.try_register(&copy, &avro("Local")), Err(42205), "only Tain adds to a copy");
    assert!(target.register("local-value", "Local") > 100_000, "the target's own ids stay clear of the source's");
    expected.insert(0, "local-value 1 100006".to_owned());

    source.http().delete(&config_of(&subject)).expect(200);
    source.soft_delete(&subject, 2);
    source.soft_delete(odd, 1);
    source.hard_delete("shop.Order");
    [3, 5].into_iter().for_each(|row| expected[row] += " deleted");
    wait_for_eq("the deletes", expected.clone(), || target.versions());
    wait_for_eq("the config to go", [level("FORWARD"), level("FORWARD"), level("BACKWARD")], configs);
    let metric = |name: &str, label: &str| {
        let page = tain.http().get("/metrics").text;
        page.lines()
            .find(|line| line.starts_with(name) && line.contains(label))?
            .rsplit(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    wait_for_eq("the count of copies", Some(4.0), || metric("tain_schema_subjects", r#"state="copied""#));
    assert_eq!(metric("tain_schema_versions_imported_total", ""), Some(6.0));
    crate::operator::wait_for_status(&tain, "4 subjects copied");

    assert_eq!(tain.terminate(), 0);
    target.take_calls();
    tain.start_again();
    flow.source.produce(&topic, [framed(id)]);
    flow.assert_mirrored(&topic);
    wait_for_eq("the count after a restart", Some(4.0), || metric("tain_schema_subjects", r#"state="copied""#));
    assert_eq!(Vec::from_iter(target.take_calls().into_iter().filter(|call| is_write(call))), [""; 0]);
    assert!(!source.take_calls().iter().any(|call| call.starts_with("POST") || call.starts_with("PUT /mode")));
    assert_eq!((target.versions(), target.harm()), (expected, vec![]));

    tain.rewrite_settings(&sites.settings().with("tain.schemas.enabled", false));
    tain.signal(Signal::HUP);
    wait_until("the connector to go", || reports(&tain).iter().all(|it| it["connector"] != "MirrorSchemaConnector"));
    tain.wait_for_log(&["no longer asks for", "MirrorSchemaConnector"]);
}

#[test]
fn a_clash_stops_one_subject_and_its_topic_until_it_is_mended() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let ((clashing, _), (sound, sound_id)) = (sites.topic("clashing", 1), sites.topic("sound", 1));
    let tain = Tain.mirror(&sites.settings());
    wait_for_eq("both subjects", 2, || target.subjects());
    let before = target.versions();

    source.hard_delete(&format!("{clashing}-value"));
    let id = source.register(&format!("{clashing}-value"), "MadeAgain");
    flow.source.produce(&clashing, [framed(id)]);
    wait_for_problem(
        &tain,
        &["schema_clash", &format!("subject {clashing}-value"), "version 1 has the id 3, and the id 1 there"],
    );
    wait_for_problem(&tain, &["schema_missing", &format!("partition {clashing}-0"), "version 1 has the id 3"]);
    sites.assert_readable(&sound, sound_id);
    assert_eq!(
        (flow.target.read(&flow.remote(&clashing)).len(), target.versions(), target.harm()),
        (0, before, vec![])
    );

    let browser = Browser::start();
    browser.open(&format!("{}/ui", tain.url()));
    browser.wait_for_text("[data-schemas]", &["2 subjects", "1 stopped"]);
    browser.wait_for_text("main", &["NOT READY", "version 1 has the id 3"]);
    browser.screenshot("schemas");
    assert_eq!(browser.faults(), [""; 0]);

    target.hard_delete(&sites.copy(&clashing));
    sites.assert_readable(&clashing, id);
    wait_until_untroubled(&tain);
}
