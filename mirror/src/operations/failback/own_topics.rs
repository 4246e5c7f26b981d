//! The topics that were made on the target, as during an outage. A restore takes one for a copy if it is named.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::{Metadata, TopicPartition};

use crate::flow::Side;
use crate::operations::admin::{CommandError, FlowAdmin, partitions_of};
use crate::operations::moves::FlowInventory;
use crate::state::map::Route;

pub(super) struct OwnTopics {
    /// By the name that it would have on the source, the name on the target.
    names: BTreeMap<Arc<str>, Arc<str>>,
    listing: Arc<Metadata>,
}

impl OwnTopics {
    /// Those that no flow writes, that the source lacks, and that the flow would take from there.
    pub async fn find(mirror: &FlowAdmin, inventory: &FlowInventory<'_>) -> Result<Self, CommandError> {
        let maps = mirror.cluster_maps(Side::Target).map_err(|error| CommandError::BadRequest(error.to_string()))?;
        let (origins, flow) = (maps.read().await?.require(|_| false)?, mirror.flow());
        let copies = BTreeSet::from_iter(inventory.topics.iter().filter_map(|topic| mirror.target_topic(topic).ok()));
        let own = origins.listing.topics.iter().filter_map(|(name, listed)| {
            let at_home: Arc<str> = flow.policy.upstream_topic(&flow.source_alias, name).unwrap_or(name).into();
            let is_known = inventory.topics.contains(&at_home) || inventory.listing.topics.contains_key(&at_home);
            let is_taken = mirror.settings.select(&at_home).is_ok() && !flow.policy.is_heartbeats(name);
            let is_copy = copies.contains(name) || !origins.inflows(name, listed.id).is_empty();
            (is_taken && !is_known && !is_copy).then(|| (at_home, name.clone()))
        });
        Ok(Self { names: own.collect(), listing: origins.listing.clone() })
    }

    /// Makes the flow's own those that `wanted` gives by either name, and puts the source's names in its place.
    pub fn adopt(
        &mut self,
        mirror: &FlowAdmin,
        inventory: &mut FlowInventory<'_>,
        wanted: &mut [String],
    ) -> Vec<Route> {
        let (mut adopted, mut routes) = (BTreeMap::new(), Vec::new());
        for item in wanted {
            let is_named = |at_home: &Arc<str>, name: &mut Arc<str>| [&**at_home, &**name].contains(&item.trim());
            let Some((at_home, name)) = self.names.extract_if(.., is_named).next() else { continue };
            let source = |it: TopicPartition| TopicPartition::new(at_home.clone(), it.partition);
            routes.extend(
                partitions_of(&self.listing, &name).map(|it| Route { source: source(it), target: name.clone() }),
            );
            *item = at_home.to_string();
            inventory.topics.insert(at_home.clone());
            adopted.insert(at_home, name);
        }
        mirror.adopted.get_or_init(|| adopted);
        routes
    }

    /// By their names on the target.
    pub fn left(self) -> Vec<Arc<str>> {
        self.names.into_values().collect()
    }
}
