//! Moves consumer groups' positions from the source to the target, in three steps: read the
//! commits, translate them, and place the group. The checkpoint task, the REST API and the
//! failover commands all take these same steps.
//!
//! A group may read a record again, but it is never placed past one that it has not read.

pub(crate) mod applications;
mod caches;
mod commits;
mod context;
mod feeders;
mod java;
mod observer;
#[cfg(test)]
pub(crate) mod offline;
mod place;
mod read;
mod shared_topic;
pub(crate) mod translate;

use std::sync::Arc;

use tain_connector::config::ConfigError;

pub use self::applications::{PointKeeper, Unusable};
use self::caches::GroupCaches;
pub use self::commits::{GROUPS_PER_BATCH, SourceCommits};
use self::context::GroupContext;
use self::feeders::FeederSearch;
pub use self::java::LastCheckpoints;
pub use self::observer::GroupObserver;
use self::place::Placer;
pub use self::place::{CommitChange, CommitKept, PartitionPlacement, Placement, PlacementReason, Unplaced};
pub use self::read::MAP_PATIENCE;
use self::read::{CommitReader, OppositeLookup};
pub(crate) use self::read::{OppositeMap, OppositeMaps};
pub use self::shared_topic::Unread;
use self::translate::{GapSearch, Translator};
pub use self::translate::{GroupPosition, Positions, TargetOffset};
pub(crate) use self::translate::{PlacementFacts, Untranslated};
use crate::flow::CheckpointSettings;
use crate::state::origins::MapTopics;

/// For a group that records written on the target hold back.
pub const HELD_BACK_REMEDY: &str = "stop what writes to the copy; then fail over with --ignore-local, or delete those records with kafka-delete-records.sh";

/// One flow's groups. It writes nothing to the source.
pub struct Groups {
    pub context: Arc<GroupContext>,
    pub reader: CommitReader,
    pub translator: Translator,
    pub placer: Placer,
}

impl Groups {
    /// For work in rounds, with what the process's other connectors and tasks have read. It starts to follow the map
    /// topic, and does not contact the source until that is needed.
    pub fn in_worker(settings: CheckpointSettings) -> Result<Self, ConfigError> {
        Self::open(settings, &MapTopics::of_process(), GroupCaches::of_process(), GapSearch::WithinRound)
    }

    pub(crate) fn in_command(settings: CheckpointSettings, maps: &MapTopics) -> Result<Self, ConfigError> {
        Self::open(settings, maps, &GroupCaches::default(), GapSearch::ToTheEnd)
    }

    /// For a command that a worker runs, again and again.
    pub(crate) fn in_workers_command(settings: CheckpointSettings, maps: &MapTopics) -> Result<Self, ConfigError> {
        Self::open(settings, maps, GroupCaches::of_process(), GapSearch::ToTheEnd)
    }

    fn open(
        settings: CheckpointSettings,
        maps: &MapTopics,
        caches: &GroupCaches,
        gaps: GapSearch,
    ) -> Result<Self, ConfigError> {
        let context = Arc::new(GroupContext::new(settings, maps)?);
        let feeders = Arc::new(FeederSearch::new(&context, maps));
        let translator = Translator::new(&context, maps, caches.found_whole.clone(), gaps)?;
        let opposite = OppositeLookup::new(&context, maps, &feeders, &translator)?;
        let reader =
            CommitReader::new(&context, caches.java_topics(&context.settings.flow)?, opposite, caches.given_up.clone());
        Ok(Self { placer: Placer::new(&context, feeders), reader, translator, context })
    }
}
