//! Finds that the target has lost copies which the map still shows, as when it did so while no task ran.
//!
//! Others may have written past those offsets since, so the log's end does not tell. A batch of theirs on a mapped
//! offset does, and the log was cut no later than where that batch's leader epoch begins.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_kafka::admin::Outcomes;
use tain_kafka::batch::{Batches, Header, Producer};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogReader, Metadata, TopicId, TopicPartition};

use super::epochs::epoch_of;
use super::{Groups, Opposite, Opposites};
use crate::offset_map::{MapState, MapTopic, PartitionMap, Route, Runs};
use crate::origins::Authors;
use crate::topic_ids::differ;

const READS_AT_ONCE: usize = 16;

/// A map topic, and one of its routes.
type MapRoute = (String, Route);
/// A target's topic and leader epoch.
type LogEpoch = (Option<TopicId>, i32);

/// When each route's copies were last found whole. Only an election can take any.
pub(crate) type FoundWhole = Arc<Mutex<BTreeMap<MapRoute, LogEpoch>>>;

struct Doubted {
    key: MapRoute,
    log: LogEpoch,
    target: TopicPartition,
    runs: Runs,
    authors: Authors,
    /// The producer id of the route's claim.
    owner: Option<i64>,
}

impl Groups {
    /// For each of the routes whose target has lost mapped copies, the offset from which it has.
    pub(crate) async fn lost_copies(
        &self,
        routes: impl IntoIterator<Item = Route>,
        listing: &Metadata,
    ) -> Outcomes<Route, i64> {
        let doubted = |route: Route| {
            let state = self.map.state();
            self.doubted(&self.map, &state, &route, state.map(&route)?, listing)
        };
        let doubted = Vec::from_iter(routes.into_iter().filter_map(doubted));
        self.find_cuts(&self.target, doubted).await
    }

    /// Takes what our source has lost out of the opposite flow's maps. A group has not read those copies' originals
    /// just because it has read the records that now have their offsets.
    pub(super) async fn cut_opposites(&self, opposites: &mut Opposites) -> Result<(), Error> {
        let route =
            |source: &TopicPartition, it: &Opposite| Route { source: it.origin.clone(), target: source.topic.clone() };
        let topics = BTreeSet::from_iter(opposites.keys().map(|source| source.topic.clone()));
        let listing = self.source.metadata(Some(&Vec::from_iter(topics))).await?;
        let doubted = |(source, it): (_, &Opposite)| {
            self.doubted(&it.topic, &it.topic.state(), &route(source, it), &it.map, &listing)
        };
        let doubted = Vec::from_iter(opposites.iter().filter_map(doubted));
        let mut cuts = self.find_cuts(&self.source, doubted).await;
        for (source, opposite) in opposites {
            if let Some(cut) = cuts.remove(&route(source, opposite)).transpose()? {
                opposite.map.runs.cut_target(cut);
            }
        }
        Ok(())
    }

    /// `None` unless there has been an election since the copies were last found whole.
    fn doubted(
        &self,
        topic: &MapTopic,
        state: &MapState,
        route: &Route,
        map: &PartitionMap,
        listing: &Metadata,
    ) -> Option<Doubted> {
        let (key, target) = ((topic.name().to_owned(), route.clone()), route.target_partition());
        let log = (listing.topic_id(&route.target), epoch_of(listing, &target).filter(|epoch| *epoch > 0)?);
        if differ(map.target_id, log.0) || self.found_whole().get(&key) == Some(&log) {
            return None;
        }
        let (mut authors, owner) = (Authors::default(), state.claim(route).map(|claim| claim.producer_id));
        authors.learn(state.origins(), &target, log.0);
        Some(Doubted { key, log, target, runs: map.runs.clone(), authors, owner })
    }

    async fn find_cuts(&self, client: &Client, all: Vec<Doubted>) -> Outcomes<Route, i64> {
        let ranges = client.log_ranges(&Vec::from_iter(all.iter().map(|it| it.target.clone()))).await;
        let look = |doubted: Doubted| {
            let offsets = ranges[&doubted.target].clone();
            async move {
                // A log that ends early may yet grow over the mapped offsets.
                let is_long_enough =
                    offsets.as_ref().is_ok_and(|it| doubted.runs.last().is_none_or(|last| last.target_end() <= it.end));
                let cut = async { doubted.find_cut(client, offsets?).await }.await;
                (cut, is_long_enough, doubted)
            }
        };
        let looks = Vec::from_iter(all.into_iter().map(look));
        let looked: Vec<_> = stream::iter(looks).buffer_unordered(READS_AT_ONCE).collect().await;
        let mut cuts = Outcomes::new();
        for (cut, is_long_enough, Doubted { key, log, .. }) in looked {
            match cut {
                Ok(Some(cut)) => _ = cuts.insert(key.1, Ok(cut)),
                Err(error) if !error.code().is_some_and(|code| code.is_authorization()) => {
                    _ = cuts.insert(key.1, Err(error))
                }
                // Most elections lose nothing, so without the right to look, the log's end has to do.
                Ok(None) | Err(_) => self.found_whole().extend(is_long_enough.then_some((key, log))),
            }
        }
        cuts
    }

    fn found_whole(&self) -> MutexGuard<'_, BTreeMap<MapRoute, LogEpoch>> {
        self.found_whole.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Doubted {
    async fn find_cut(&self, client: &Client, log: Range<i64>) -> Result<Option<i64>, Error> {
        let is_ours = |producer: Producer| Some(producer.id) == self.owner || self.authors.origin(producer).is_some();
        let mut cut = None;
        while let Some(copy) = self.runs.last_copy_before(cut.unwrap_or(log.end)).filter(|copy| *copy >= log.start) {
            // Where compaction has been, a later batch comes, which says nothing.
            let is_foreign = |it: &Header| it.base_offset <= copy && !is_ours(it.producer);
            let Some(header) = self.batch_at(client, copy).await?.filter(is_foreign) else { break };
            let mut ends = client.epoch_ends(&[(self.target.clone(), (header.leader_epoch - 1).max(0))].into()).await;
            let began = ends.remove(&self.target).transpose()?.flatten().map(|end| end.offset);
            match began.filter(|began| *began <= copy) {
                Some(began) => cut = Some(began),
                None => break,
            }
        }
        Ok(cut)
    }

    async fn batch_at(&self, client: &Client, offset: i64) -> Result<Option<Header>, Error> {
        let mut reader = LogReader::new(client.clone(), self.target.clone(), offset, Isolation::ReadUncommitted);
        let reply = reader.next_batches(Duration::ZERO).await?;
        let first = Batches::new(&reply.batches).next().transpose();
        Ok(first.map_err(|error| client.damaged(&self.target, offset, &error))?.map(|batch| batch.header))
    }
}
