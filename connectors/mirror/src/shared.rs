//! What the connectors and tasks of one process have in common.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use tain_connector::config::ConfigError;
use tain_kafka::{Client, ClientSettings};

use crate::FlowSettings;
use crate::flow::{ClientKind, Side};
use crate::groups::{FoundWhole, GivenUp, JavaSyncs, LastCheckpoints};
use crate::offset_map::MapTopic;
use crate::origins::ClusterMaps;
use crate::tail::{Digest, SharedTail};

/// Clones refer to the same state.
#[derive(Clone, Default)]
pub(crate) struct Shared {
    maps: Followers<MapTopic>,
    clusters: Followers<ClusterMaps>,
    syncs: Followers<SharedTail<JavaSyncs>>,
    checkpoints: Followers<SharedTail<LastCheckpoints>>,
    given_up: GivenUp,
    found_whole: FoundWhole,
}

impl Shared {
    /// What the plugins of this process use.
    pub(crate) fn of_process() -> Self {
        static SHARED: LazyLock<Shared> = LazyLock::new(Shared::default);
        SHARED.clone()
    }

    /// The flow's map topic, which a process reads once however many tasks use it.
    pub fn map(&self, flow: &FlowSettings) -> Result<Arc<MapTopic>, ConfigError> {
        let (settings, topic) = (flow.client(Side::Target, ClientKind::Admin, "offset-map")?, flow.map_topic());
        let follow = |settings| MapTopic::follow(Client::new(&flow.target_alias, settings), &topic);
        let map = self.maps.get(settings, &topic, follow);
        map.keep_fresh();
        Ok(map)
    }

    /// Any map topic on the cluster of `client`.
    pub(crate) fn map_on(&self, client: &Client, topic: &str) -> Arc<MapTopic> {
        self.maps.get(client.settings().clone(), topic, |_| MapTopic::follow(client.clone(), topic))
    }

    /// Every map topic on one of the flow's clusters.
    pub fn cluster_maps(&self, flow: &FlowSettings, side: Side) -> Result<Arc<ClusterMaps>, ConfigError> {
        let settings = flow.client(side, ClientKind::Admin, "origins")?;
        let start = |settings| ClusterMaps::new(Client::new(flow.alias(side), settings), self.clone());
        Ok(self.clusters.get(settings, "", start))
    }

    pub(crate) fn given_up(&self) -> GivenUp {
        self.given_up.clone()
    }

    pub(crate) fn found_whole(&self) -> FoundWhole {
        self.found_whole.clone()
    }

    pub(crate) fn syncs(&self, flow: &FlowSettings) -> Result<Arc<SharedTail<JavaSyncs>>, ConfigError> {
        let role = format!("offset-syncs-{}-consumer", flow.syncs_side);
        self.syncs.tail(flow, flow.syncs_side, &role, &flow.offset_syncs_topic())
    }

    pub(crate) fn checkpoints(&self, flow: &FlowSettings) -> Result<Arc<SharedTail<LastCheckpoints>>, ConfigError> {
        self.checkpoints.tail(flow, Side::Target, "checkpoints-target-consumer", &flow.checkpoints_topic())
    }
}

/// Readers of a topic, each alive while someone holds it.
struct Followers<T>(Arc<Mutex<Vec<Follower<T>>>>);

struct Follower<T> {
    settings: ClientSettings,
    topic: String,
    reader: Weak<T>,
}

impl<T> Followers<T> {
    /// Only those with the same address and credentials share a reader.
    fn get(&self, settings: ClientSettings, topic: &str, start: impl FnOnce(ClientSettings) -> T) -> Arc<T> {
        let anonymous = ClientSettings { client_id: String::new(), ..settings.clone() };
        let mut followers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        followers.retain(|follower| follower.reader.strong_count() > 0);
        let same = followers.iter().find(|follower| follower.settings == anonymous && follower.topic == topic);
        same.and_then(|follower| follower.reader.upgrade()).unwrap_or_else(|| {
            let reader = Arc::new(start(settings));
            followers.push(Follower { settings: anonymous, topic: topic.to_owned(), reader: Arc::downgrade(&reader) });
            reader
        })
    }
}

impl<D: Digest> Followers<SharedTail<D>> {
    fn tail(
        &self,
        flow: &FlowSettings,
        side: Side,
        role: &str,
        topic: &str,
    ) -> Result<Arc<SharedTail<D>>, ConfigError> {
        let settings = flow.client(side, ClientKind::Consumer, role)?;
        Ok(self.get(settings, topic, |settings| SharedTail::new(&Client::new(flow.alias(side), settings), topic)))
    }
}

impl<T> Clone for Followers<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Default for Followers<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
