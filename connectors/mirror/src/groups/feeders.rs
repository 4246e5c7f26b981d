//! Finds the target partitions that more than one source partition is copied to. A position in
//! one source says nothing of the records that the others put between.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_kafka::{Metadata, TopicPartition};
use tokio::sync::Mutex;

use super::{Groups, translate};
use crate::Shared;
use crate::flow::{flow_of_map_topic, map_topic};
use crate::offset_map::{MapError, MapState, MapTopic};

/// The search reads every map and lists every topic, so its result is used for a while.
const GOOD_FOR: Duration = Duration::from_secs(5);

/// Each crowded target partition, with its feeders in words.
pub(super) type Crowded = HashMap<TopicPartition, String>;

pub(super) struct Feeders {
    shared: Shared,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The maps of the flows into our target, by their sources' aliases.
    maps: BTreeMap<String, Arc<MapTopic>>,
    crowded: Option<(Instant, Arc<Crowded>)>,
}

impl Feeders {
    pub fn new(shared: &Shared) -> Self {
        Self { shared: shared.clone(), known: Mutex::default() }
    }
}

impl Groups {
    pub(super) async fn crowded(&self) -> Result<Arc<Crowded>, MapError> {
        let mut known = self.feeders.known.lock().await;
        if let Some((_, crowded)) = known.crowded.as_ref().filter(|(at, _)| at.elapsed() < GOOD_FOR) {
            return Ok(crowded.clone());
        }
        let listing = self.target.metadata(None).await?;
        let follow = |alias: &str| (alias.to_owned(), self.feeders.shared.map_beside(&self.map, &map_topic(alias)));
        known.maps = listing.topics.keys().filter_map(|topic| flow_of_map_topic(topic)).map(follow).collect();
        let mut feeders = HashMap::new();
        for (alias, map) in &known.maps {
            map.catch_up().await?;
            note_feeders(&mut feeders, alias, &map.state(), &listing);
        }
        let crowded = Arc::new(with_several(feeders));
        known.crowded = Some((Instant::now(), crowded.clone()));
        Ok(crowded)
    }
}

fn note_feeders(feeders: &mut HashMap<TopicPartition, Vec<String>>, alias: &str, map: &MapState, target: &Metadata) {
    for (route, _) in
        map.maps().filter(|(route, map)| !translate::differ(map.target_id, target.topic_id(&route.target)))
    {
        let partition = TopicPartition::new(route.target.clone(), route.source.partition);
        feeders.entry(partition).or_default().push(format!("{} on {alias}", route.source.topic));
    }
}

fn with_several(feeders: HashMap<TopicPartition, Vec<String>>) -> Crowded {
    let crowded = feeders.into_iter().filter(|(_, feeders)| feeders.len() > 1);
    crowded.map(|(partition, feeders)| (partition, crate::rounds::some_of(feeders))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::groups::translate::tests::map_of;

    #[test]
    fn a_partition_is_crowded_by_two_flows_or_by_two_topics_of_one() {
        let mut feeders = HashMap::new();
        let target = Metadata::default();
        note_feeders(&mut feeders, "A", &map_of(&[("t", "t"), ("u", "all"), ("v", "all"), ("w", "w")]), &target);
        note_feeders(&mut feeders, "C", &map_of(&[("t", "t")]), &target);
        let crowded = |topic, feeders: &str| (TopicPartition::new(topic, 0), feeders.to_owned());
        assert_eq!(with_several(feeders), [crowded("t", "t on A, t on C"), crowded("all", "u on A, v on A")].into());
    }
}
