//! Finds the target partitions that more than one source partition is copied to. A position in
//! one source says nothing of the records that the others put between.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_kafka::{Metadata, TopicPartition};
use tokio::sync::Mutex;

use super::context::GroupContext;
use crate::flow::{FlowSettings, differ, flow_of_map_topic, map_topic, some_of};
use crate::state::map::{MapError, MapState, MapTopic};
use crate::state::origins::MapTopics;

/// The search reads every map and lists every topic, so its result is used for a while.
const GOOD_FOR: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Feeder {
    alias: Arc<str>,
    topic: Arc<str>,
}

/// What the maps on the target say is copied to each of its partitions.
#[derive(Default)]
pub struct Feeders {
    by_target: HashMap<TopicPartition, Vec<Feeder>>,
    other_maps: Vec<Arc<MapTopic>>,
}

impl Feeders {
    fn add(&mut self, alias: &Arc<str>, map: &MapState, target: &Metadata) {
        let current = map.maps().filter(|(route, map)| !differ(map.target_id, target.topic_id(&route.target)));
        for (route, _) in current {
            let partition = route.target_partition();
            self.by_target
                .entry(partition)
                .or_default()
                .push(Feeder { alias: alias.clone(), topic: route.source.topic.clone() });
        }
    }

    /// Whether another flow made the group's `present` commit on the partition.
    pub fn have_placed(&self, group: &str, target: &TopicPartition, present: i64) -> bool {
        self.other_maps
            .iter()
            .any(|map| map.state().groups().note(group, target).is_some_and(|note| note.explains(present)))
    }

    /// In words, what feeds `target` besides `topic` on `alias`, whose own route may be newer than the search.
    pub fn besides(&self, target: &TopicPartition, alias: &str, topic: &str) -> Option<String> {
        let others =
            self.by_target.get(target)?.iter().filter(|feeder| (&*feeder.alias, &*feeder.topic) != (alias, topic));
        Some(some_of(others.map(|Feeder { alias, topic }| format!("{topic} on {alias}")))).filter(|all| !all.is_empty())
    }
}

pub struct FeederSearch {
    context: Arc<GroupContext>,
    maps: MapTopics,
    known: Mutex<KnownFeeders>,
}

#[derive(Default)]
struct KnownFeeders {
    /// The latest result, when it was found, and whether it covers other flows.
    latest: Option<(Arc<Feeders>, Instant, bool)>,
    /// By their sources' aliases. Held, so that the next search need not read them from the start.
    maps: BTreeMap<Arc<str>, Arc<MapTopic>>,
    unreadable: BTreeSet<Arc<str>>,
}

impl FeederSearch {
    pub fn new(context: &Arc<GroupContext>, maps: &MapTopics) -> Self {
        Self { context: context.clone(), maps: maps.clone(), known: Mutex::default() }
    }

    /// Other flows' maps are read only where a topic may be theirs too: it lacks our alias, or they have the same.
    pub async fn find(&self, targets: &[&TopicPartition]) -> Result<Arc<Feeders>, MapError> {
        let FlowSettings { policy, source_alias, .. } = &self.context.settings.flow;
        let own = flow_of_map_topic(self.context.map.name()).unwrap_or(source_alias);
        let shares_alias = own != source_alias || {
            let state = self.context.map.state();
            state.sources().choices(state.sources().all()).len() > 1
        };
        let needs_others =
            shares_alias || targets.iter().any(|target| policy.upstream_topic(source_alias, &target.topic).is_none());

        let mut known = self.known.lock().await;
        if let Some((feeders, at, has_others)) = &known.latest
            && at.elapsed() < GOOD_FOR
            && (*has_others || !needs_others)
        {
            return Ok(feeders.clone());
        }
        let listing = self.context.target.metadata(None).await?;
        let mut feeders = Feeders::default();
        feeders.add(&source_alias.as_str().into(), &self.context.map.state(), &listing);
        if needs_others {
            self.read_other_maps(&mut known, &listing).await?;
            for (alias, map) in &known.maps {
                let name = if **alias == **source_alias {
                    format!("the first source called {alias:?}").into()
                } else {
                    alias.clone()
                };
                feeders.add(&name, &map.state(), &listing);
                feeders.other_maps.push(map.clone());
            }
        }
        Ok(known.latest.insert((Arc::new(feeders), Instant::now(), needs_others)).0.clone())
    }

    async fn read_other_maps(&self, known: &mut KnownFeeders, target: &Metadata) -> Result<(), MapError> {
        let aliases = target.topics.keys().filter_map(|topic| flow_of_map_topic(topic));
        let follow = |alias: &str| (alias.into(), self.maps.map_on(self.context.map.client(), &map_topic(alias)));
        known.maps = aliases.filter(|alias| map_topic(alias) != self.context.map.name()).map(follow).collect();
        let maps = Vec::from_iter(known.maps.values().map(Arc::as_ref));
        let outcomes = MapTopic::catch_up_all(self.context.map.client(), &maps).await;
        for (alias, outcome) in known.maps.keys().zip(outcomes) {
            match outcome {
                Err(MapError::Kafka(error)) if error.is_retriable() => return Err(error.into()),
                // Another team's map, which we may not read or do not understand, must not stop our groups.
                Err(error) if known.unreadable.insert(alias.clone()) => {
                    tracing::warn!("cannot tell which topics the flow from {alias} feeds: {error}");
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::groups::translate::positions::tests::map_of;

    #[test]
    fn a_partition_is_shared_by_two_flows_or_by_two_topics_of_one() {
        let (mut feeders, target) = (Feeders::default(), Metadata::default());
        feeders.add(&"A".into(), &map_of(&[("t", "t"), ("u", "all"), ("v", "all"), ("w", "w")]), &target);
        feeders.add(&"C".into(), &map_of(&[("t", "t"), ("x", "x")]), &target);
        let besides = |target, topic| feeders.besides(&TopicPartition::new(target, 0), "A", topic);
        assert_eq!(besides("t", "t").as_deref(), Some("t on C"));
        assert_eq!(besides("all", "u").as_deref(), Some("v on A"));
        assert_eq!(besides("w", "w"), None);
        assert_eq!(besides("x", "x").as_deref(), Some("x on C"), "our own route need not be known yet");
    }
}
