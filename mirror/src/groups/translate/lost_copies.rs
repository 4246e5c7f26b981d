//! Finds that the target has lost copies which the map still shows, as when it did so while no task ran.
//!
//! Others may have written past those offsets since, so the log's end does not tell. A batch of theirs on a mapped
//! offset does, as does a marker, or a copy that is newer than the map. The log was cut no later than where that batch's
//! leader epoch begins.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_kafka::admin::Outcomes;
use tain_kafka::batch::{Batches, Header, Producer};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogReader, Metadata, TopicId, TopicPartition};

use crate::flow::differ;
use crate::groups::context::GroupContext;
use crate::state::epoch_of;
use crate::state::map::{MapState, MapTopic, Route, Runs};
use crate::state::origins::Authors;

const READS_AT_ONCE: usize = 16;

/// A map topic, and one of its routes.
type MapRoute = (String, Route);
/// A target's topic and leader epoch.
type LogEpoch = (Option<TopicId>, i32);

/// When each route's copies were last found whole. Only an election can take any.
pub(crate) type FoundWhole = Arc<Mutex<BTreeMap<MapRoute, LogEpoch>>>;

pub struct DoubtedCopies {
    key: MapRoute,
    log: LogEpoch,
    target: TopicPartition,
    runs: Runs,
    authors: Authors,
    /// The producer id of the route's claim.
    owner: Option<i64>,
    /// Its batches of a later epoch are newer than the map.
    producer_of_map: Option<Producer>,
    is_transactional: bool,
    /// Below it, the runs span records that were written on the target and restored at their offsets.
    shared_below: i64,
}

#[derive(Clone)]
pub struct LostCopies {
    context: Arc<GroupContext>,
    found_whole: FoundWhole,
}

impl LostCopies {
    pub(super) fn new(context: &Arc<GroupContext>, found_whole: FoundWhole) -> Self {
        Self { context: context.clone(), found_whole }
    }

    /// For each of the routes whose target has lost mapped copies, the offset from which it has.
    pub async fn on_target(&self, routes: impl IntoIterator<Item = Route>, listing: &Metadata) -> Outcomes<Route, i64> {
        let doubted = |route: Route| self.doubted(&self.context.map, &self.context.map.state(), &route, listing);
        let doubted = Vec::from_iter(routes.into_iter().filter_map(doubted));
        self.find_cuts(&self.context.target, doubted).await
    }

    /// `None` unless there has been an election since the copies were last found whole.
    pub fn doubted(
        &self,
        topic: &MapTopic,
        state: &MapState,
        route: &Route,
        listing: &Metadata,
    ) -> Option<DoubtedCopies> {
        let map = state.map(route)?;
        let (key, target) = ((topic.name().to_owned(), route.clone()), route.target_partition());
        let log = (listing.topic_id(&route.target), epoch_of(listing, &target).filter(|epoch| *epoch > 0)?);
        if differ(map.target_id, log.0) || self.found_whole().get(&key) == Some(&log) {
            return None;
        }
        let (mut authors, owner) = (Authors::default(), state.claim(route).map(|claim| claim.producer_id));
        authors.learn(state.origins(), &target, log.0);
        Some(DoubtedCopies {
            key,
            log,
            target,
            runs: map.runs.clone(),
            authors,
            owner,
            shared_below: state.equal_at_failback(route, log.0).map_or(0, |it| it.until),
            producer_of_map: state.producer_of_map(route),
            is_transactional: state.claim(route).is_some_and(|claim| claim.transactional),
        })
    }

    pub async fn find_cuts(&self, client: &Client, all: Vec<DoubtedCopies>) -> Outcomes<Route, i64> {
        let ranges = client.log_ranges(&Vec::from_iter(all.iter().map(|it| it.target.clone()))).await;
        let look = |doubted: DoubtedCopies| {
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
        for (cut, is_long_enough, DoubtedCopies { key, log, .. }) in looked {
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

impl DoubtedCopies {
    async fn find_cut(&self, client: &Client, log: Range<i64>) -> Result<Option<i64>, Error> {
        let mut cut = None;
        while let Some(copy) = self.runs.last_copy_before(cut.unwrap_or(log.end)).filter(|copy| *copy >= log.start) {
            let lost_from = match self.start_if_replaced(client, copy).await? {
                None if self.is_transactional => self.start_if_uncommitted(client, copy).await?,
                found => found,
            };
            let Some(lost_from) = lost_from else { break };
            cut = Some(lost_from);
        }
        Ok(cut)
    }

    fn is_ours(&self, producer: Producer) -> bool {
        Some(producer.id) == self.owner || self.authors.origin(producer).is_some()
    }

    /// Where the leader epoch of the batch at `offset` begins, if that batch is not the copy that the map shows.
    async fn start_if_replaced(&self, client: &Client, offset: i64) -> Result<Option<i64>, Error> {
        let is_newer =
            |it: Producer| self.producer_of_map.is_some_and(|last| it.id == last.id && it.epoch > last.epoch);
        // Outside a transaction, a marker of ours is filler, and part of a run.
        let is_marker = |it: &Header| it.is_control() && (self.is_transactional || Some(it.producer.id) != self.owner);
        let is_another = |it: &Header| {
            offset >= self.shared_below && (is_marker(it) || is_newer(it.producer) || !self.is_ours(it.producer))
        };
        // Where compaction has been, a later batch comes, which says nothing.
        let header = self.batch_at(client, offset).await?.filter(|it| it.base_offset <= offset);
        let Some(header) = header.filter(is_another) else { return Ok(None) };
        let mut ends = client.epoch_ends(&[(self.target.clone(), (header.leader_epoch - 1).max(0))].into()).await;
        Ok(ends.remove(&self.target).transpose()?.flatten().map(|end| end.offset).filter(|began| *began <= offset))
    }

    /// An election that takes a transaction's marker takes its copies too: the transaction is open again, and is then
    /// aborted. Gives its start, if that has become of the one that holds the copy at `offset`.
    async fn start_if_uncommitted(&self, client: &Client, offset: i64) -> Result<Option<i64>, Error> {
        let mut reader = LogReader::new(client.clone(), self.target.clone(), offset, Isolation::ReadCommitted);
        let reply = reader.next_batches(Duration::ZERO).await?;
        if let Some(Ok(batch)) = Batches::new(&reply.batches).next() {
            let aborted = reply.aborted.iter().filter(|it| it.producer_id == batch.header.producer.id);
            return Ok(aborted.map(|it| it.first_offset).filter(|first| *first <= offset).min());
        }
        let open_from = reply.bounds.stable;
        Ok(self
            .batch_at(client, open_from)
            .await?
            .filter(|it| open_from <= offset && self.is_ours(it.producer))
            .map(|_| open_from))
    }

    async fn batch_at(&self, client: &Client, offset: i64) -> Result<Option<Header>, Error> {
        let mut reader = LogReader::new(client.clone(), self.target.clone(), offset, Isolation::ReadUncommitted);
        let reply = reader.next_batches(Duration::ZERO).await?;
        let first = Batches::new(&reply.batches).next().transpose();
        Ok(first.map_err(|error| client.damaged(&self.target, offset, &error))?.map(|batch| batch.header))
    }
}
