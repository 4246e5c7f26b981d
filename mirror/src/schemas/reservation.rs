//! Keeps the ids that a registry issues itself clear of those that another may issue.
//!
//! A registry goes on from the highest id that it has seen in a context. So one schema is imported far above the
//! source's highest id, before any other. That also covers the ids which a dead source issued and we never saw.

use serde_json::json;

use super::catalog::{Catalog, Schema, SubjectName};

/// More ids than a registry issues in years, and yet 20,000 reservations fit in an id's 31 bits.
pub(super) const HEADROOM: i32 = 100_000;
const PREFIX: &str = "_tain.";
const SUFFIX: &str = ".reserved-ids";
/// A restore's, on the source. The mirror counts it among the source's ids, and so reserves above it in turn.
const RESTORED: &str = "_tain.restored-ids";
/// A failover's, on a target that never learnt of the source's ids. It says nothing of any flow's context.
const UNSEEN: &str = "_tain.unseen-ids";
/// Taken for the highest id of such a source. Confluent Cloud's start at 100,001.
const HIGHEST_UNSEEN: i32 = 10_000_000;

pub(super) fn reservation_of(alias: &str, context: &str) -> SubjectName {
    SubjectName::new(context, &format!("{PREFIX}{alias}{SUFFIX}"))
}

pub fn is_reservation(subject: &SubjectName) -> bool {
    is_a_mirrors(subject) || *subject.name == *RESTORED || is_for_unseen(subject)
}

pub(super) fn is_for_unseen(subject: &SubjectName) -> bool {
    *subject.name == *UNSEEN
}

fn is_a_mirrors(subject: &SubjectName) -> bool {
    subject.name.starts_with(PREFIX) && subject.name.ends_with(SUFFIX)
}

/// Whether `id` lies just above a mirror's reservation, and so was issued by that registry itself.
pub(super) fn is_own_id(registry: &Catalog, context: &str, id: i32) -> bool {
    let from_prefix = registry.subjects.range(SubjectName::new(context, PREFIX)..);
    let ours = from_prefix.take_while(|(it, _)| *it.context == *context && it.name.starts_with(PREFIX));
    let mut reserved = ours.filter(|(it, _)| is_a_mirrors(it)).flat_map(|(_, versions)| versions.values());
    reserved.any(|version| (1..HEADROOM).contains(&id.saturating_sub(version.id)))
}

/// Whether the source shows the very reservation that was made on the target: two URLs lead to one registry.
pub(super) fn is_one_registry(alias: &str, context: &str, catalogs: [&Catalog; 2]) -> bool {
    let subject = reservation_of(alias, context);
    let [source, target] = catalogs.map(|catalog| catalog.version(&subject, 1).map(|version| version.id));
    source.is_some() && source == target
}

/// A subject that is to hold an id well above `above`.
pub struct Reservation {
    pub(super) subject: SubjectName,
    above: i32,
}

impl Reservation {
    /// In the target's context `to`, for the ids of the context `from` in `source`. Other flows' reservations do not
    /// count there, or two flows would outbid each other for ever.
    pub fn of_mirror(alias: &str, (source, from): (&Catalog, &str), to: &str) -> Self {
        let above = highest(source, from, |it| !is_a_mirrors(it));
        // In a chain whose hops have one alias, this keeps the two reservations apart for `is_one_registry`.
        let has_namesake = source.subjects.contains_key(&reservation_of(alias, to));
        Self { subject: reservation_of(alias, to), above: above.saturating_add(has_namesake.into()) }
    }

    /// In the source's context `to`, for the ids that the target issues in its context `from`.
    pub fn of_restore((target, from): (&Catalog, &str), to: &str) -> Self {
        Self { subject: SubjectName::new(to, RESTORED), above: highest(target, from, |_| true) }
    }

    /// In the target's default context, for all that its other contexts `from` hold or have reserved.
    pub fn of_failover<'a>(alias: &str, target: &Catalog, from: impl Iterator<Item = &'a str>) -> Option<Self> {
        let above = from.map(|context| highest(target, context, |_| true)).max()?;
        Some(Self { subject: reservation_of(alias, ""), above })
    }

    /// In the target's default context, if the flow has reserved nothing. Its records may be there all the same.
    pub fn of_unseen(alias: &str, target: &Catalog) -> Option<Self> {
        let has_reserved = target.subjects.keys().any(|it| *it == reservation_of(alias, &it.context));
        (!has_reserved).then(|| Self { subject: SubjectName::new("", UNSEEN), above: HIGHEST_UNSEEN })
    }

    /// The version, id and schema to import. `None` while half of the headroom is left, or where ids have run out.
    pub(super) fn due(&self, registry: &Catalog) -> Option<(i32, i32, Schema)> {
        let last = registry.subjects.get(&self.subject).and_then(|versions| versions.last_key_value());
        if last.is_some_and(|(_, last)| last.id >= self.above.saturating_add(HEADROOM / 2)) {
            return None;
        }
        let id = self.above.max(highest(registry, &self.subject.context, |_| true)).checked_add(HEADROOM)?;
        let doc = format!("Tain keeps the ids up to {id} for schemas that it mirrors. No record has this schema.");
        let text = json!({"type": "record", "name": "ReservedIds", "namespace": "tain", "doc": doc, "fields": []});
        let version = last.map_or(0, |(number, _)| *number).checked_add(1)?;
        Some((version, id, Schema::new(None, &text.to_string())))
    }
}

pub(super) fn highest(catalog: &Catalog, context: &str, counts: impl Fn(&SubjectName) -> bool) -> i32 {
    let subjects = catalog.in_context(context).filter(|(subject, _)| counts(subject));
    subjects.flat_map(|(_, versions)| versions.values().map(|version| version.id)).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schemas::plan::Step;
    use crate::schemas::plan::tests::catalog;

    fn step(source: &str, target: &str) -> Option<Step> {
        Step::reserving(Reservation::of_mirror("A", (&catalog(source), ""), ""), &catalog(target))
    }

    #[test]
    fn a_reservation_is_renewed_when_half_of_it_is_used() {
        let reserved = |source, target| step(source, target).map(|step| step.to_string());
        let standing = "_tain.A.reserved-ids 1 100007";
        assert_eq!(
            reserved("s 1 7; _tain.B.reserved-ids 1 900000", "").unwrap(),
            "import _tain.A.reserved-ids 1 as 100007"
        );
        assert_eq!(reserved("s 1 50007", standing), None);
        assert_eq!(
            reserved("_tain.restored-ids 1 200008", standing).unwrap(),
            "import _tain.A.reserved-ids 2 as 300008"
        );
        assert_eq!(reserved("s 1 2147483647", standing), None);
    }

    /// Later releases find a flow's context by this subject.
    #[test]
    fn a_reservation_keeps_its_bytes() {
        let Some(Step::Import { subject, schema, .. }) = step("s 1 7", "") else { panic!("nothing is reserved") };
        let text = r#"{"type":"record","name":"ReservedIds","namespace":"tain","doc":"Tain keeps the ids up to 100007 for schemas that it mirrors. No record has this schema.","fields":[]}"#;
        assert_eq!((subject.to_string().as_str(), &*schema.text), ("_tain.A.reserved-ids", text));
    }
}
