//! Which subjects are copied, and what their copies are called.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::Pipeline;

use super::catalog::{Catalog, SubjectName, Versions};
use super::plan::{Naming, Role};
use super::reservation::{HEADROOM, is_for_unseen, is_one_registry, is_reservation, reservation_of};
use super::settings::{SchemaSettings, context_named};
use crate::flow::{LeftOut, check_topic_name};

/// The topic that a subject is named for, and the rest of its name: `-key`, `-value`, or a hyphen and a record's name.
/// A record's name is told from a file's, such as `my-common.proto`, by its capital.
pub fn topic_of(subject: &str) -> Option<(&str, &str)> {
    let (topic, suffix) = subject.split_at(subject.rfind('-')?);
    let is_record = suffix[1..].chars().all(|letter| letter.is_alphanumeric() || "._$".contains(letter))
        && suffix[1..].rsplit('.').next().is_some_and(|name| name.starts_with(char::is_uppercase));
    ((is_record || ["-key", "-value"].contains(&suffix)) && check_topic_name(topic).is_ok()).then_some((topic, suffix))
}

/// What is left of `context` if it is `parent` or lies under it.
fn below<'a>(context: &'a str, parent: &str) -> Option<&'a str> {
    context.strip_prefix(parent).filter(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn context_of_alias(alias: &str) -> Arc<str> {
    Some(context_named(alias)).filter(|context| !context.is_empty()).unwrap_or_else(|| ".source".into())
}

fn reserved_contexts<'a>(alias: &'a str, target: &'a Catalog) -> impl Iterator<Item = &'a Arc<str>> {
    let reserved = target.subjects.keys().filter(|it| is_reservation(it) && **it == reservation_of(alias, &it.context));
    reserved.map(|it| &it.context)
}

/// The context in or below which an earlier import of the flow has left its reservation.
pub(super) fn context_in_use(settings: &SchemaSettings, target: &Catalog) -> Option<Arc<str>> {
    let alias = &settings.topics.flow.source_alias;
    let is_used = |context: &Arc<str>| reserved_contexts(alias, target).any(|it| below(it, context).is_some());
    settings.context.clone().or_else(|| [context_of_alias(alias), "".into()].into_iter().find(is_used))
}

/// From the source to the target.
#[derive(Clone)]
pub struct Outward {
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    /// Where the source's default context goes. Its other ones go below that.
    context: Arc<str>,
    /// Each copy would then be copied again.
    pub(super) is_one_registry: bool,
}

impl Outward {
    /// The choice of a context is made once: it holds for as long as the target has the flow's reservation.
    pub fn new(settings: &SchemaSettings, pipeline: &Arc<dyn Pipeline>, source: &Catalog, target: &Catalog) -> Self {
        let flow = &settings.topics.flow;
        let is_two_way = || source.subjects.contains_key(&reservation_of(&flow.target_alias, ""));
        let first_choice =
            || match target.has_contexts && (settings.shares_target || is_two_way() || collide(source, target)) {
                true => context_of_alias(&flow.source_alias),
                false => "".into(),
            };
        let context = context_in_use(settings, target).unwrap_or_else(first_choice);
        let is_one_registry = is_one_registry(&flow.source_alias, &context, [source, target]);
        Self { settings: settings.clone(), pipeline: Arc::clone(pipeline), context, is_one_registry }
    }

    /// Empty for the default context.
    pub fn context(&self) -> &Arc<str> {
        &self.context
    }

    /// The target's contexts that the flow has imported into.
    pub fn contexts_in(&self, target: &Catalog) -> BTreeSet<Arc<str>> {
        let alias = &self.settings.topics.flow.source_alias;
        let reserved = reserved_contexts(alias, target).filter(|it| below(it, &self.context).is_some());
        let contexts = BTreeSet::from_iter(reserved.cloned());
        if !contexts.is_empty() {
            return contexts;
        }
        // Someone may have deleted the reservation. A context that has none is no other flow's either.
        let has_subjects = |context: &Arc<str>| target.in_context(context).next().is_some();
        let is_unclaimed = |context: &Arc<str>| !target.in_context(context).any(|(subject, _)| is_claim(subject));
        [self.context.clone(), "".into()].into_iter().find(has_subjects).filter(is_unclaimed).into_iter().collect()
    }

    /// Where transforms pick a topic for each record, there is no better name than the policy's.
    pub fn copy_of_topic(&self, topic: &str) -> String {
        let remote = self.settings.topics.flow.remote_topic(topic);
        self.pipeline.plan(&remote).ok().and_then(|plan| plan.topic().map(str::to_owned)).unwrap_or(remote)
    }
}

/// Whether it shows that some flow imports into its context.
fn is_claim(subject: &SubjectName) -> bool {
    is_reservation(subject) && !is_for_unseen(subject)
}

/// Whether the target's default context has an id of its own which the source has too, or may soon issue.
fn collide(source: &Catalog, target: &Catalog) -> bool {
    let versions = |catalog| {
        Catalog::in_context(catalog, "")
            .filter(|(it, _)| !is_for_unseen(it))
            .flat_map(|(_, versions)| versions.values())
    };
    let ours = BTreeMap::from_iter(versions(source).map(|version| (version.id, version.schema.digest)));
    let reach = ours.keys().next_back().map_or(0, |id| *id).saturating_add(HEADROOM / 2);
    target.in_context("").any(|(subject, _)| is_claim(subject))
        || versions(target).any(|it| it.id <= reach && ours.get(&it.id) != Some(&it.schema.digest))
}

impl Naming for Outward {
    fn context(&self, context: &str) -> Arc<str> {
        format!("{}{context}", self.context).into()
    }

    fn copy(&self, subject: &SubjectName, _: &Versions) -> Option<(Arc<str>, Role)> {
        let SchemaSettings { topics, subjects, excluded, .. } = &self.settings;
        let (full_name, of_topic) = (subject.to_string(), topic_of(&subject.name));
        let left_out = of_topic.and_then(|(topic, _)| topics.select(topic).err());
        // Where both directions call their source alike, a context that comes back shows that alias twice.
        let [ours, theirs] =
            [&topics.flow.source_alias, &topics.flow.target_alias].map(|alias| context_of_alias(alias));
        let came_from_target = self.is_one_registry
            || left_out == Some(LeftOut::Cycle)
            || [ours.repeat(2), theirs.to_string()].iter().any(|context| below(&subject.context, context).is_some());
        // A pattern that cannot decide errs on the side of copying.
        let is_selected = subjects.as_ref().map_or(left_out.is_none(), |it| it.matches(&full_name) != Ok(false));
        if !is_selected || came_from_target || is_reservation(subject) || excluded.matches(&full_name) == Ok(true) {
            return None;
        }
        Some(match of_topic {
            Some((topic, suffix)) => ((self.copy_of_topic(topic) + suffix).into(), Role::OfTopic(topic.into())),
            None => (subject.name.clone(), Role::Shared),
        })
    }
}

/// From the target back to the source, for a restore.
pub struct Homeward {
    settings: SchemaSettings,
    /// The topics to restore: by the name on the target, the name on the source.
    originals: BTreeMap<Arc<str>, Arc<str>>,
    /// The target's context that holds the source's default one.
    context: Arc<str>,
    /// By context of the target, the lowest id that was reserved there. Higher ones were issued since the mirror began.
    floors: BTreeMap<Arc<str>, i32>,
    /// The target's contexts that a flow imports into, ours or another.
    claimed: BTreeSet<Arc<str>>,
    source: Arc<Catalog>,
}

impl Homeward {
    pub fn new(
        settings: &SchemaSettings,
        originals: BTreeMap<Arc<str>, Arc<str>>,
        source: &Arc<Catalog>,
        target: &Catalog,
    ) -> Self {
        let alias = &settings.topics.flow.source_alias;
        let reservations = target.subjects.iter().filter(|(it, _)| **it == reservation_of(alias, &it.context));
        let floors = reservations.filter_map(|(it, all)| Some((it.context.clone(), all.values().next()?.id))).collect();
        let context = context_in_use(settings, target).unwrap_or_default();
        let claimed = target.subjects.keys().filter(|it| is_claim(it)).map(|it| it.context.clone()).collect();
        Self { settings: settings.clone(), originals, context, floors, claimed, source: Arc::clone(source) }
    }
}

impl Naming for Homeward {
    /// The target's own ids stay apart from the source's, as they would in a flow the other way.
    fn context(&self, context: &str) -> Arc<str> {
        let as_foreign = || format!("{}{context}", context_of_alias(&self.settings.topics.flow.target_alias)).into();
        below(context, &self.context).map_or_else(as_foreign, Arc::from)
    }

    fn copy(&self, subject: &SubjectName, versions: &Versions) -> Option<(Arc<str>, Role)> {
        let is_ours = subject.context.is_empty() || self.floors.contains_key(&subject.context);
        let is_new = || versions.values().any(|it| Some(&it.id) > self.floors.get(&subject.context));
        let original = below(&subject.context, &self.context).map(|context| SubjectName::new(context, &subject.name));
        let is_lost = || original.as_ref().is_some_and(|original| !self.source.subjects.contains_key(original));
        let (name, role): (Arc<str>, _) = match topic_of(&subject.name) {
            // A context that no flow imports into may have been opened by the producers of a failed-over topic.
            _ if is_reservation(subject) || (!is_ours && self.claimed.contains(&subject.context)) => return None,
            Some((copy, suffix)) => {
                (format!("{}{suffix}", self.originals.get(copy)?).into(), Role::OfTopic(copy.into()))
            }
            None if is_ours && (is_new() || is_lost()) => (subject.name.clone(), Role::Shared),
            None => return None,
        };
        (self.settings.excluded.matches(&name) != Ok(true)).then_some((name, role))
    }
}

#[cfg(test)]
mod tests {
    use tain_connector::Unchanged;

    use super::*;
    use crate::schemas::plan::tests::catalog;
    use crate::schemas::settings::tests::settings;

    fn outward(entries: &[(&str, &str)], source: &str, target: &str) -> Outward {
        Outward::new(&settings(entries), &(Arc::new(Unchanged) as _), &catalog(source), &catalog(target))
    }

    fn copies(naming: &dyn Naming, catalog: &Catalog) -> Vec<String> {
        let copy = |(subject, versions): (&SubjectName, _)| {
            Some(SubjectName { context: naming.context(&subject.context), name: naming.copy(subject, versions)?.0 })
        };
        catalog.subjects.iter().filter_map(copy).map(|name| name.to_string()).collect()
    }

    #[test]
    fn subjects_follow_their_topics_and_others_keep_their_names() {
        let all = catalog(
            "t-key 1 1; t-a.b.Order 1 1; u-value 1 1; B.t-value 1 1; a.Order 1 1; t-x.proto 1 1; :.x:t-value 1 1; \
             :.B:a.Order 1 1; _tain.C.reserved-ids 1 9",
        );
        let by = |entries: &[(&str, &str)]| copies(&outward(entries, "", ""), &all);
        assert_eq!(by(&[("topics", ".*t")]), ["a.Order", "A.t-a.b.Order", "A.t-key", "t-x.proto", ":.x:A.t-value"]);
        let filtered = [("tain.schemas.subjects", ".*-value"), ("tain.schemas.subjects.exclude", ":.*")];
        assert_eq!(by(&[&filtered[..], &[("topics", "t"), ("tain.topic.names", "u -> v")]].concat()), ["v-value"]);
    }

    #[test]
    fn the_default_context_is_taken_unless_ids_would_collide_and_the_choice_lasts() {
        let context = |entries: &[(&str, &str)], target| outward(entries, "s 1 1", target).context.to_string();
        let two_way = [("tain.opposite.enabled", "true")];
        assert_eq!(["", "s 1 1", "own 1 900000", "_tain.unseen-ids 1 9"].map(|target| context(&[], target)), [""; 4]);
        assert_eq!(["own 1 1 other", "own 1 2", "_tain.C.reserved-ids 1 900000"].map(|it| context(&[], it)), [".A"; 3]);
        assert_eq!(["", "_tain.A.reserved-ids 1 9"].map(|target| context(&two_way, target)), [".A", ""]);
        assert_eq!(context(&[], ":.A:_tain.A.reserved-ids 1 9"), ".A");
        assert_eq!(context(&[], ":.A.team:_tain.A.reserved-ids 1 9; _tain.A.reserved-ids 1 99"), ".A");
    }

    #[test]
    fn a_failover_finds_the_flows_contexts_without_the_source() {
        let contexts = |target| Vec::from_iter(outward(&[], "", target).contexts_in(&catalog(target))).join(" ");
        assert_eq!(
            contexts(":.A:_tain.A.reserved-ids 1 9; :.A.x:_tain.A.reserved-ids 1 9; _tain.A.reserved-ids 1 9"),
            ".A .A.x"
        );
        assert_eq!(contexts("own 1 1; :.A:s 1 1"), ".A");
        let count = |target| outward(&[], "", target).contexts_in(&catalog(target)).len();
        assert_eq!(["s 1 1", "s 1 1; _tain.C.reserved-ids 1 9"].map(count), [1, 0]);
    }

    #[test]
    fn a_restore_takes_its_topics_subjects_and_what_is_new_or_lost() {
        let home = |target| {
            let (target, originals) = (catalog(target), [("A.t".into(), "t".into())].into());
            copies(&Homeward::new(&settings(&[]), originals, &catalog("Old 1 2").into(), &target), &target)
        };
        assert_eq!(
            home("_tain.A.reserved-ids 1 9; A.t-value 1 1; A.u-value 1 11; Old 1 2; Lost 1 3; New 1 10"),
            ["t-value", "Lost", "New"]
        );
        assert_eq!(
            home(
                ":.A:_tain.A.reserved-ids 1 9; :.A:A.t-value 1 1; A.t-value 1 1; :.C:A.t-value 1 1; :.C:_tain.C.reserved-ids 1 9"
            ),
            [":.B:t-value", "t-value"]
        );
        assert_eq!(home("_tain.A.reserved-ids 1 9; :.team:A.t-value 1 1; :.team:Own 1 2"), [":.team:t-value"]);
    }
}
