//! The routes that a failback may need, by the partition on the target, which transforms may feed from several.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_kafka::TopicPartition;

use crate::operations::moves::{FlowInventory, routes_of};
use crate::operations::restore::RestoreScope;
use crate::state::map::Route;

pub(super) struct CopyRoutes(BTreeMap<TopicPartition, Vec<Route>>);

impl CopyRoutes {
    pub fn new(inventory: &FlowInventory<'_>, scope: &RestoreScope, adopted: Vec<Route>) -> Self {
        // A group's commits on the copy of a deleted topic have no place to go.
        let has_original = |topic: &&Arc<str>| !scope.deleted.contains(*topic);
        let topics = inventory.topics.iter().filter(has_original).cloned().collect();
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for route in routes_of(inventory.mirror(), inventory, &topics).into_iter().chain(adopted) {
            routes.entry(route.target_partition()).or_default().push(route);
        }
        Self(routes)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.values().flatten()
    }

    pub fn to(&self, copy: &TopicPartition) -> &[Route] {
        self.0.get(copy).map_or(&[], Vec::as_slice)
    }

    /// Unless its target has one.
    pub fn add(&mut self, route: &Route) {
        self.0.entry(route.target_partition()).or_insert_with(|| vec![route.clone()]);
    }
}
