use proptest::prelude::*;

use super::*;
use crate::schemas::catalog::{Reference, Version};

/// Each row is `SUBJECT VERSION ID`, and then any of `deleted`, `>SUBJECT@VERSION` and a word for a text other than the id.
pub fn catalog(rows: &str) -> Catalog {
    let mut catalog = Catalog { has_contexts: true, ..Catalog::default() };
    for row in rows.split(';').map(|row| Vec::from_iter(row.split_whitespace())).filter(|row| !row.is_empty()) {
        let (references, words): (Vec<&str>, Vec<_>) = row[2..].iter().partition(|word| word.starts_with('>'));
        let references = references.iter().filter_map(|word| word[1..].split_once('@')).map(|(subject, version)| {
            Reference { name: "ref".into(), subject: subject.into(), version: version.parse().unwrap() }
        });
        let text = words.iter().rfind(|word| **word != "deleted").unwrap();
        let schema = Schema { references: references.collect(), ..Schema::new(None, text) }.into();
        let version = Version { id: row[2].parse().unwrap(), deleted: words.contains(&"deleted"), schema };
        catalog.insert(SubjectName::parse(row[0]), row[1].parse().unwrap(), version);
    }
    catalog
}

/// Into this context. Subjects that start with `t` are a topic's and get a prefix, and those with `x` are left out.
struct Into(&'static str);

impl Naming for Into {
    fn context(&self, context: &str) -> Arc<str> {
        format!("{}{context}", self.0).into()
    }

    fn copy(&self, subject: &SubjectName, _: &Versions) -> Option<(Arc<str>, Role)> {
        match subject.name.chars().next()? {
            't' => Some((format!("A.{}", subject.name.trim_end_matches('\'')).into(), Role::OfTopic("t".into()))),
            'x' => None,
            _ => Some((subject.name.clone(), Role::Shared)),
        }
    }
}

/// Different texts are different schemas.
fn settled(source: &Catalog, target: &Catalog, naming: &Into, purpose: Purpose) -> Plan {
    let mut verdicts = Verdicts::new();
    loop {
        let plan = Plan::new(source, target, naming, &verdicts, purpose);
        if plan.doubts.is_empty() {
            return plan;
        }
        verdicts.extend(plan.doubts.iter().map(|doubt| (doubt.digests, false)));
    }
}

/// Its steps, and then its clashes.
fn told(plan: &Plan) -> Vec<String> {
    let clashes = plan.incomplete().filter_map(|(name, copy)| match &copy.state {
        CopyState::Stopped(clash) => Some(format!("{name}: {clash}")),
        _ => None,
    });
    plan.steps.iter().map(Step::to_string).chain(clashes).collect()
}

fn mirrored(source: &str, target: &str) -> Vec<String> {
    told(&settled(&catalog(source), &catalog(target), &Into(""), Purpose::Mirror))
}

#[test]
fn references_come_first_under_their_own_names_and_are_deleted_last() {
    assert_eq!(
        mirrored("t 1 3 deleted >x@1; x 1 2 deleted >tt@1; tt 1 1; xx 1 4", ""),
        [
            "import A.tt 1 as 1",
            "import tt 1 as 1",
            "import x 1 as 2",
            "import A.t 1 as 3",
            "delete A.t 1",
            "delete x 1"
        ]
    );
}

#[test]
fn a_clash_stops_its_subject_and_its_referrers_and_nothing_else() {
    assert_eq!(
        mirrored("a 1 1; a 2 2; a 3 3; b 1 4 >a@1; c 1 5 >a@3; d 1 6 >gone@1; t 1 7; t' 1 8", "own 1 2 other"),
        [
            "import a 1 as 1",
            "import b 1 as 4",
            "import A.t 1 as 7",
            "a: its id 2 stands for another schema there, under own",
            "c: it refers to version 3 of a, which cannot be copied as that",
            "d: it refers to version 1 of gone, which cannot be copied as that",
            "A.t: t would have the same copy"
        ]
    );
}

#[test]
fn a_subject_that_was_deleted_for_good_and_made_again_is_not_overwritten() {
    assert_eq!(mirrored("a 1 9", "a 1 1; b 1 2"), ["a: version 1 has the id 9, and the id 1 there"]);
}

#[test]
fn a_deleted_version_whose_reference_is_gone_holds_no_later_one_up() {
    assert_eq!(mirrored("a 1 2 deleted >b@1; a 2 3; b 1 1 deleted >gone@1", ""), ["import a 2 as 3"]);
}

#[test]
fn a_schema_that_was_deleted_and_registered_again_leaves_its_subject_complete() {
    let plan = settled(&catalog("a 2 1"), &catalog("a 1 1 deleted"), &Into(""), Purpose::Mirror);
    assert_eq!((told(&plan), plan.incomplete().count()), (vec!["import a 2 as 1".to_owned()], 0));
}

#[test]
fn a_text_that_is_spelt_otherwise_is_put_to_the_target() {
    let (source, target) = (catalog("a 1 1; a 2 2; b 1 3 >a@1"), catalog("a 1 1 pretty"));
    let plan = |verdicts| Plan::new(&source, &target, &Into(""), &verdicts, Purpose::Mirror);
    let doubting = plan(Verdicts::new());
    assert_eq!((told(&doubting).len(), doubting.incomplete().count()), (0, 2));
    assert_eq!(told(&plan([(doubting.doubts[0].digests, true)].into())), ["import a 2 as 2", "import b 1 as 3"]);
}

#[test]
fn in_a_context_references_follow_and_a_namesake_with_the_id_is_a_clash() {
    let plan =
        settled(&catalog("t 1 1; a 1 2 >:.y:x@1; :.y:x 1 1"), &catalog("A.t 1 1 other"), &Into(".A"), Purpose::Mirror);
    let shadowed = ":.A:A.t: a consumer that asks for the id 1 would get another schema, from A.t";
    assert_eq!(told(&plan), ["import :.A.y:x 1 as 1", "import :.A:a 1 as 2", shadowed]);
    assert!(matches!(&plan.steps[1], Step::Import { schema, .. } if schema.references[0].subject == ":.A.y:x"));
}

#[test]
fn a_subject_that_grew_on_both_sides_ends_with_the_ids_of_both() {
    let (mut home, mut away) = (catalog("a 1 1; a 2 2"), catalog("a 1 1 deleted; a 2 100; a 3 101"));
    let restore = settled(&away, &home, &Into(""), Purpose::Restore);
    assert_eq!(told(&restore), ["import a 3 as 100", "import a 4 as 101"]);
    apply(&restore, &mut home);
    let mirror = settled(&home, &away, &Into(""), Purpose::Mirror);
    assert_eq!(told(&mirror), ["import a 1 as 1", "import a 4 as 2"]);
    apply(&mirror, &mut away);
    assert_eq!(told(&settled(&home, &away, &Into(""), Purpose::Mirror)), [""; 0]);
}

#[test]
fn a_version_that_the_target_got_after_a_failover_holds_no_later_one_up() {
    assert_eq!(mirrored("a 1 1; a 2 2", "_tain.A.reserved-ids 1 100001; a 1 1; a 2 100002"), ["import a 3 as 2"]);
}

/// As a registry in IMPORT mode would, which must find nothing to refuse and nothing to overwrite.
fn apply(plan: &Plan, target: &mut Catalog) {
    for step in &plan.steps {
        match step.clone() {
            Step::Import { subject, version, id, schema } => {
                let mut holders = target.in_context(&subject.context).flat_map(|(_, all)| all.values());
                assert!(holders.all(|it| it.id != id || it.schema == schema), "{step} takes an id");
                assert!(target.version(&subject, version).is_none_or(|it| it.id == id), "{step} overwrites");
                let is_there =
                    |it: &Reference| target.version(&it.subject_from(&subject.context), it.version).is_some();
                assert!(schema.references.iter().all(is_there), "{step} lacks a reference");
                drop(holders);
                target.insert(subject, version, Version { id, deleted: false, schema });
            }
            Step::SoftDelete { subject, version } => {
                let refers = |from: &SubjectName, it: &Reference| {
                    (it.subject_from(&from.context), it.version) == (subject.clone(), version)
                };
                let mut live = target.versions().filter(|(_, _, it)| !it.deleted);
                assert!(
                    !live.any(|(from, _, it)| it.schema.references.iter().any(|it| refers(from, it))),
                    "{step} is referred to"
                );
                drop(live);
                target.subjects.get_mut(&subject).unwrap().get_mut(&version).unwrap().deleted = true;
            }
        }
    }
}

/// A registry's history. Each event adds a version with a new or an earlier schema, or softly deletes one.
fn history(text: &'static str) -> impl Strategy<Value = Vec<Catalog>> {
    let event = (0..4u8, prop::sample::select(vec!["a", "b", "t", "tt", "x"]), any::<prop::sample::Index>());
    prop::collection::vec(event, 0..14).prop_map(move |events| {
        let (mut catalog, mut states) = (Catalog::default(), vec![Catalog::default()]);
        for (id, (kind, name, pick)) in (1..).zip(events) {
            let all =
                Vec::from_iter(catalog.versions().map(|(it, number, version)| (it.clone(), number, version.clone())));
            let (subject, earlier) = (SubjectName::new("", name), (!all.is_empty()).then(|| pick.get(&all).clone()));
            let next = catalog.subjects.get(&subject).map_or(0, |versions| versions.len() as i32) + 1;
            let new = |references| Version {
                id,
                deleted: false,
                schema: Schema { references, ..Schema::new(None, &format!("{text}{id}")) }.into(),
            };
            match (kind, earlier) {
                (0, Some((subject, number, version))) => {
                    catalog.insert(subject, number, Version { deleted: true, ..version })
                }
                (1, Some((_, _, version))) => catalog.insert(subject, next, Version { deleted: false, ..version }),
                (2, Some((to, version, _))) => {
                    catalog.insert(
                        subject,
                        next,
                        new(vec![Reference { name: "ref".into(), subject: to.to_string(), version }]),
                    );
                }
                _ => catalog.insert(subject, next, new(Vec::new())),
            }
            states.push(catalog.clone());
        }
        states
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// The mirror sees some of the source's states, and is cut off in the middle of each plan but the last.
    #[test]
    fn plans_overwrite_nothing_and_end_in_a_copy(
        states in history("source"),
        own in prop::option::of(history("own")),
        cuts in prop::collection::vec(0..6usize, 15),
        context in prop::sample::select(vec!["", ".A"]),
    ) {
        let (naming, source) = (Into(context), states.last().unwrap());
        let own = own.and_then(|mut states| states.pop()).unwrap_or_default();
        let mut target = own.clone();
        for (state, cut) in states.iter().zip(cuts) {
            let mut plan = settled(state, &target, &naming, Purpose::Mirror);
            plan.steps.truncate(cut);
            apply(&plan, &mut target);
        }
        apply(&settled(source, &target, &naming, Purpose::Mirror), &mut target);

        let plan = settled(source, &target, &naming, Purpose::Mirror);
        prop_assert_eq!(&plan.steps, &[]);
        for (subject, number, version) in own.versions() {
            prop_assert_eq!(target.version(subject, number).map(|it| (it.id, &it.schema)), Some((version.id, &version.schema)));
        }
        let is_clear = own.subjects.is_empty() || !context.is_empty();
        for (name, copy) in &plan.copies {
            prop_assert!(copy.state == CopyState::Complete || !is_clear, "{name}: {:?}", copy.state);
            for (number, version) in source.subjects[&copy.source].iter().filter(|_| copy.state == CopyState::Complete) {
                prop_assert!(target.subjects[name].values().any(|it| it.id == version.id && it.schema == version.schema));
                prop_assert!(!is_clear || target.version(name, *number).is_some_and(|it| it.id == version.id && (version.deleted || !it.deleted)));
            }
        }
    }
}
