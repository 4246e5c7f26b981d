//! A target's registry that loses what was copied. No review comes within a test, so only a look can find that.

use super::*;

/// Two topics whose schemas have been copied, the newer last.
fn copied(sites: &Sites) -> ([(String, i64); 2], Worker) {
    let topics = ["older", "newer"].map(|stem| sites.topic(stem, 1));
    let tain = sites.mirror_without_reviews(&topics);
    (topics, tain)
}

/// After `lose`, the older topic's record waits until its schema is back.
fn assert_imported_again(sites: &Sites, [(older, id), _]: &[(String, i64); 2], lose: impl FnOnce()) {
    sites.assert_waits(older, || {
        lose();
        *id
    });
    assert_eq!(sites.target.resolve(*id, &sites.copy(older)), sites.source.resolve(*id, ""));
    wait_for_eq("both subjects", 2, || sites.target.versions().iter().filter(|it| !it.starts_with("own")).count());
}

#[test]
fn records_wait_for_a_target_that_was_emptied_or_has_lost_one_subject() {
    let sites = Sites::new();
    let (topics, _tain) = copied(&sites);
    assert_imported_again(&sites, &topics, || sites.target.hard_delete(&sites.copy(&topics[0].0)));
    assert_imported_again(&sites, &topics, || sites.target.replace_with(&SchemaRegistry::start()));
    assert!(sites.target.register("own-value", "Own") > 100_000, "the ids are reserved again");
}

#[test]
fn records_wait_for_a_target_that_was_replaced_by_a_larger_one() {
    let (sites, larger) = (Sites::new(), SchemaRegistry::start());
    let (topics, _tain) = copied(&sites);
    (0..5).for_each(|number| _ = larger.register("own-value", &format!("Own{number}")));
    assert_imported_again(&sites, &topics, || sites.target.replace_with(&larger));
}

#[test]
fn records_wait_for_an_emptied_target_that_has_no_bulk_list() {
    let sites = Sites::new();
    sites.target.adjust(|it| it.has_no_bulk_list = true);
    let (topics, _tain) = copied(&sites);
    assert_imported_again(&sites, &topics, || sites.target.replace_with(&SchemaRegistry::start()));
}

#[test]
fn an_emptied_target_gets_the_copies_back_in_the_flows_context() {
    let sites = Sites::new();
    sites.target.register("own-value", "Own");
    let ([(topic, id), _], tain) = copied(&sites);
    sites.flow.target.read_until(&crate::operator::map_topic(&sites.flow), "the context", |records| {
        records.iter().any(|it| it.key_text().contains("schema_context"))
    });
    tain.kill();
    sites.target.replace_with(&SchemaRegistry::start());
    tain.start_again();
    sites.assert_readable(&topic, id);
    let copy = format!(":.{}:{} 1 {id}", sites.flow.source_alias, sites.copy(&topic));
    assert!(sites.target.versions().contains(&copy), "{:?}", sites.target.versions());
}
