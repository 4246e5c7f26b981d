//! What the source holds that came from the target. It is never copied back, and so is no lag.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_kafka::{Client, Metadata, TopicPartition};

use crate::flow::{Side, SourceSettings};
use crate::state::loops::mapped_echoes;
use crate::state::map::{MapError, Origin};
use crate::state::origins::{ClusterMaps, Echoes, MapTopics, Origins};

/// The maps are followed anyway, so what is known without this read is nearly as good.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct EchoCounter {
    maps: Arc<ClusterMaps>,
    target: Client,
    local_only: bool,
    origins: Option<Origins>,
    /// By source topic, the target's topics that it has copies of.
    originals: HashMap<Arc<str>, Vec<Origin>>,
}

impl EchoCounter {
    pub fn new(settings: &SourceSettings) -> Result<Self, ConfigError> {
        let maps = MapTopics::of_process().cluster_maps(&settings.flow, Side::Source)?;
        let target = settings.flow.admin(Side::Target, "lag-target-admin")?;
        Ok(Self { maps, target, local_only: settings.local_only, origins: None, originals: HashMap::new() })
    }

    /// For an observer who does not know the flow's settings.
    pub fn between(source: Client, target: Client) -> Self {
        let maps = Arc::new(ClusterMaps::new(source, MapTopics::of_process()));
        Self { maps, target, local_only: false, origins: None, originals: HashMap::new() }
    }

    /// Asks nothing of a source that has no map topic. After a failure, what was known stands; the
    /// tasks need the same answers, and report it.
    pub async fn refresh(&mut self, is_copied: impl Fn(&str) -> bool, listing: &Arc<Metadata>) {
        match tokio::time::timeout(PATIENCE, self.read(is_copied, listing)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!("new echoes may count as lag: {error}"),
            Err(_) => tracing::debug!("new echoes may count as lag: no answer in time"),
        }
    }

    async fn read(&mut self, is_copied: impl Fn(&str) -> bool, listing: &Arc<Metadata>) -> Result<(), MapError> {
        let origins = self.origins.insert(self.maps.read_listed(listing.clone()).await?);
        let mut originals = HashMap::new();
        for (name, topic) in &listing.topics {
            let inflows = origins.inflows(name, topic.id);
            if !inflows.is_empty() && is_copied(name) {
                originals.insert(name.clone(), Vec::from_iter(inflows.into_iter().map(|inflow| inflow.lineage.origin)));
            }
        }
        let names: BTreeSet<_> = originals.values().flatten().map(|origin| origin.topic.clone()).collect();
        if !names.is_empty() {
            let target = self.target.metadata(Some(&Vec::from_iter(names))).await?;
            originals
                .values_mut()
                .for_each(|origins| origins.retain(|origin| origin.is(target.topic_id(&origin.topic))));
        }
        self.originals = originals;
        Ok(())
    }

    /// Whether `topic` is the copy of a target topic of another name, which the connector leaves out.
    pub fn would_loop(&self, settings: &SourceSettings, topic: &str) -> bool {
        let is_elsewhere =
            |original: &Origin| *original.topic != *topic && *original.topic != settings.flow.remote_topic(topic);
        !self.local_only && self.originals.get(topic).is_some_and(|originals| originals.iter().any(is_elsewhere))
    }

    pub(super) fn echoes(&self, partition: &TopicPartition) -> Echoes {
        let Some((origins, originals)) = self.origins.as_ref().zip(self.originals.get(&partition.topic)) else {
            return Echoes::default();
        };
        let drops = |origin: &Origin| self.local_only || originals.iter().any(|original| origin.is(original.id));
        // Where echoes cannot be told, the partition is blocked, and all of it counts.
        origins.authors(partition).echoes(drops).unwrap_or_default()
    }

    /// How many of the records at `offsets` are echoes that the opposite flow has mapped by now.
    pub(super) fn count(&self, partition: &TopicPartition, offsets: Range<i64>) -> i64 {
        let Some((origins, originals)) = self.origins.as_ref().zip(self.originals.get(&partition.topic)) else {
            return 0;
        };
        mapped_echoes(
            origins,
            partition,
            offsets,
            &Vec::from_iter(originals.iter().map(|original| original.id)),
            self.local_only,
        )
    }
}
