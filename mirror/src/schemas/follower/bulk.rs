//! Follows a registry that lists all its versions at once, as Confluent's does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::contexts::followed;
use super::pages::Pages;
use super::{Keeps, Look};
use crate::schemas::catalog::{Catalog, SubjectName, Version};
use crate::schemas::registry::{Page, Registry, RegistryError, Row};

/// Of the schemas' texts in one catalog.
const MOST_TEXT_MIB: usize = 512;

/// Subject, version and id.
type RowKey = (String, i32, i32);

/// What a few small requests can hold against the registry, to tell that it has no new version.
pub(super) struct Bulk {
    /// By context: an id to ask by, and the answer from before the last check of the listing.
    max_ids: BTreeMap<Arc<str>, (i32, MaxId)>,
    rows: usize,
    /// With its schema's digest.
    last_row: Option<(RowKey, u64)>,
    has_contexts: bool,
}

/// A context's highest id. A registry that was rebuilt may have the same, so the digest of the schema that
/// was asked for goes with it.
type MaxId = (i32, u64);

struct Listed {
    key: RowKey,
    says_if_deleted: bool,
    version: Version,
}

impl Bulk {
    /// `None` if the registry has no such list.
    pub async fn read(
        registry: &Registry,
        has_contexts: bool,
        keeps: Keeps,
    ) -> Result<Option<(Self, Catalog)>, RegistryError> {
        let Some(listed) = list(registry, has_contexts, true, keeps).await? else { return Ok(None) };
        // Second, so that a version which is registered in between does not pass for a deleted one.
        let live = match listed.iter().all(|row| row.says_if_deleted) {
            true => None,
            false => list(registry, has_contexts, false, Keeps::Digests).await?,
        };
        let live = live.map(|rows| BTreeSet::from_iter(rows.into_iter().map(|row| row.key)));
        let mut bulk = Self {
            max_ids: BTreeMap::new(),
            rows: listed.len(),
            last_row: listed.last().map(|it| (it.key.clone(), it.version.schema.digest)),
            has_contexts,
        };
        let mut catalog = Catalog { has_contexts, ..Catalog::default() };
        for Listed { key, mut version, .. } in listed {
            version.deleted |= live.as_ref().is_some_and(|live| !live.contains(&key));
            catalog.insert(SubjectName::parse(&key.0), key.1, version);
        }
        if keeps == Keeps::Texts {
            bulk.read_max_ids(registry, &catalog).await?;
        }
        Ok(Some((bulk, catalog)))
    }

    async fn read_max_ids(&mut self, registry: &Registry, catalog: &Catalog) -> Result<(), RegistryError> {
        for context in followed(catalog) {
            // The shortest schema makes for the smallest reply.
            let known = catalog.in_context(&context).flat_map(|(_, versions)| versions.values());
            let Some(id) = known.min_by_key(|it| it.schema.text.len()).map(|it| it.id) else { continue };
            let answer = max_id(registry, &context, id).await?;
            self.max_ids.extend(answer.map(|max| (context, (id, max))));
        }
        // They were asked after the listing, and so vouch for that only if the list has not grown since.
        if !self.max_ids.is_empty() && self.has_other_rows(registry).await? {
            self.max_ids.clear();
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The highest id misses a known schema under a new subject. The count of rows misses a new version that comes
    /// together with a hard delete, and costs the registry more.
    pub async fn has_news(&self, registry: &Registry, look: Look) -> Result<bool, RegistryError> {
        for (context, (id, known)) in &self.max_ids {
            if max_id(registry, context, *id).await? != Some(*known) {
                return Ok(true);
            }
        }
        if look == Look::ForNewIds && !self.max_ids.is_empty() {
            return Ok(false);
        }
        self.has_other_rows(registry).await
    }

    /// Asks for the row that was last, and one more.
    async fn has_other_rows(&self, registry: &Registry) -> Result<bool, RegistryError> {
        let offset = self.rows.saturating_sub(1);
        let page = Page { offset, limit: 2, with_deleted: true, of_all_contexts: self.has_contexts };
        let Some(mut tail) = registry.rows(page).await? else { return Ok(true) };
        let ignores_offsets = self.rows > 2 && tail.len() == self.rows;
        let has_more = tail.len() > 1 && !ignores_offsets;
        Ok(has_more || tail.pop().map(|row| (key(&row), row.into_version().schema.digest)) != self.last_row)
    }
}

fn key(row: &Row) -> RowKey {
    (row.subject.clone(), row.version, row.id)
}

async fn max_id(registry: &Registry, context: &str, id: i32) -> Result<Option<MaxId>, RegistryError> {
    Ok(registry.schema(context, id).await?.and_then(|row| Some((row.max_id?, row.into_version().schema.digest))))
}

async fn list(
    registry: &Registry,
    of_all_contexts: bool,
    with_deleted: bool,
    keeps: Keeps,
) -> Result<Option<Vec<Listed>>, RegistryError> {
    let (mut pages, mut bytes) = (Pages::new(|row: &Listed| row.key.clone()), 0);
    while let Some((offset, limit)) = pages.wanted() {
        let rows = match registry.rows(Page { offset, limit, with_deleted, of_all_contexts }).await {
            Ok(Some(rows)) => rows,
            Ok(None) => return Ok(None),
            Err(error) => {
                pages.on_error(error)?;
                continue;
            }
        };
        if rows.iter().any(|row| row.subject.is_empty() || row.version < 1) {
            return Err(registry.unusable("lists a schema without its subject or version"));
        }
        let listed =
            |row: Row| Listed { key: key(&row), says_if_deleted: row.deleted.is_some(), version: keeps.of(row) };
        let page = Vec::from_iter(rows.into_iter().map(listed));
        bytes += page.iter().map(|row| row.version.schema.text.len()).sum::<usize>();
        if bytes > MOST_TEXT_MIB << 20 {
            return Err(registry.unusable(format!("has more than the limit of {MOST_TEXT_MIB} MiB of schemas")));
        }
        pages.on_page(page).map_err(|fault| registry.unusable(fault))?;
    }
    Ok(Some(pages.into_rows()))
}
