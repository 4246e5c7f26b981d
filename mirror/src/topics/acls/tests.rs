use proptest::prelude::*;
use tain_kafka::admin::Operation::{self, All, Describe, Read, Write};
use tain_kafka::admin::{Acl, PatternType, Permission, ResourceType};
use tain_kafka::{LogRecord, Metadata, TopicId, TopicMetadata};

use super::*;
use crate::flow::source_settings::tests::settings;
use crate::state::map::{MapState, Mark};

const ON_T: &str = concat!(
    r#"{"resource_type":"topic","resource_name":"t","pattern_type":"literal","#,
    r#""principal":"User:alice","host":"*","operation":"read","permission":"allow"}"#,
);

/// A name that ends in `+` is a prefix.
fn acl(topic: &str, permission: Permission, operation: Operation) -> Acl {
    let pattern_type = if topic.ends_with('+') { PatternType::Prefixed } else { PatternType::Literal };
    let (resource_name, principal, host) = (topic.trim_end_matches('+').into(), "User:alice".into(), "*".into());
    Acl { resource_type: ResourceType::Topic, resource_name, pattern_type, principal, host, operation, permission }
}

pub fn source(cluster: &str, topic_ids: &[u128], acls: &[Acl]) -> Originals {
    let topic = |id: &u128| {
        (format!("t{id}").into(), TopicMetadata { id: Some(TopicId::from_u128(*id)), ..TopicMetadata::default() })
    };
    let listing =
        Metadata { cluster_id: cluster.into(), topics: topic_ids.iter().map(topic).collect(), ..Default::default() };
    Originals { acls: acls.iter().cloned().collect(), listing: Arc::new(listing) }
}

fn copies(acls: &[Acl]) -> Vec<Acl> {
    copies_of(&settings(&[]), &source("a", &[1], acls), &Upstream::new(), "b", &CopyNames::default())
        .into_keys()
        .collect()
}

/// A round against a target that has no ACL of its own and refuses nothing. Gives what Tain has made there.
fn round(state: &mut MapState, source: &Originals) -> Vec<Acl> {
    let settings = settings(&[]);
    source.changes_to_kept(&settings, state).iter().for_each(|record| state.apply(record).unwrap());
    let wanted = copies_of(&settings, source, &Upstream::new(), "b", &CopyNames::default());
    revoked_acls(state, &wanted).into_iter().for_each(|acl| state.apply(&Key::MadeAcl(acl).tombstone()).unwrap());
    wanted.into_iter().for_each(|(acl, made)| state.apply(&Key::MadeAcl(acl).with(&made)).unwrap());
    state.acl_records().made().keys().cloned().collect()
}

#[test]
fn no_copied_acl_allows_writing_and_every_denial_is_kept() {
    assert_eq!(copies(&[acl("t", Allow, Write)]), []);
    assert_eq!(copies(&[acl("t", Allow, All)]), [acl("A.t", Allow, Read)]);
    assert_eq!(copies(&[acl("t", Allow, Describe)]), [acl("A.t", Allow, Describe)]);
    assert_eq!(copies(&[acl("t", Deny, All)]), [acl("A.t", Deny, All)]);
    assert_eq!(copies(&[acl("B.t", Allow, Read)]), []);
    assert_eq!(copies(&[acl("t+", Allow, Read)]), []);
}

#[test]
fn a_denial_on_a_pattern_follows_the_rights_that_it_limits() {
    let right = acl("t1", Allow, Read);
    let is_copied = |denial: Acl| {
        let copy = Acl { resource_name: "A.t1".into(), pattern_type: PatternType::Literal, ..denial.clone() };
        copies(&[right.clone(), denial]).contains(&copy)
    };
    let of = |principal: &str| Acl { principal: principal.into(), ..acl("t+", Deny, Read) };
    assert!(
        [acl("t+", Deny, Read), acl("*", Deny, All), acl("t+", Deny, Describe), of("User:*")]
            .into_iter()
            .all(is_copied)
    );
    assert!(![acl("u+", Deny, Read), acl("t+", Deny, Write), of("User:bob")].into_iter().any(is_copied));
}

#[test]
fn a_wildcard_that_would_keep_its_name_covers_only_the_copies() {
    let identity = ("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy");
    let (settings, source) =
        (settings(&[identity, ("topics.exclude", "t3")]), source("a", &[1, 2, 3], &[acl("*", Allow, All)]));
    let copies = copies_of(&settings, &source, &Upstream::new(), "b", &CopyNames::default()).into_keys();
    assert_eq!(Vec::from_iter(copies), [acl("t1", Allow, Read), acl("t2", Allow, Read)]);
}

#[test]
fn an_acl_never_returns_to_a_cluster_that_it_came_through() {
    let (settings, original) = (settings(&[]), acl("t", Allow, Read));
    let (source, upstream) =
        (source("a", &[1], std::slice::from_ref(&original)), [(original, ["c".into()].into())].into());
    assert_eq!(copies_of(&settings, &source, &upstream, "c", &CopyNames::default()), MadeAcls::new());
    let onward = copies_of(&settings, &source, &upstream, "b", &CopyNames::default());
    assert_eq!(onward[&acl("A.t", Allow, Read)].upstream, ["a".into(), "c".into()].into());
}

#[test]
fn only_the_source_that_had_an_acl_revokes_it() {
    let original = [acl("t", Allow, Read)];
    let is_revoked_by = |later: &[Originals]| {
        let mut state = MapState::default();
        round(&mut state, &source("a", &[1, 2], &original));
        later.iter().for_each(|source| drop(round(&mut state, source)));
        state.acl_records().made().is_empty()
    };
    assert!(is_revoked_by(&[source("a", &[2, 3], &[])]));
    assert!(is_revoked_by(&[source("new", &[3], &original), source("new", &[3], &[])]));
    for (cluster, topics) in [("a", &[][..]), ("a", &[3][..]), ("new", &[1, 2][..])] {
        let rebuilt = |topics| source(cluster, topics, &[acl("u", Allow, Write)]);
        assert!(!is_revoked_by(&[rebuilt(topics), rebuilt(topics), rebuilt(&[3]), rebuilt(&[3])]));
    }
}

#[test]
fn a_failover_mark_keeps_an_acl() {
    let mut state = MapState::default();
    round(&mut state, &source("a", &[1], &[acl("t", Allow, Read), acl("u", Allow, Read)]));
    state.apply(&Key::Mark(Scope::Topic("t".into())).with(&Mark { at: 0 })).unwrap();
    assert_eq!(round(&mut state, &source("a", &[1], &[])), [acl("A.t", Allow, Read)]);
}

#[test]
fn the_records_have_fixed_bytes() {
    let (settings, mut state) = (settings(&[("topics", "t")]), MapState::default());
    let (key, acls) = (format!(r#"{{"acl":{ON_T}}}"#), [acl("t", Allow, Read), acl("unselected", Allow, Read)]);
    let identity = |generation: u64, cluster: &str| {
        let topics = r#"["00000000-0000-0000-0000-000000000001"]"#;
        let value = format!(r#"{{"version":1,"generation":{generation},"cluster":"{cluster}","topics":{topics}}}"#);
        LogRecord::new(r#""acl_source""#, value)
    };
    let kept = LogRecord::new(key.clone(), r#"{"version":1}"#);
    assert_eq!(source("a", &[1], &acls).changes_to_kept(&settings, &state), [identity(0, "a"), kept.clone()]);

    state.apply(&kept).unwrap();
    assert_eq!(
        source("a", &[1], &[]).changes_to_kept(&settings, &state),
        [identity(0, "a"), LogRecord::tombstone(key.clone())]
    );
    state.apply(&identity(0, "a")).unwrap();
    assert_eq!(source("a", &[1], &acls).changes_to_kept(&settings, &state), []);
    let seen_again = LogRecord::new(key, r#"{"version":1,"generation":1}"#);
    assert_eq!(source("new", &[1], &acls).changes_to_kept(&settings, &state), [identity(1, "new"), seen_again]);

    let (copy, made) = copies_of(&settings, &source("a", &[1], &acls), &Upstream::new(), "b", &CopyNames::default())
        .pop_first()
        .unwrap();
    let key = format!(r#"{{"made_acl":{}}}"#, ON_T.replace(r#""t""#, r#""A.t""#));
    let value = format!(r#"{{"version":1,"originals":[{ON_T}],"scope":{{"topic":"t"}},"upstream":["a"]}}"#);
    assert_eq!(Key::MadeAcl(copy).with(&made), LogRecord::new(key, value));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_the_source_grants_and_revokes_the_copies_end_with_its_rights(
        rounds in prop::collection::vec(prop::collection::vec((0..3usize, any::<bool>(), 0..3usize), 0..5), 1..6),
    ) {
        let mut state = MapState::default();
        for rules in rounds {
            let rule = |(name, allows, operation): (usize, bool, usize)| {
                acl(["t1", "t2", "t+"][name], if allows { Allow } else { Deny }, [Read, Write, All][operation])
            };
            let acls = Vec::from_iter(rules.into_iter().map(rule));
            let rights = |acls: Vec<Acl>| Vec::from_iter(acls.into_iter().filter(|acl| acl.permission == Allow));
            let made = round(&mut state, &source("a", &[1], &acls));
            prop_assert!(copies(&acls).iter().all(|copy| made.contains(copy)));
            prop_assert_eq!(rights(made), rights(copies(&acls)));
        }
    }
}
