//! When the versions that are on their way first showed on the source. Without that, schemas that keep coming would hold
//! records for as long as they do.

use std::collections::BTreeMap;

use crate::schemas::catalog::{Catalog, SubjectName};
use crate::schemas::plan::{CopyState, Plan};

/// Times here are revisions of the source's catalog. What is not known counts as always there.
#[derive(Default)]
pub(super) struct News {
    revision: u64,
    /// By the source's subject and version.
    arrivals: BTreeMap<(SubjectName, i32), u64>,
    /// By a pending copy, the arrival of the oldest version that it lacks.
    missing: BTreeMap<SubjectName, u64>,
}

impl News {
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn missing_since(&self, copy: &SubjectName) -> u64 {
        self.missing.get(copy).copied().unwrap_or(0)
    }

    pub fn on_source(&mut self, before: &Catalog, now: &Catalog) {
        let new = now.versions().filter(|(subject, number, _)| before.version(subject, *number).is_none());
        self.arrivals.extend(new.map(|(subject, number, _)| ((subject.clone(), number), now.revision)));
        self.revision = now.revision;
    }

    pub fn on_plan(&mut self, plan: &Plan, source: &Catalog, target: &Catalog) {
        let (arrivals, mut kept) = (std::mem::take(&mut self.arrivals), BTreeMap::new());
        self.missing.clear();
        for (name, copy) in plan.incomplete().filter(|(_, copy)| copy.state == CopyState::Pending) {
            let has = |id| target.subjects.get(name).is_some_and(|all| all.values().any(|it| it.id == id));
            let lacked = source.subjects[&copy.source].iter().filter(|(_, version)| !has(version.id));
            let lacked = lacked.map(|(number, _)| (copy.source.clone(), *number));
            let times = Vec::from_iter(lacked.map(|key| (arrivals.get(&key).copied().unwrap_or(0), key)));
            // A doubt is about an id that the target has, and which may stand for another schema there.
            let oldest = times.iter().map(|(at, _)| *at).min().filter(|_| plan.doubts.is_empty());
            self.missing.extend(oldest.map(|at| (name.clone(), at)));
            kept.extend(times.into_iter().map(|(at, key)| (key, at)));
        }
        self.arrivals = kept;
    }
}
