//! Stateful applications. Their commits mean something only together with their state, so they move by recovery points.
//!
//! A *recovery point* is a group's commits, with the part of each of its topics that belongs to them. It is *usable* once all
//! of that, and the input before the commits, has been copied.

mod keeper;
#[cfg(test)]
mod model;
mod owners;
mod recognise;
mod sampler;
mod source;
mod transactions;
mod usable;
mod window;
mod writers;

use std::collections::BTreeMap;

pub use self::keeper::PointKeeper;
pub(crate) use self::recognise::{Application, Catalog};
pub(crate) use self::sampler::PointSampler;
pub use self::usable::Unusable;
pub(crate) use self::usable::{PointOnTarget, locate, newest_usable, obstacle, shared_to};
use super::{Groups, SourceCommits};

impl Groups {
    /// Puts each application's newest usable point in the place of its commits. Gives those that have none, and why.
    pub fn use_recovery_points(&self, all: &mut BTreeMap<String, SourceCommits>) -> BTreeMap<String, Unusable> {
        let (state, mut unusable) = (self.context.map.state(), BTreeMap::new());
        // With no map there can be no point, and the flow has said that it gives only Java's guarantees.
        for (group, on_source) in all.iter_mut().filter(|_| self.context.map.absence().is_none()) {
            let has_state = match state.applications().newest_point(group) {
                Some(newest) => !newest.is_stateless(),
                None => recognise::may_have_state(&self.context, group, &on_source.commits),
            };
            if has_state {
                match newest_usable(&self.context, &state, group) {
                    Ok(found) => on_source.commits = found.point.commits,
                    Err(why) => _ = unusable.insert(group.clone(), why),
                }
            }
        }
        unusable
    }
}
