//! Follows a registry that has no bulk list, as Apicurio has none: subject by subject, and then by the next number
//! that it will issue.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use super::contexts::followed;
use super::pages::Pages;
use super::{Keeps, Look};
use crate::schemas::catalog::{Catalog, SubjectName, Version, Versions};
use crate::schemas::registry::{Page, Registry, RegistryError};
use crate::schemas::reservation::is_reservation;

/// One look follows no more new numbers, so that it ends whatever the registry says.
const MOST_NEWS: usize = 10_000;

#[derive(Default)]
pub(super) struct BySubject {
    /// By context: up to this number, every version has been read. It counts Apicurio's global ids, and elsewhere
    /// schema ids.
    read_to: BTreeMap<Arc<str>, i32>,
    /// By context, the highest number in any subject that was read.
    highest: BTreeMap<Arc<str>, i32>,
    /// The last subject that was read again in turn.
    reviewed: Option<SubjectName>,
}

/// A registry, and the catalog that is kept of it.
pub(super) struct Reading<'a> {
    pub registry: &'a Registry,
    pub catalog: &'a mut Arc<Catalog>,
    pub keeps: Keeps,
}

impl BySubject {
    pub async fn read(reading: &mut Reading<'_>) -> Result<Self, RegistryError> {
        let mut follower = Self::default();
        for subject in subjects(reading.registry, reading.catalog.has_contexts).await? {
            follower.read_subject(reading, &subject).await?;
        }
        follower.look(reading, Look::ForNewIds).await?;
        Ok(follower)
    }

    pub async fn look(&mut self, reading: &mut Reading<'_>, look: Look) -> Result<(), RegistryError> {
        if look == Look::ForNewVersions && !reading.registry.is_apicurio() {
            self.read_new_subjects(reading).await?;
        }
        for context in followed(reading.catalog) {
            self.follow_numbers(reading, &context).await?;
        }
        Ok(())
    }

    /// A subject that is read early may meanwhile get a lower number than one that is read late, so a context's first
    /// look goes over the last numbers again.
    async fn follow_numbers(&mut self, reading: &mut Reading<'_>, context: &Arc<str>) -> Result<(), RegistryError> {
        // The longer the reading took, the more may have been registered meanwhile.
        let overlap = i32::try_from(reading.catalog.subjects.len() / 10 + 2).unwrap_or(i32::MAX);
        for _ in 0..MOST_NEWS {
            let first = self.highest(context).saturating_sub(overlap).max(0);
            let next = self.read_to.entry(Arc::clone(context)).or_insert(first).saturating_add(1);
            // A number below the highest may have been skipped, or deleted for good.
            if !self.read_numbered(reading, context, next).await? && next > self.highest(context) {
                return Ok(());
            }
            self.read_to.insert(Arc::clone(context), next);
        }
        self.read_to.insert(Arc::clone(context), self.read_to[context].max(self.highest(context)));
        Ok(())
    }

    fn highest(&self, context: &str) -> i32 {
        self.highest.get(context).copied().unwrap_or(0)
    }

    /// Reads the next few subjects again, for what no new number shows: deletes, and versions past a gap.
    pub async fn review(&mut self, reading: &mut Reading<'_>, count: usize) -> Result<(), RegistryError> {
        self.read_new_subjects(reading).await?;
        let after = self.reviewed.take().map_or(Bound::Unbounded, Bound::Excluded);
        let next = reading.catalog.subjects.range((after, Bound::Unbounded)).map(|(subject, _)| subject.clone());
        let next = Vec::from_iter(next.take(count));
        for subject in &next {
            self.read_subject(reading, subject).await?;
        }
        self.reviewed = next.last().cloned().filter(|last| reading.catalog.subjects.keys().next_back() > Some(last));
        Ok(())
    }

    async fn read_new_subjects(&mut self, reading: &mut Reading<'_>) -> Result<(), RegistryError> {
        for subject in subjects(reading.registry, reading.catalog.has_contexts).await? {
            if !reading.catalog.subjects.contains_key(&subject) {
                self.read_subject(reading, &subject).await?;
            }
        }
        Ok(())
    }

    /// Whether the registry has issued that number.
    async fn read_numbered(
        &mut self,
        reading: &mut Reading<'_>,
        context: &str,
        number: i32,
    ) -> Result<bool, RegistryError> {
        let subjects = match reading.registry.is_apicurio() {
            true => reading.registry.subjects_of_global_id(number).await?,
            false => {
                let uses = reading.registry.uses(context, number).await?.unwrap_or_default();
                let subjects = uses.iter().map(|it| SubjectName::parse(&it.subject));
                Some(Vec::from_iter(subjects.filter(|it| *it.context == *context))).filter(|all| !all.is_empty())
            }
        };
        for subject in subjects.iter().flatten() {
            self.read_subject(reading, subject).await?;
        }
        Ok(subjects.is_some())
    }

    async fn read_subject(&mut self, reading: &mut Reading<'_>, subject: &SubjectName) -> Result<(), RegistryError> {
        let Reading { registry, catalog, keeps } = reading;
        let own_ids = if registry.is_apicurio() { registry.version_ids(subject).await? } else { Vec::new() };
        let numbers = BTreeSet::from_iter(registry.version_numbers(subject, true).await?);
        let live = BTreeSet::from_iter(registry.version_numbers(subject, false).await?);
        let (mut known, mut versions) = (catalog.subjects.get(subject), Versions::new());
        // From the latest down: if that has the id it had, the subject was not deleted and made again.
        let mut is_confirmed = false;
        for &number in numbers.iter().rev() {
            let cached = known.and_then(|known| known.get(&number)).cloned();
            let version = match &cached {
                Some(_) if is_confirmed => cached.clone(),
                _ => {
                    let ids = own_ids.iter().filter(|it| it.version.parse() == Ok(number));
                    let ids = Vec::from_iter(ids.flat_map(|it| [it.content_id, it.global_id]));
                    read_version(registry, (subject, number), &ids, *keeps).await?
                }
            };
            if let (Some(cached), Some(version)) = (&cached, &version) {
                is_confirmed = cached.id == version.id;
                known = known.filter(|_| is_confirmed);
            }
            versions.extend(version.map(|version| (number, Version { deleted: !live.contains(&number), ..version })));
        }
        let highest = match registry.is_apicurio() {
            true => own_ids.iter().map(|it| it.global_id).max(),
            false => versions.values().map(|it| it.id).max(),
        };
        self.highest.insert(Arc::clone(&subject.context), self.highest(&subject.context).max(highest.unwrap_or(0)));
        // A target issues no id below its reservation, and asking for each of them would take many minutes.
        if *keeps == Keeps::Digests && is_reservation(subject) {
            self.read_to.remove(&subject.context);
        }
        if catalog.subjects.get(subject).map_or(!versions.is_empty(), |known| *known != versions) {
            Arc::make_mut(catalog).replace(subject, versions);
        }
        Ok(())
    }
}

/// Apicurio gives the versions of a soft-deleted subject only by id. Which of `ids` it goes by is a setting of its own.
async fn read_version(
    registry: &Registry,
    (subject, number): (&SubjectName, i32),
    ids: &[i32],
    keeps: Keeps,
) -> Result<Option<Version>, RegistryError> {
    if let Some(row) = registry.version(subject, number).await? {
        return Ok(Some(keeps.of(row)));
    }
    for &id in ids {
        let uses = registry.uses(&subject.context, id).await?.unwrap_or_default();
        if uses.iter().any(|it| it.version == number && SubjectName::parse(&it.subject) == *subject) {
            return Ok(registry.schema(&subject.context, id).await?.map(|row| Version { id, ..keeps.of(row) }));
        }
    }
    Ok(None)
}

/// Soft-deleted ones too.
async fn subjects(registry: &Registry, of_all_contexts: bool) -> Result<Vec<SubjectName>, RegistryError> {
    let mut pages = Pages::new(String::clone);
    while let Some((offset, limit)) = pages.wanted() {
        let page = registry.subjects(Page { offset, limit, with_deleted: true, of_all_contexts }).await?;
        pages.on_page(page).map_err(|fault| registry.unusable(fault))?;
    }
    Ok(pages.into_rows().iter().map(|subject| SubjectName::parse(subject)).collect())
}
