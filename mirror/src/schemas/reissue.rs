//! Keeps a producer on the target from changing what the mirrored records' ids stand for.
//!
//! A registry gives a schema that it knows the id that it has, also under a new subject. A consumer looks in the default
//! context first, and would then get that schema for the copies in our context that bear the same id. A registry hands
//! out the id under which it got a schema last, so each such schema is imported once more, above the reserved ids.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Catalog, SubjectName};
use super::plan::Step;
use super::registry::{Registry, RegistryError};
use super::reservation::{highest, is_reservation, reservation_of};

/// Left to the ids that the target's own producers get before the first import.
const GAP: i32 = 1000;

/// A version of the target's default context, and the number and id that its schema gets under the reservation.
pub struct Reissue {
    pub holder: SubjectName,
    number: i32,
    reservation: SubjectName,
    version: i32,
    id: i32,
}

impl Reissue {
    /// `copies` are topics' subjects in other contexts.
    pub fn due<'a>(alias: &str, target: &Catalog, copies: impl Iterator<Item = &'a SubjectName>) -> Vec<Self> {
        let reservation = reservation_of(alias, "");
        let Some(reserved) = target.subjects.get(&reservation) else { return Vec::new() };
        let done = BTreeSet::from_iter(reserved.values().map(|it| it.schema.identity()));
        let copied = copies.filter_map(|subject| target.subjects.get(subject)).flat_map(|all| all.values());
        let copied = BTreeMap::from_iter(copied.map(|it| (it.id, &it.schema)));
        let own = target.versions().filter(|(subject, ..)| subject.context.is_empty() && !is_reservation(subject));
        let clashing = own.filter(|(.., it)| {
            copied.get(&it.id).is_some_and(|copy| **copy != it.schema)
                && !done.contains(&it.schema.identity())
                && target.resolves("", &it.schema)
        });
        let holders = BTreeMap::from_iter(clashing.map(|(subject, number, it)| (it.id, (subject, number))));
        let last = reserved.keys().next_back().map_or(0, |number| *number);
        // The highest first, so that the registry's own next ids lie above them all.
        let top = highest(target, "", |_| true).saturating_add(GAP).saturating_add(holders.len() as i32);
        let reissue = |(step, (holder, number)): (i32, (&SubjectName, i32))| Self {
            holder: holder.clone(),
            number,
            reservation: reservation.clone(),
            version: last.saturating_add(step + 1),
            id: top - step,
        };
        (0..).zip(holders.into_values()).map(reissue).collect()
    }

    /// Reads the schema's text, which a target's catalog lacks. `None` if it is gone.
    pub async fn step(&self, target: &Registry) -> Result<Option<Step>, RegistryError> {
        let (subject, version, id) = (self.reservation.clone(), self.version, self.id);
        let row = target.version(&self.holder, self.number).await?;
        Ok(row.map(|row| Step::Import { subject, version, id, schema: row.into_version().schema }))
    }
}
