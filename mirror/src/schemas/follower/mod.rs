//! Keeps a catalog of one registry up to date, with as few requests as that registry allows.

mod bulk;
mod by_subject;
mod contexts;
mod pages;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::bulk::Bulk;
use self::by_subject::{BySubject, Reading};
use self::contexts::{Contexts, followed};
use super::catalog::{Catalog, SubjectName, Version};
use super::registry::{Page, Registry, RegistryError, Row};

/// Where each takes four requests of its own.
const SUBJECTS_PER_REVIEW: usize = 10;
/// About a second of reading, at the default rate.
const VERSIONS_PER_INTERVAL: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeps {
    /// To be imported elsewhere.
    Texts,
    /// To be compared with.
    Digests,
}

impl Keeps {
    pub fn of(self, row: Row) -> Version {
        let mut version = row.into_version();
        if self == Self::Digests {
            Arc::make_mut(&mut version.schema).text = Arc::default();
        }
        version
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    /// Without a list of subjects or versions, which costs the registry more.
    ForNewIds,
    /// Also for a known schema under another subject.
    ForNewVersions,
}

enum Method {
    Bulk(Bulk),
    BySubject(BySubject),
}

pub(crate) struct Follower {
    pub registry: Registry,
    keeps: Keeps,
    catalog: Arc<Catalog>,
    /// `None` until the first reading is complete.
    method: Option<Method>,
    /// As of the last complete reading.
    contexts: Contexts,
    requests_per_look: u64,
    /// A registry that has been away may be back with other schemas under the same ids.
    has_failed: bool,
    reviewed: Instant,
}

impl Follower {
    pub fn of_source(registry: Registry) -> Self {
        Self {
            registry,
            keeps: Keeps::Texts,
            catalog: Arc::default(),
            method: None,
            contexts: Contexts::Unsupported,
            requests_per_look: 1,
            has_failed: false,
            reviewed: Instant::now(),
        }
    }

    pub fn of_target(registry: Registry) -> Self {
        Self { keeps: Keeps::Digests, ..Self::of_source(registry) }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn revision(&self) -> u64 {
        self.catalog.revision
    }

    pub fn has_read(&self) -> bool {
        self.method.is_some()
    }

    /// The most that a look takes when it finds nothing.
    pub(super) fn requests_per_look(&self) -> u64 {
        self.requests_per_look
    }

    /// The next look reads everything, and believes nothing that was read before.
    pub(super) fn forget(&mut self) {
        (self.catalog, self.method) = (Catalog { revision: self.revision() + 1, ..Catalog::default() }.into(), None);
    }

    /// Afterwards the catalog has every version that was registered before the call.
    pub(super) async fn look(&mut self, look: Look) -> Result<(), RegistryError> {
        let outcome = self.find_news(look).await;
        self.has_failed = outcome.is_err();
        outcome
    }

    /// For those who keep others waiting: a review once in `interval`, or more rarely where that takes long.
    /// Only a review finds an id that has come to stand for another schema.
    pub(super) async fn look_or_review(&mut self, look: Look, interval: Duration) -> Result<(), RegistryError> {
        let versions = match self.method {
            Some(Method::Bulk(ref bulk)) => bulk.rows(),
            _ => 0,
        };
        if self.reviewed.elapsed() < interval * (1 + versions / VERSIONS_PER_INTERVAL) as u32 {
            return self.look(look).await;
        }
        self.review().await?;
        (self.reviewed, self.has_failed) = (Instant::now(), false);
        Ok(())
    }

    async fn find_news(&mut self, look: Look) -> Result<(), RegistryError> {
        // No id tells of another context's first schema. Only a list does: of all contexts' subjects, or of the contexts.
        let look = if self.contexts == Contexts::Several { Look::ForNewVersions } else { look };
        let lists_all = look == Look::ForNewVersions && self.contexts != Contexts::Unsupported;
        if !lists_all && self.has_other_contexts().await? {
            return self.read().await;
        }
        let Self { registry, keeps, catalog, method, has_failed, .. } = self;
        match method {
            Some(Method::BySubject(it)) => it.look(&mut Reading { registry, catalog, keeps: *keeps }, look).await,
            Some(Method::Bulk(bulk)) if !*has_failed && !bulk.has_news(registry, look).await? => Ok(()),
            _ => self.read().await,
        }
    }

    async fn has_other_contexts(&self) -> Result<bool, RegistryError> {
        let matters = self.keeps == Keeps::Texts && self.has_read() && !self.registry.is_apicurio();
        Ok(matters && Contexts::read(&self.registry, self.keeps).await? != self.contexts)
    }

    /// Also finds what has been deleted: all of it, or without a bulk list that of the next few subjects.
    pub async fn review(&mut self) -> Result<(), RegistryError> {
        let is_by_subject = matches!(self.method, Some(Method::BySubject(_))) && !self.has_other_contexts().await?;
        let (true, Self { registry, keeps, catalog, method: Some(Method::BySubject(follower)), .. }) =
            (is_by_subject, &mut *self)
        else {
            return self.read().await;
        };
        let reading = &mut Reading { registry, catalog, keeps: *keeps };
        follower.review(reading, SUBJECTS_PER_REVIEW).await?;
        follower.look(reading, Look::ForNewIds).await
    }

    /// Takes in a version that we have written or read ourselves.
    pub(super) fn note(&mut self, subject: &SubjectName, number: i32, version: Version) {
        Arc::make_mut(&mut self.catalog).insert(subject.clone(), number, version);
    }

    async fn read(&mut self) -> Result<(), RegistryError> {
        let contexts = Contexts::read(&self.registry, self.keeps).await?;
        self.read_versions(contexts != Contexts::Unsupported).await?;
        let lists = 1 + u64::from(contexts == Contexts::Unsupported);
        (self.contexts, self.requests_per_look) = (contexts, followed(&self.catalog).len() as u64 + lists);
        Ok(())
    }

    async fn read_versions(&mut self, has_contexts: bool) -> Result<(), RegistryError> {
        let (registry, keeps) = (&self.registry, self.keeps);
        let has_subjects = self.catalog.subjects.is_empty() && !registry.subjects(Page::FIRST_ROW).await?.is_empty();
        if let Some((bulk, catalog)) = Bulk::read(registry, has_contexts, keeps).await? {
            // Called fine, a list that a registry has misunderstood would leave every schema behind in silence.
            if catalog.subjects.is_empty() && has_subjects {
                return Err(registry.unusable("has subjects, and lists no schemas"));
            }
            if (&catalog.subjects, has_contexts) != (&self.catalog.subjects, self.catalog.has_contexts) {
                self.catalog = Catalog { revision: self.revision() + 1, ..catalog }.into();
            }
            (self.method, self.reviewed) = (Some(Method::Bulk(bulk)), Instant::now());
            return Ok(());
        }
        // What an attempt has read is kept, and spares the next one those versions.
        Arc::make_mut(&mut self.catalog).has_contexts = has_contexts;
        let follower = BySubject::read(&mut Reading { registry, catalog: &mut self.catalog, keeps }).await?;
        self.method = Some(Method::BySubject(follower));
        Ok(())
    }
}
