//! The internal topics that applications have made on the target, as a new release of one does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::Error;

use crate::flow::streams::possible_owners;
use crate::operations::admin::FlowAdmin;

/// By group. Of two that could have made a topic, the longer name has it.
pub(crate) struct AddedTopics(BTreeMap<String, BTreeSet<Arc<str>>>);

impl AddedTopics {
    pub async fn find(mirror: &FlowAdmin) -> Result<Self, Error> {
        let (listing, groups) = tokio::try_join!(mirror.target.metadata(None), mirror.target.list_groups())?;
        let (state, mut added) = (mirror.map.state(), BTreeMap::<_, BTreeSet<_>>::new());
        let copies = BTreeSet::from_iter(state.maps().map(|(route, _)| &route.target));
        let drills = state.applications().drills();
        let of_drills = BTreeSet::from_iter(drills.values().flat_map(|it| &it.topics));
        for topic in listing.topics.keys().filter(|topic| !copies.contains(topic) && !of_drills.contains(topic)) {
            if let Some(group) =
                possible_owners(topic).find(|it| groups.groups.contains_key(*it) || drills.contains_key(*it))
            {
                added.entry(group.to_owned()).or_default().insert(topic.clone());
            }
        }
        Ok(Self(added))
    }

    pub fn of(&self, group: &str) -> impl Iterator<Item = &Arc<str>> {
        self.0.get(group).into_iter().flatten()
    }
}
