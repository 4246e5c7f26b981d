//! Moves consumer groups' positions from the source to the target, in three steps: read the
//! commits, translate them, and place the group. The checkpoint task, the REST API and the
//! failover commands all take these same steps.
//!
//! A group may read a record again, but it is never placed past one that it has not read.

mod commits;
mod epochs;
mod feeders;
mod java;
mod locals;
mod lost_copies;
mod moves;
mod notes;
#[cfg(test)]
pub(crate) mod offline;
mod opposite;
mod placing;
pub(crate) mod rule;
mod trailing;
mod translate;
mod unmapped;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_kafka::{Client, Metadata, TopicPartition};

pub use commits::Standing;
pub(crate) use epochs::{EpochEnds, epoch_of};
pub(crate) use java::{JavaSyncs, LastCheckpoints};
pub(crate) use lost_copies::FoundWhole;
pub use moves::{Purpose, Stay, Step};
pub(crate) use opposite::{Opposite, Opposites};
pub use placing::{Placement, Unplaced};
pub(crate) use trailing::{GivenUp, MAP_PATIENCE};
pub use translate::{Landing, Position, Untranslated};

use crate::Shared;
use crate::checkpoint::CheckpointSettings;
use crate::flow::{ClientKind, Side};
use crate::offset_map::{Inexact, MapError, MapTopic, Route, SourceCommit};
use crate::origins::ClusterMaps;
use crate::tail::SharedTail;

/// How many groups to take through the steps at once. The first are done while the rest wait,
/// and a reply stays within a few megabytes.
pub const GROUPS_PER_BATCH: usize = 200;

/// Each group's positions, in the order of the source's partitions.
pub type Positions = BTreeMap<String, Vec<Position>>;

/// One flow's groups. It writes nothing to the source.
pub struct Groups {
    pub settings: CheckpointSettings,
    pub source: Client,
    /// The source again, giving up on a group soon enough for the other groups' answers to count.
    commit_reader: Client,
    pub target: Client,
    /// The same for the target, in the periodic sync.
    sync_reader: Client,
    pub map: Arc<MapTopic>,
    syncs: Arc<SharedTail<JavaSyncs>>,
    pub(crate) checkpoints: Arc<SharedTail<LastCheckpoints>>,
    feeder_search: feeders::FeederSearch,
    source_maps: Arc<ClusterMaps>,
    found_maps: opposite::FoundMaps,
    target_maps: Arc<ClusterMaps>,
    seen: locals::SeenByPartition,
    found_whole: FoundWhole,
    given_up: GivenUp,
    /// Whether to look at every gap that holds a group back, however many there are.
    pub(crate) looks_to_the_end: bool,
}

impl Groups {
    /// Starts to follow the map topic. The source is not contacted until it is needed.
    pub fn open(settings: CheckpointSettings, shared: &Shared) -> Result<Self, ConfigError> {
        let flow = &settings.flow;
        let impatient = |side| {
            let mut reader = flow.client(side, ClientKind::Admin, &format!("checkpoint-{side}-admin"))?;
            reader.api_timeout = reader.api_timeout.min(commits::PATIENCE_PER_GROUP);
            Ok::<_, ConfigError>(Client::new(flow.alias(side), reader))
        };
        Ok(Self {
            commit_reader: impatient(Side::Source)?,
            sync_reader: impatient(Side::Target)?,
            source: flow.admin(Side::Source, "checkpoint-source-admin")?,
            target: flow.admin(Side::Target, "checkpoint-target-admin")?,
            map: shared.map(flow)?,
            syncs: shared.syncs(flow)?,
            checkpoints: shared.checkpoints(flow)?,
            feeder_search: feeders::FeederSearch::new(shared),
            source_maps: shared.cluster_maps(flow, Side::Source)?,
            found_maps: Default::default(),
            target_maps: shared.cluster_maps(flow, Side::Target)?,
            seen: Default::default(),
            found_whole: shared.found_whole(),
            given_up: shared.given_up(),
            looks_to_the_end: false,
            settings,
        })
    }

    /// Where each of the groups' commits lands on the target. It needs only the target.
    pub async fn translate(&self, standings: &BTreeMap<String, Standing>) -> Result<Positions, MapError> {
        self.translate_with(standings, false).await
    }

    /// `ignore_local` lets the groups pass over records that were written only on the target.
    pub async fn translate_with(
        &self,
        standings: &BTreeMap<String, Standing>,
        ignore_local: bool,
    ) -> Result<Positions, MapError> {
        self.map.catch_up().await?;
        let topics = Vec::from_iter(self.target_topics(standings));
        let listing = self.target.metadata(Some(&topics)).await?;
        let mut positions: Positions = {
            let (flow, map) = (&self.settings.flow, self.map.state());
            let of_group =
                |standing: &Standing| translate::positions(flow, &map, &listing, &standing.commits, ignore_local);
            standings.iter().map(|(group, standing)| (group.clone(), of_group(standing))).collect()
        };
        if !ignore_local {
            self.wait_at_local_records(&mut positions).await;
        }
        self.keep_within_logs(&mut positions, &listing).await;
        Ok(positions)
    }

    fn target_topics(&self, standings: &BTreeMap<String, Standing>) -> BTreeSet<Arc<str>> {
        let (flow, map) = (&self.settings.flow, self.map.state());
        let partitions = standings.values().flat_map(|standing| translate::each_commit(&standing.commits));
        let target_of = |(source, _, commit): (TopicPartition, _, &SourceCommit)| match &commit.placed {
            Some(placed) => Some(placed.topic.clone()),
            None => Some(translate::route(flow, &map, &source).ok()?.0),
        };
        partitions.filter_map(target_of).collect()
    }

    /// Call it after the map was read, so that a log can end before the map only if it was cut.
    async fn keep_within_logs(&self, positions: &mut Positions, listing: &Metadata) {
        let route_of = |it: &Position| {
            Some(Route { source: it.source.clone(), target: it.landing.as_ref().ok()?.partition.topic.clone() })
        };
        let routes = BTreeSet::from_iter(positions.values().flatten().filter_map(route_of));
        let partitions = Vec::from_iter(BTreeSet::from_iter(routes.iter().map(Route::target_partition)));
        let (logs, cuts) = tokio::join!(self.target.log_ranges(&partitions), self.lost_copies(routes, listing));
        let state = self.map.state();
        for position in positions.values_mut().flatten() {
            let (Some(route), Ok(landing)) = (route_of(position), &mut position.landing) else { continue };
            match (&logs[&landing.partition], cuts.get(&route).cloned().transpose().as_ref()) {
                (Ok(log), Ok(cut)) => {
                    // Without transactions a task's map trails its copies, and a crash leaves it so.
                    let may_trail = state.claim(&route).is_some_and(|claim| !claim.released && !claim.transactional);
                    if landing.inexact == Some(Inexact::AheadOfCopy) && may_trail && log.end > landing.offset {
                        landing.inexact = Some(Inexact::PastMap);
                    }
                    cut.iter().for_each(|cut| landing.keep_before(*cut));
                    landing.keep_within(log.clone());
                }
                (Err(error), _) | (_, Err(error)) => position.landing = Err(Untranslated::Target(error.clone())),
            }
        }
    }
}
