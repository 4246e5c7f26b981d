//! Registries that both issue ids, kept apart by contexts.

use super::*;

#[test]
fn a_two_way_flow_keeps_both_sides_ids_and_sends_nothing_back() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let (a, b) = (&flow.source_alias, &flow.target_alias);
    let ((there, id), back) = (sites.topic("there", 1), flow.name("back"));
    flow.target.create_topic(&back, 1, &[]);
    assert_eq!(target.register(&format!("{back}-value"), "Back"), id, "the two registries issue the same ids");
    source.register("shop.Order", "OfSource");
    let tain = Tain.mirror(
        &sites.settings().with(format!("{b}->{a}.enabled"), true).with("topics", format!(".*{}", flow.name(".*"))),
    );
    sites.assert_readable(&there, id);
    flow.target.produce(&back, [framed(id)]);
    flow.source.wait_for_records(&format!("{b}.{back}"), 1);
    assert_eq!(source.resolve(id, &format!("{b}.{back}-value")), target.resolve(id, &format!("{back}-value")));

    // A known schema under another subject is found only once that subject is in the context.
    let later = flow.topic("later", 1, &[]);
    sites.assert_readable(&later, source.register(&format!("{later}-value"), "there"));
    assert_eq!(target.register("shop.Local", "Local"), 2, "the default context stays writable, and its own");
    wait_for_eq("the source's subjects", 5, || source.subjects());
    let on_source = [
        "shop.Order 1 2".to_owned(),
        format!("{later}-value 1 1"),
        format!("{there}-value 1 1"),
        format!(":.{b}:{b}.{back}-value 1 1"),
        format!(":.{b}:shop.Local 1 2"),
    ];
    assert_eq!((source.versions(), target.subjects(), problems(&tain)), (on_source.to_vec(), 5, vec![]));
}

/// Under exactly-once, and one of them under a rate limit, since both change when a partition may write.
#[test]
fn several_sources_get_a_context_each() {
    let (sites, mut other) = (Sites::new(), Sites::new());
    other.flow.target_alias = sites.flow.target_alias.clone();
    other.target = sites.target.clone();
    let [first, second] = [(&sites, "first"), (&other, "second")].map(|(sites, stem)| sites.topic(stem, 1));
    let clusters =
        [&sites.flow.source_alias, &other.flow.source_alias, &sites.flow.target_alias].map(String::as_str).join(",");
    let settings = sites.settings().with_all(other.settings().iter()).with("clusters", clusters);
    let settings = settings
        .with(sites.flow.target_key("exactly.once.source.support"), "enabled")
        .with(other.flow.key("tain.rate.limit.bytes"), 100_000);
    let _tain = Tain.mirror(&settings.with(sites.flow.key("topics"), sites.flow.name(".*")));
    for (sites, (topic, id)) in [(&sites, first), (&other, second)] {
        sites.assert_readable(&topic, id);
        assert!(sites.target.versions().contains(&format!(":.{}:{} 1 1", sites.flow.source_alias, sites.copy(&topic))));
    }
}

#[test]
fn a_target_with_ids_of_its_own_gets_a_context_and_is_failed_over_above_them() {
    let sites = Sites::new();
    let (topic, id) = sites.topic("orders", 1);
    assert_eq!(sites.target.register("own-value", "Own"), id);
    let _tain = Tain.mirror(&sites.settings());
    sites.assert_readable(&topic, id);

    sites.source.spoil("", registry::Mischief::Drop);
    crate::operator::Operator::new(&sites.flow, &sites.settings()).says(
        "failover",
        &[],
        0,
        &["can now register schemas"],
    );
    for subject in [sites.copy(&topic), format!(":.{}:{}", sites.flow.source_alias, sites.copy(&topic))] {
        assert!(sites.target.register(&subject, "New") > 100_000, "{subject}");
    }
    assert_eq!(sites.target.resolve(id, &sites.copy(&topic)), sites.source.resolve(id, ""));
}
