//! Registries that misbehave.

use std::time::Instant;

use serde_json::json;

use super::*;

#[test]
fn a_registry_that_fails_hangs_or_floods_loses_nothing_and_is_reported() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let (topic, _) = sites.topic("orders", 1);
    let subject = format!("{topic}-value");
    (0..12).for_each(|number| _ = source.register(&subject, &format!("V{number}")));
    for registry in [source, target] {
        let faults = [Mischief::Status(500), Mischief::Drop, Mischief::StatusAfterwards(503), Mischief::Status(429)];
        let mut faults = faults.into_iter().cycle().take(12).flat_map(|fault| [None, None, Some(fault)]);
        registry.adjust(|it| it.page_rows = Some(4));
        registry.adjust(|it| it.mischief = Some(Box::new(move |_| faults.next()?)));
    }
    let timeouts = [
        flow.source_key("schema.registry.http.read.timeout.ms"),
        flow.target_key("schema.registry.http.read.timeout.ms"),
    ];
    // The first of the source's URLs is dead.
    let urls = format!("http://127.0.0.1:{}, {}/", free_port(), source.url);
    let settings = sites.settings().with(flow.source_key("schema.registry.url"), urls);
    let tain = Tain.mirror(&settings.with_all(timeouts.map(|key| (key, 3000))));
    wait_for_eq("all versions", 13, || target.versions().len());

    let faults = [
        (target, Mischief::Status(429), ["registry_unavailable", "importing schemas", "429"]),
        (target, Mischief::Hang, ["registry_unavailable", "importing schemas", "timed out"]),
        (source, Mischief::Flood, ["refused", "reading schemas", "more than the limit of 16 MiB"]),
        (source, Mischief::Status(200), ["refused", "reading schemas", "as no schema registry does"]),
    ];
    for (registry, mischief, told) in faults {
        registry.spoil("", mischief);
        wait_for_problem(&tain, &told);
    }
    let id = source.register(&subject, "Last");
    [source, target].into_iter().for_each(SchemaRegistry::mend);
    sites.assert_readable(&topic, id);
    wait_until_untroubled(&tain);
    assert_eq!((target.versions().len(), target.harm()), (14, vec![]));
}

#[test]
fn a_registry_that_asks_for_a_pause_gets_it() {
    let sites = Sites::new();
    let (topic, id) = sites.topic("orders", 1);
    let _tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);

    sites.source.spoil("", Mischief::Status(429));
    let (began, _, mut calls) = (Instant::now(), sites.source.take_calls(), 0);
    sites.flow.source.produce(&topic, [framed(id)]);
    wait_until("some refused calls", || {
        calls += sites.source.take_calls().len();
        calls >= 10
    });
    // The task that imports and the gate may each ask once in every pause of a second.
    assert!(calls as u64 <= 2 * (began.elapsed().as_secs() + 1), "{calls} in {:?}", began.elapsed());
    sites.source.mend();
    sites.wait_until_copied(&topic);
}

#[test]
fn a_target_that_ignores_ids_gets_no_subject_and_no_record() {
    let sites = Sites::new();
    sites.target.adjust(|it| it.ignores_ids = true);
    let ((topic, id), plain) = (sites.topic("orders", 1), sites.flow.topic("plain", 1, &[]));
    sites.flow.source.produce(&topic, [framed(id)]);
    sites.flow.source.produce(&plain, numbered(0..3, 1));
    let tain = Tain.mirror(&sites.settings());
    wait_for_problem(&tain, &["no_schema_import", "answered 200, and issued the id 1"]);
    wait_for_problem(&tain, &["schema_missing", &format!("partition {topic}-0")]);
    sites.flow.assert_mirrored(&plain);
    assert_eq!((sites.target.subjects(), sites.flow.target.read(&sites.flow.remote(&topic)).len()), (0, 0));
    assert_eq!(sites.target.take_calls().iter().filter(|call| call.starts_with("POST") && is_write(call)).count(), 1);
}

#[test]
fn a_target_that_drops_rules_stops_that_subject() {
    let sites = Sites::new();
    sites.target.adjust(|it| it.drops_rules = true);
    sites.source.adjust(|it| (it.has_no_bulk_list, it.has_no_contexts) = (true, true));
    let ((ruled, _), (sound, _)) = (sites.topic("ruled", 1), sites.topic("sound", 1));
    let body = json!({"schema": "\"string\"", "ruleSet": {"domainRules": [{"name": "encrypt"}]}});
    sites.source.try_register(&format!("{ruled}-value"), &body).unwrap();
    let tain = Tain.mirror(&sites.settings());
    wait_for_problem(&tain, &["schema_clash", &format!("subject {ruled}-value"), "other metadata or rules"]);
    sites.assert_readable(&sound, sites.source.register(&format!("{sound}-value"), "Next"));
}

#[test]
fn one_registry_under_two_names_is_not_copied_into_itself() {
    let mut sites = Sites::new();
    sites.target = sites.source.clone();
    sites.target.url = sites.source.url.replace("127.0.0.1", "localhost");
    let (topic, id) = sites.topic("orders", 1);
    let tain = Tain.mirror(&sites.settings());
    wait_for_problem(&tain, &["is also the source's"]);
    sites.assert_readable(&topic, id);
    assert_eq!(sites.source.versions(), [format!("{topic}-value 1 1")]);
}
