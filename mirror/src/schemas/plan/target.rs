//! The target as it will be after the steps so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::schemas::catalog::{Catalog, SubjectName, Version, Versions};

pub(super) struct PlannedTarget {
    catalog: Catalog,
    /// By context and id, one subject and version that has it.
    holders: BTreeMap<(Arc<str>, i32), (SubjectName, i32)>,
    contexts: BTreeSet<Arc<str>>,
}

impl PlannedTarget {
    pub fn new(catalog: &Catalog) -> Self {
        let holders =
            catalog.versions().map(|(it, number, version)| ((it.context.clone(), version.id), (it.clone(), number)));
        let contexts = catalog.subjects.keys().map(|subject| subject.context.clone()).collect();
        Self { catalog: catalog.clone(), holders: holders.collect(), contexts }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn versions(&self, subject: &SubjectName) -> &Versions {
        static NONE: Versions = Versions::new();
        self.catalog.subjects.get(subject).unwrap_or(&NONE)
    }

    pub fn holder(&self, context: &Arc<str>, id: i32) -> Option<(&SubjectName, &Version)> {
        let (subject, number) = self.holders.get(&(context.clone(), id))?;
        Some((subject, self.catalog.version(subject, *number)?))
    }

    /// The subjects of that name in other contexts, where they have that id. Those below its own are the source's too.
    pub fn namesakes(&self, subject: &SubjectName, id: i32) -> impl Iterator<Item = (SubjectName, &Version)> {
        let others = self
            .contexts
            .iter()
            .filter(|it| **it != subject.context && !it.starts_with(&format!("{}.", subject.context)));
        others.filter_map(move |context| {
            let namesake = SubjectName { context: context.clone(), name: subject.name.clone() };
            let version = self.versions(&namesake).values().find(|version| version.id == id)?;
            Some((namesake, version))
        })
    }

    pub fn insert(&mut self, subject: &SubjectName, number: i32, version: Version) {
        self.holders.entry((subject.context.clone(), version.id)).or_insert_with(|| (subject.clone(), number));
        self.catalog.insert(subject.clone(), number, version);
    }
}
