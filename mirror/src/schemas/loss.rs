//! Tells with one small request, or two, whether the target's registry still has the copies that were seen there.
//!
//! The count of its versions finds a registry that was emptied, one that was set back, and a subject deleted for good.
//! Where a count proves nothing, because the registry has grown or cannot list in bulk, the newest copy is asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::catalog::{Catalog, SubjectName, Version};
use super::plan::Plan;
use super::registry::{Page, Registry, RegistryError, Row};

/// A long import outgrows a catalog at once, and needs the reads that counting would take.
const UNCOUNTED_AFTER_GROWTH: Duration = Duration::from_secs(1);

/// A catalog of the target that has at least one of a flow's copies.
pub struct KnownCopies {
    catalog: Arc<Catalog>,
    versions: usize,
    newest: (SubjectName, i32),
}

impl KnownCopies {
    /// `None` if there is nothing to lose.
    pub fn of(plan: &Plan, catalog: &Arc<Catalog>) -> Option<Self> {
        let copies = catalog.versions().filter(|(subject, ..)| plan.copies.contains_key(*subject));
        // Apicurio does not show a soft-deleted subject's versions.
        let (subject, number, _) = copies.max_by_key(|(.., version)| (!version.deleted, version.id))?;
        let (newest, versions) = ((subject.clone(), number), catalog.versions().count());
        Some(Self { catalog: Arc::clone(catalog), versions, newest })
    }

    fn has(&self, row: Row) -> bool {
        let known = self.catalog.version(&SubjectName::parse(&row.subject), row.version);
        let Version { id, schema, .. } = row.into_version();
        known.is_some_and(|known| (known.id, known.schema.digest) == (id, schema.digest))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Kept,
    /// It has the newest copy, and more versions than the catalog.
    Grown,
    /// Nothing that the catalog says can be relied on.
    Lost,
}

#[derive(Default)]
pub struct LossCheck {
    cannot_count: bool,
    /// The revision of the catalog that the registry has outgrown, and when that was found.
    grown: Option<(u64, Instant)>,
}

impl LossCheck {
    pub async fn run(&mut self, registry: &Registry, known: &KnownCopies) -> Result<Finding, RegistryError> {
        let counted = self.count(registry, known).await?;
        if let Some(finding @ (Finding::Kept | Finding::Lost)) = counted {
            return Ok(finding);
        }
        let (subject, number) = &known.newest;
        if !registry.version(subject, *number).await?.is_some_and(|row| known.has(row)) {
            return Ok(Finding::Lost);
        }
        self.grown = counted.map(|_| (known.catalog.revision, Instant::now())).or(self.grown);
        Ok(counted.unwrap_or(Finding::Kept))
    }

    /// Asks for the row that should be last, and one more.
    async fn count(&mut self, registry: &Registry, known: &KnownCopies) -> Result<Option<Finding>, RegistryError> {
        let Catalog { revision, has_contexts, .. } = *known.catalog;
        let has_grown = self.grown.is_some_and(|(it, at)| it == revision && at.elapsed() < UNCOUNTED_AFTER_GROWTH);
        if self.cannot_count || has_grown {
            return Ok(None);
        }
        let page = Page { offset: known.versions - 1, limit: 2, with_deleted: true, of_all_contexts: has_contexts };
        // One that ignores the page would send its whole list each time.
        let Some(mut tail) = registry.rows(page).await?.filter(|tail| tail.len() <= page.limit) else {
            self.cannot_count = true;
            return Ok(None);
        };
        Ok(Some(match tail.pop() {
            Some(_) if !tail.is_empty() => Finding::Grown,
            Some(last) => {
                if known.has(last) {
                    Finding::Kept
                } else {
                    Finding::Lost
                }
            }
            None => Finding::Lost,
        }))
    }
}
