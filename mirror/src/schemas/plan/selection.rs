//! The subjects that a plan covers: those that the naming picks, and whatever they refer to.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::{Clash, CopyState, Naming, Plan, Role, SubjectCopy};
use crate::schemas::catalog::{Catalog, Schema, SubjectName};

/// A plan with no steps, in which every copy is complete.
pub(super) fn select(source: &Catalog, naming: &dyn Naming) -> Plan {
    let named = source.subjects.iter().filter_map(|(it, all)| naming.copy(it, all).map(|copy| (it.clone(), copy)));
    let (mut plan, mut next) = (Plan::default(), Vec::from_iter(named));
    next.reverse();
    let mut referenced = Vec::new();
    while let Some((subject, (name, role))) = next.pop().or_else(|| referenced.pop()) {
        let Some(versions) = source.subjects.get(&subject) else { continue };
        let name = SubjectName { context: naming.context(&subject.context), name };
        match plan.copies.entry(name) {
            Entry::Vacant(entry) => {
                // A reference keeps its subject's name, and so the referrer its GUID. A topic's subject that is
                // referred to is therefore copied twice.
                let references = versions.values().flat_map(|version| &version.schema.references);
                let subjects = references.map(|reference| reference.subject_from(&subject.context));
                referenced.extend(subjects.map(|it| (it.clone(), (it.name, Role::Referenced))));
                entry.insert(SubjectCopy { source: subject, role, state: CopyState::Complete });
            }
            Entry::Occupied(entry) if entry.get().source != subject && role != Role::Referenced => {
                let state = CopyState::Stopped(Clash::NameTaken { other: entry.get().source.clone() });
                plan.nameless.push((entry.key().clone(), SubjectCopy { source: subject, role, state }));
            }
            Entry::Occupied(_) => {}
        }
    }
    plan
}

/// `schema` as the target is to have it: a reference that names a context follows that context.
pub(super) fn on_target(schema: &Arc<Schema>, naming: &dyn Naming) -> Arc<Schema> {
    let mut copy = Arc::clone(schema);
    for (index, reference) in schema.references.iter().enumerate().filter(|(_, it)| it.names_context()) {
        let SubjectName { context, name } = reference.subject_from("");
        let moved = naming.context(&context);
        if moved != context {
            let moved = if moved.is_empty() { "." } else { &moved };
            Arc::make_mut(&mut copy).references[index].subject = format!(":{moved}:{name}");
        }
    }
    copy
}
