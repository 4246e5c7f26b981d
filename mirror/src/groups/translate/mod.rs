//! Says where commits on the source land on the target. It needs only the target.

mod equal_offsets;
mod local_records;
mod lost_copies;
pub(crate) mod positions;
pub(crate) mod rule;
mod untranslated;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_kafka::{Metadata, TopicPartition};

use self::local_records::LocalRecords;
pub(crate) use self::local_records::{CommitToPlace, GapSearch, PartitionMaps};
pub(crate) use self::lost_copies::FoundWhole;
use self::lost_copies::LostCopies;
pub use self::positions::{GroupPosition, TargetOffset};
pub(crate) use self::rule::{PlacementFacts, RuleAnswer};
pub(crate) use self::untranslated::Untranslated;
use super::commits::{SourceCommits, each_commit};
use super::context::GroupContext;
use crate::state::map::{Inexact, MapError, Route, SourceCommit};
use crate::state::origins::MapTopics;

/// Each group's positions, in the order of the source's partitions.
pub type Positions = BTreeMap<String, Vec<GroupPosition>>;

#[derive(Clone)]
pub struct Translator {
    context: Arc<GroupContext>,
    pub(super) local_records: Arc<LocalRecords>,
    pub(crate) lost_copies: LostCopies,
    gaps: GapSearch,
}

impl Translator {
    pub(super) fn new(
        context: &Arc<GroupContext>,
        maps: &MapTopics,
        found_whole: FoundWhole,
        gaps: GapSearch,
    ) -> Result<Self, ConfigError> {
        let local_records = Arc::new(LocalRecords::new(context, maps, gaps)?);
        Ok(Self { context: context.clone(), local_records, lost_copies: LostCopies::new(context, found_whole), gaps })
    }

    /// Where each of the groups' commits lands on the target.
    pub async fn translate(&self, source_commits: &BTreeMap<String, SourceCommits>) -> Result<Positions, MapError> {
        self.translate_with(source_commits, false).await
    }

    /// `ignore_local` lets the groups pass over records that were written only on the target.
    pub async fn translate_with(
        &self,
        source_commits: &BTreeMap<String, SourceCommits>,
        ignore_local: bool,
    ) -> Result<Positions, MapError> {
        self.context.map.catch_up().await?;
        let topics = Vec::from_iter(self.target_topics(source_commits));
        let listing = self.context.target.metadata(Some(&topics)).await?;
        let mut positions: Positions = {
            let (flow, map) = (&self.context.settings.flow, self.context.map.state());
            let of_group = |on_source: &SourceCommits| {
                positions::positions(flow, &map, &listing, &on_source.commits, ignore_local)
            };
            source_commits.iter().map(|(group, on_source)| (group.clone(), of_group(on_source))).collect()
        };
        if !ignore_local {
            self.local_records.hold_back(&mut positions).await;
        }
        self.keep_within_logs(&mut positions, &listing).await;
        // A task's next round will find the map further on.
        if self.gaps == GapSearch::ToTheEnd {
            equal_offsets::follow_copies(&self.context, &mut positions).await;
        }
        Ok(positions)
    }

    fn target_topics(&self, source_commits: &BTreeMap<String, SourceCommits>) -> BTreeSet<Arc<str>> {
        let (flow, map) = (&self.context.settings.flow, self.context.map.state());
        let partitions = source_commits.values().flat_map(|on_source| each_commit(&on_source.commits));
        let target_of = |(source, _, commit): (TopicPartition, _, &SourceCommit)| match &commit.placed {
            Some(placed) => Some(placed.topic.clone()),
            None => Some(positions::route(flow, &map, &source).ok()?.0),
        };
        partitions.filter_map(target_of).collect()
    }

    /// Call it after the map was read, so that a log can end before the map only if it was cut.
    async fn keep_within_logs(&self, positions: &mut Positions, listing: &Metadata) {
        let route_of = |it: &GroupPosition| {
            Some(Route { source: it.source.clone(), target: it.translated.as_ref().ok()?.partition.topic.clone() })
        };
        let routes = BTreeSet::from_iter(positions.values().flatten().filter_map(route_of));
        let partitions = Vec::from_iter(BTreeSet::from_iter(routes.iter().map(Route::target_partition)));
        let (logs, cuts) =
            tokio::join!(self.context.target.log_ranges(&partitions), self.lost_copies.on_target(routes, listing));
        let state = self.context.map.state();
        for position in positions.values_mut().flatten() {
            let (Some(route), Ok(translated)) = (route_of(position), &mut position.translated) else { continue };
            match (&logs[&translated.partition], cuts.get(&route).cloned().transpose().as_ref()) {
                (Ok(log), Ok(cut)) => {
                    // Without transactions a task's map trails its copies, and a crash leaves it so.
                    let may_trail = state.claim(&route).is_some_and(|claim| !claim.released && !claim.transactional);
                    if translated.inexact == Some(Inexact::AheadOfCopy) && may_trail && log.end > translated.offset {
                        translated.inexact = Some(Inexact::PastMap);
                    }
                    cut.iter().for_each(|cut| translated.keep_before(*cut));
                    translated.keep_within(log.clone());
                }
                (Err(error), _) | (_, Err(error)) => position.translated = Err(Untranslated::Target(error.clone())),
            }
        }
    }
}
