//! Walks each subject's versions in rising order, and lets it wait wherever one refers to a version that is yet to come.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::selection::{on_target, select};
use super::target::PlannedTarget;
use super::{Clash, CopyState, Doubt, Naming, Plan, Purpose, Role, Step, Verdicts};
use crate::schemas::catalog::{Catalog, Schema, SubjectName, Version};
use crate::schemas::reservation::is_own_id;

/// A subject of the target, and a version of it.
type Place = (SubjectName, i32);

enum Halt {
    Clash(Clash),
    Doubt(Doubt),
    Awaits(Place),
}

pub(super) struct Planner<'a> {
    source: &'a Catalog,
    target: PlannedTarget,
    naming: &'a dyn Naming,
    verdicts: &'a Verdicts,
    purpose: Purpose,
    plan: Plan,
    /// The versions that the target has, or will have, under the source's numbers.
    placed: BTreeSet<Place>,
    /// By the version that they refer to, the versions at which subjects wait.
    waiting: BTreeMap<Place, Vec<Place>>,
    /// Where the subjects go on that need not wait.
    ready: VecDeque<Place>,
    /// The subjects that wait for a verdict.
    doubted: Vec<SubjectName>,
    /// The versions that only the source has deleted, those that are referred to first.
    outlived: Vec<Place>,
}

impl<'a> Planner<'a> {
    pub fn new(
        source: &'a Catalog,
        target: &Catalog,
        naming: &'a dyn Naming,
        verdicts: &'a Verdicts,
        purpose: Purpose,
    ) -> Self {
        let plan = select(source, naming);
        let mut subjects = Vec::from_iter(&plan.copies);
        // Any record may need these, so every topic waits for them.
        subjects.sort_by_key(|(_, copy)| copy.role != Role::Shared);
        let ready = subjects.into_iter().map(|(subject, _)| (subject.clone(), i32::MIN)).collect();
        let (placed, waiting, doubted, outlived) = Default::default();
        let target = PlannedTarget::new(target);
        Self { source, target, naming, verdicts, purpose, plan, placed, waiting, ready, doubted, outlived }
    }

    pub fn run(mut self) -> Plan {
        while let Some((subject, from)) = self.ready.pop_front() {
            self.walk(&subject, from);
        }
        self.settle_waiting();
        self.soft_delete();
        self.plan
    }

    fn walk(&mut self, subject: &SubjectName, from: i32) {
        let original = self.plan.copies[subject].source.clone();
        for (&number, version) in self.source.subjects[&original].range(from..) {
            // A registry lets a version be deleted for good once its referrers are deleted softly. No one can read those.
            if version.deleted && !self.source.resolves(&original.context, &version.schema) {
                continue;
            }
            match self.place(subject, &original, number, version) {
                Ok(()) => continue,
                Err(Halt::Clash(clash)) => self.set_state(subject, CopyState::Stopped(clash)),
                Err(Halt::Awaits(place)) => self.waiting.entry(place).or_default().push((subject.clone(), number)),
                Err(Halt::Doubt(doubt)) => {
                    self.plan.doubts.push(doubt);
                    self.doubted.push(subject.clone());
                }
            }
            return;
        }
    }

    fn place(
        &mut self,
        subject: &SubjectName,
        original: &SubjectName,
        number: i32,
        version: &Version,
    ) -> Result<(), Halt> {
        let (id, schema) = (version.id, on_target(&version.schema, self.naming));
        let places = schema.references.iter().map(|it| (it.subject_from(&subject.context), it.version));
        for (place, reference) in places.zip(&version.schema.references) {
            let is_its_copy = |copy: &super::SubjectCopy| copy.source == reference.subject_from(&original.context);
            if !self.plan.copies.get(&place.0).is_some_and(is_its_copy) {
                return Err(Halt::Clash(Clash::Reference { subject: place.0, version: place.1 }));
            }
            if !self.placed.contains(&place) {
                return Err(Halt::Awaits(place));
            }
        }
        self.require_own_id(subject, original, id, &schema)?;
        let Some(at) = self.number_on_target(subject, original, number, id)? else { return Ok(()) };
        let was_deleted = self.target.versions(subject).get(&at).map(|found| found.deleted);
        let is_mirror = self.purpose == Purpose::Mirror;
        if was_deleted.is_none() && !self.target.versions(subject).values().any(|found| found.id == id) {
            self.set_state(subject, CopyState::Pending);
        }
        // Importing a version again undoes its soft delete.
        if was_deleted.is_none_or(|was_deleted| was_deleted && !version.deleted && is_mirror) {
            self.target.insert(subject, at, Version { id, deleted: false, schema: schema.clone() });
            self.plan.steps.push(Step::Import { subject: subject.clone(), version: at, id, schema });
        }
        if version.deleted && was_deleted != Some(true) && (is_mirror || was_deleted.is_none()) {
            self.outlived.push((subject.clone(), at));
        }
        if at == number {
            let place = (subject.clone(), number);
            self.waiting.remove(&place).into_iter().flatten().for_each(|waiter| self.ready.push_front(waiter));
            self.placed.insert(place);
        }
        Ok(())
    }

    /// Wherever a consumer's look-up of `id` may end, it must find this schema or none.
    fn require_own_id(
        &self,
        subject: &SubjectName,
        original: &SubjectName,
        id: i32,
        schema: &Arc<Schema>,
    ) -> Result<(), Halt> {
        if let Some((holder, found)) = self.target.holder(&subject.context, id) {
            if !self.is_same(subject, schema, holder, found)? {
                return Err(Halt::Clash(Clash::IdTaken { id, holder: holder.clone() }));
            }
            if !schema.has_metadata_and_rules_of(&found.schema) {
                return Err(Halt::Clash(Clash::RulesDiffer { id, holder: holder.clone() }));
            }
        }
        // A consumer that names no context gets the first subject of that name, in any context, which has the id.
        let is_searched_for = original.context.is_empty() && matches!(self.plan.copies[subject].role, Role::OfTopic(_));
        for (namesake, found) in
            self.target.namesakes(subject, id).filter(|_| is_searched_for && !subject.context.is_empty())
        {
            if !self.is_same(subject, schema, &namesake, found)? {
                return Err(Halt::Clash(Clash::Shadowed { id, namesake }));
            }
        }
        Ok(())
    }

    fn is_same(
        &self,
        subject: &SubjectName,
        schema: &Arc<Schema>,
        holder: &SubjectName,
        found: &Version,
    ) -> Result<bool, Halt> {
        let references = |schema: &Schema| {
            let all = schema.references.iter();
            BTreeSet::from_iter(all.map(|it| (it.name.clone(), it.subject_from(&subject.context), it.version)))
        };
        let digests = (schema.digest, found.schema.digest);
        if schema.schema_type != found.schema.schema_type || references(schema) != references(&found.schema) {
            return Ok(false);
        }
        let doubt = || Halt::Doubt(Doubt { holder: holder.clone(), id: found.id, schema: schema.clone(), digests });
        if digests.0 == digests.1 { Ok(true) } else { self.verdicts.get(&digests).copied().ok_or_else(doubt) }
    }

    /// The source's own number, unless the subject has grown on both sides since a failover.
    /// `None` where the id is there under another number.
    fn number_on_target(
        &self,
        subject: &SubjectName,
        original: &SubjectName,
        number: i32,
        id: i32,
    ) -> Result<Option<i32>, Halt> {
        let there = self.target.versions(subject);
        let Some(found) = there.get(&number).map(|it| it.id).filter(|found| *found != id) else {
            return Ok(Some(number));
        };
        if there.values().any(|version| version.id == id) {
            return Ok(None);
        }
        let is_joined = self.purpose == Purpose::Restore
            || is_own_id(self.target.catalog(), &subject.context, found)
            || self.source.subjects[original].values().any(|it| it.id == found);
        let next = there.keys().next_back().and_then(|last| last.checked_add(1)).filter(|_| is_joined);
        next.map(Some).ok_or(Halt::Clash(Clash::VersionTaken { version: number, id, found }))
    }

    /// A subject that still waits is pending if what it waits for is only in doubt. Otherwise that never comes.
    fn settle_waiting(&mut self) {
        while let Some(subject) = self.doubted.pop() {
            self.set_state(&subject, CopyState::Pending);
            let of_subject = (subject.clone(), i32::MIN)..=(subject, i32::MAX);
            let waiters = self.waiting.extract_if(of_subject, |_, _| true).flat_map(|(_, waiters)| waiters);
            self.doubted.extend(waiters.map(|(waiter, _)| waiter));
        }
        for ((subject, version), waiters) in std::mem::take(&mut self.waiting) {
            for (waiter, _) in waiters {
                self.set_state(&waiter, CopyState::Stopped(Clash::Reference { subject: subject.clone(), version }));
            }
        }
    }

    /// A registry refuses to delete a version that a live one refers to, so such a version stays.
    fn soft_delete(&mut self) {
        let referred = |subject: &SubjectName, version: &Version| {
            Vec::from_iter(version.schema.references.iter().map(|it| (it.subject_from(&subject.context), it.version)))
        };
        let mut referrers = BTreeMap::<Place, usize>::new();
        for (subject, _, version) in self.target.catalog().versions().filter(|(_, _, version)| !version.deleted) {
            referred(subject, version).into_iter().for_each(|place| *referrers.entry(place).or_default() += 1);
        }
        for place in self.outlived.drain(..).rev() {
            if referrers.get(&place).is_none_or(|count| *count == 0) {
                for place in referred(&place.0, &self.target.versions(&place.0)[&place.1]) {
                    referrers.entry(place).and_modify(|count| *count = count.saturating_sub(1));
                }
                self.plan.steps.push(Step::SoftDelete { subject: place.0, version: place.1 });
            }
        }
    }

    fn set_state(&mut self, subject: &SubjectName, state: CopyState) {
        self.plan.copies.get_mut(subject).into_iter().for_each(|copy| copy.state = state.clone());
    }
}
