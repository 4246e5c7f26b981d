//! What the map topic says, once its records are applied in order.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tain_kafka::batch::Producer;
use tain_kafka::{LogRecord, TopicId, TopicPartition};
use uuid::Uuid;

use super::acls::AclRecords;
use super::applications::ApplicationRecords;
use super::claims::Claims;
use super::commands::CommandRecords;
use super::configs::AppliedConfigs;
use super::deletions::{Deletion, SourceTopic};
use super::equal_offsets::{EqualAtFailback, KeptOffsets};
use super::groups::GroupRecords;
use super::heads::Heads;
use super::lineages::OriginRecords;
use super::observations::Observations;
use super::orders::OrderRecord;
use super::owners::Probe;
use super::records::{Claim, Key, Mark, Move, Restored, Route, Scope, Seek, parse};
use super::run::Run;
use super::runs::Runs;
use super::sources::Sources;
use crate::flow::differ;

/// One route's runs, and the topics that they are true of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionMap {
    pub source_id: Option<TopicId>,
    pub target_id: Option<TopicId>,
    /// The leader epoch of the source batch at which the runs end.
    pub source_epoch: Option<i32>,
    pub runs: Runs,
    /// The last seek whose position is known to be committed.
    pub seek: Option<Uuid>,
    /// Target ranges, rising, that cover every gap which may hold others' records.
    pub foreign: Vec<Range<i64>>,
    pub marker: Option<super::Marker>,
    /// What the target held before the first run may yet come over, though no opposite map shows it.
    pub may_be_two_way: bool,
    /// Below this source offset the runs may be a restore's, which the flow's own position has not passed.
    pub restored_to: Option<i64>,
    /// Set while the route is copied under `tain.offsets=same`.
    pub kept_offsets: Option<KeptOffsets>,
}

impl PartitionMap {
    /// Oldest first, unpacked a chunk at a time.
    pub fn each_run(&self) -> impl Iterator<Item = Run> {
        self.runs.chunks.iter().flat_map(|(_, chunk)| chunk.runs()).chain(self.runs.tail.iter().copied())
    }

    /// Whether offset syncs must not stand in for this map. They may be our own, of copies that the map is about to
    /// show, and they pass over what the other side has written.
    pub(crate) fn awaits_two_way_run(&self) -> bool {
        self.may_be_two_way && self.runs.last().is_none()
    }
}

#[derive(Debug, Default)]
pub struct MapState {
    routes: BTreeMap<Route, RouteRecords>,
    probes: BTreeMap<Uuid, Probe>,
    marks: BTreeMap<Scope, Mark>,
    /// Those of the marks that only we remember, since their topic was deleted.
    unwritten_marks: BTreeSet<Scope>,
    moves: BTreeMap<String, Move>,
    seeks: BTreeMap<TopicPartition, Seek>,
    restores: BTreeMap<Arc<str>, Restored>,
    deletions: BTreeMap<SourceTopic, Deletion>,
    acls: AclRecords,
    configs: BTreeMap<Arc<str>, AppliedConfigs>,
    groups: GroupRecords,
    origins: OriginRecords,
    commands: CommandRecords,
    sources: Sources,
    observations: Observations,
    pauses: BTreeMap<Arc<str>, Mark>,
    stranded: BTreeMap<Arc<str>, Mark>,
    equal_at_failbacks: BTreeMap<Route, EqualAtFailback>,
    schema_context: Option<super::SchemaContext>,
    applications: ApplicationRecords,
    order_log: BTreeMap<String, OrderRecord>,
    /// Counts the records that may change who copies what.
    pub(super) orders: u64,
}

#[derive(Debug, Default)]
struct RouteRecords {
    claims: Claims,
    heads: Heads,
}

impl MapState {
    pub fn map(&self, route: &Route) -> Option<&PartitionMap> {
        self.routes.get(route)?.heads.map()
    }

    pub fn maps(&self) -> impl Iterator<Item = (&Route, &PartitionMap)> {
        self.routes.iter().filter_map(|(route, stored)| Some((route, stored.heads.map()?)))
    }

    /// Usually one, but a partition may be copied to several topics, or its policy may have changed.
    pub fn maps_from(&self, source: &TopicPartition) -> impl Iterator<Item = (&Route, &PartitionMap)> {
        let routes = self.routes.range(Route { source: source.clone(), target: "".into() }..);
        let routes = routes.take_while(move |(route, _)| route.source == *source);
        routes.filter_map(|(route, stored)| Some((route, stored.heads.map()?)))
    }

    /// The source offset up to which the partition of the topic with that `id` is known to be copied.
    pub(crate) fn copied_to(&self, source: &TopicPartition, id: Option<TopicId>) -> Option<i64> {
        let current = self.maps_from(source).filter(|(_, map)| !differ(map.source_id, id));
        current.filter_map(|(_, map)| Some(map.runs.last()?.source_end())).max()
    }

    pub fn schema_context(&self) -> Option<&super::SchemaContext> {
        self.schema_context.as_ref()
    }

    pub fn claim(&self, route: &Route) -> Option<&Claim> {
        self.routes.get(route)?.claims.standing()
    }

    /// The route's producer in the last epoch that its map can speak of, since each claim raises the epoch by one. `None`
    /// under exactly-once, where no copy is committed without its map, and where offsets are kept, and the epoch with them.
    pub(crate) fn producer_of_map(&self, route: &Route) -> Option<Producer> {
        let stored = self.routes.get(route).filter(|it| it.heads.map().is_none_or(|map| map.kept_offsets.is_none()))?;
        let claim = stored.claims.standing().filter(|claim| !claim.transactional && claim.producer_id >= 0)?;
        let later_claims = i16::try_from(claim.round.saturating_sub(stored.heads.round())).unwrap_or(i16::MAX);
        Some(Producer { id: claim.producer_id, epoch: claim.producer_epoch.saturating_sub(later_claims) })
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = (&Route, &Claim)> {
        self.routes.iter().filter_map(|(route, stored)| Some((route, stored.claims.standing()?)))
    }

    /// Those that are not answered, by the session that is asked.
    pub(crate) fn probes(&self) -> &BTreeMap<Uuid, Probe> {
        &self.probes
    }

    /// The standing claim, if it has `token` and its claimant may act on it.
    pub(crate) fn claim_won_by(&self, route: &Route, token: Uuid) -> Option<&Claim> {
        self.routes.get(route)?.claims.won_by(token)
    }

    /// Tombstones for the claims that the one with `token` has outdone, as long as it stands.
    pub(crate) fn claims_to_remove(&self, route: &Route, token: Uuid) -> Vec<LogRecord> {
        let claims = self.routes.get(route).map(|stored| &stored.claims).filter(|it| it.won_by(token).is_some());
        claims.into_iter().flat_map(|claims| claims.outdone(route)).map(|key| key.tombstone()).collect()
    }

    /// The lowest round that a new claim may take.
    pub(crate) fn next_round(&self, route: &Route) -> u64 {
        let last = |stored: &RouteRecords| stored.claims.standing().map_or(0, |it| it.round).max(stored.heads.round());
        self.routes.get(route).map_or(0, last).saturating_add(1)
    }

    /// What is left once the topic is gone. A failover must not end by that, with the target in use.
    pub(super) fn only_marks(&self) -> Self {
        Self { marks: self.marks.clone(), unwritten_marks: self.marks.keys().cloned().collect(), ..Self::default() }
    }

    pub(crate) fn unwritten_marks(&self) -> Vec<LogRecord> {
        self.unwritten_marks.iter().filter_map(|it| Some(Key::Mark(it.clone()).with(self.marks.get(it)?))).collect()
    }

    pub fn marks(&self) -> &BTreeMap<Scope, Mark> {
        &self.marks
    }

    /// The mark that stands over `scope`: its own, or the whole flow's.
    pub fn mark_over(&self, scope: &Scope) -> Option<&Mark> {
        self.marks.get(scope).or_else(|| self.marks.get(&Scope::Flow))
    }

    /// Whether a failover has stopped the copying of the source's `topic`.
    pub fn is_stopped(&self, topic: &Arc<str>) -> bool {
        self.mark_over(&Scope::Topic(topic.clone())).is_some()
    }

    /// The same, except while a failback has the topic's stranded records copied.
    pub(crate) fn holds_copying(&self, topic: &Arc<str>) -> bool {
        self.is_stopped(topic) && !self.stranded.contains_key(topic)
    }

    /// The topics that are copied in spite of their marks.
    pub(crate) fn stranded_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.stranded.keys()
    }

    pub fn is_paused(&self, topic: &str) -> bool {
        self.pauses.contains_key(topic)
    }

    pub fn paused_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.pauses.keys()
    }

    /// Whether a task holds the route and no order stops it, so that its map may yet grow.
    pub fn is_copying(&self, route: &Route) -> bool {
        let topic = &route.source.topic;
        self.claim(route).is_some_and(|claim| !claim.released) && !self.is_stopped(topic) && !self.is_paused(topic)
    }

    pub fn observations(&self) -> &Observations {
        &self.observations
    }

    /// By id.
    pub fn order_log(&self) -> &BTreeMap<String, OrderRecord> {
        &self.order_log
    }

    /// By group.
    pub fn moves(&self) -> &BTreeMap<String, Move> {
        &self.moves
    }

    pub fn seek(&self, source: &TopicPartition) -> Option<&Seek> {
        self.seeks.get(source)
    }

    /// By the topic's name on the source.
    pub fn restores(&self) -> &BTreeMap<Arc<str>, Restored> {
        &self.restores
    }

    pub(super) fn equal_at_failbacks(&self) -> &BTreeMap<Route, EqualAtFailback> {
        &self.equal_at_failbacks
    }

    pub(super) fn deletions(&self) -> &BTreeMap<SourceTopic, Deletion> {
        &self.deletions
    }

    pub fn acl_records(&self) -> &AclRecords {
        &self.acls
    }

    /// By the topic's name on the target.
    pub(crate) fn applied_configs(&self, copy: &str) -> Option<&AppliedConfigs> {
        self.configs.get(copy)
    }

    pub fn groups(&self) -> &GroupRecords {
        &self.groups
    }

    pub(crate) fn applications(&self) -> &ApplicationRecords {
        &self.applications
    }

    pub fn commands(&self) -> &CommandRecords {
        &self.commands
    }

    pub fn origins(&self) -> &OriginRecords {
        &self.origins
    }

    /// The records by which the owner of `round` makes `map` the route's map.
    pub fn changes(&self, route: &Route, round: u64, map: &PartitionMap) -> Vec<LogRecord> {
        self.routes.get(route).map_or(&Heads::default(), |stored| &stored.heads).changes(route, round, map)
    }

    /// Whether the route's head is of the first release, so that compaction could still put an older one in its place.
    pub(crate) fn has_shared_head(&self, route: &Route) -> bool {
        self.routes.get(route).is_some_and(|stored| stored.heads.has_shared_key())
    }

    /// The source topics that `picks` takes among those which any record names, each with the copies that they name.
    pub(crate) fn copies_of_topics(&self, picks: impl Fn(&str) -> bool) -> BTreeMap<Arc<str>, BTreeSet<Arc<str>>> {
        let mut topics = BTreeMap::<_, BTreeSet<_>>::new();
        let feeds = self.routes.keys().map(Route::feed).chain(self.origins.lineages().map(|(feed, _)| feed));
        feeds
            .filter(|feed| picks(&feed.topic))
            .for_each(|feed| _ = topics.entry(feed.topic).or_default().insert(feed.target));
        let read = self.groups.commits().values().flat_map(BTreeMap::keys).chain(self.observations.topics().keys());
        read.filter(|topic| picks(topic)).for_each(|topic| _ = topics.entry(topic.clone()).or_default());
        topics
    }

    /// For all that is stored of these source topics and their copies, but marks and ACLs.
    pub(crate) fn tombstones_of_topics(&self, topics: &BTreeMap<Arc<str>, BTreeSet<Arc<str>>>) -> Vec<LogRecord> {
        let (copies, has) =
            (BTreeSet::from_iter(topics.values().flatten()), |topic: &Arc<str>| topics.contains_key(topic));
        let mut keys = Vec::from_iter(self.groups.commit_keys().filter(|it| has(&it.topic)).map(Key::Commits));
        keys.extend(self.groups.note_keys().filter(|it| copies.contains(&it.topic)).map(Key::Notes));
        keys.extend(self.configs.keys().filter(|copy| copies.contains(copy)).cloned().map(Key::Configs));
        keys.extend(self.seeks.keys().filter(|it| has(&it.topic)).cloned().map(Key::Seek));
        keys.extend(
            self.equal_at_failbacks.keys().filter(|it| has(&it.source.topic)).cloned().map(Key::EqualAtFailback),
        );
        keys.extend(self.restores.keys().filter(|topic| has(topic)).cloned().map(Key::Restored));
        keys.extend(self.pauses.keys().filter(|topic| has(topic)).cloned().map(Key::Pause));
        keys.extend(self.observations.topics().keys().filter(|topic| has(topic)).cloned().map(Key::Watermarks));
        keys.extend(self.deletions.keys().filter(|it| has(&it.topic)).cloned().map(Key::Deletion));
        keys.extend(
            self.origins.producers().filter(|(it, _)| has(&it.source.topic)).map(|(it, by)| Key::producer(&it, by)),
        );
        // These come last, since they are how the topic is found again after a crash.
        for (route, stored) in self.routes.iter().filter(|(route, _)| has(&route.source.topic)) {
            keys.extend(stored.heads.keys(route).chain(stored.claims.keys(route)));
        }
        keys.extend(self.origins.lineages().filter(|(feed, _)| has(&feed.topic)).map(|(feed, _)| Key::Origin(feed)));
        keys.iter().map(Key::tombstone).collect()
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    fn change_route(&mut self, route: Route, change: impl FnOnce(&mut RouteRecords)) {
        let mut entry = match self.routes.entry(route) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(RouteRecords::default()),
        };
        change(entry.get_mut());
        if entry.get().claims.is_empty() && entry.get().heads.is_empty() {
            entry.remove();
        }
    }

    /// A malformed record changes nothing.
    pub fn apply(&mut self, record: &LogRecord) -> serde_json::Result<()> {
        let value = record.value.as_deref();
        match serde_json::from_slice(record.key.as_deref().unwrap_or_default())? {
            Key::Claim { route, round, token } => {
                let claim = parse(value)?;
                self.change_route(route, |stored| stored.claims.put(round, token, claim));
                self.orders += 1;
            }
            Key::Head { route, round } => {
                let head = parse(value)?;
                self.change_route(route, |stored| stored.heads.put_head(round, head));
            }
            Key::Chunk { route, id, round } => {
                let chunk = parse(value)?;
                self.change_route(route, |stored| stored.heads.put_chunk((id, round), chunk));
            }
            Key::Origin(feed) => self.origins.put_lineage(feed, parse(value)?),
            Key::Producer { route, id, epoch } => {
                self.origins.put_registration(route, Producer { id, epoch }, parse(value)?)
            }
            Key::Probe(session) => put(&mut self.probes, session, parse(value)?),
            Key::Mark(scope) => {
                self.unwritten_marks.remove(&scope);
                put(&mut self.marks, scope, parse(value)?);
                self.orders += 1;
            }
            Key::EqualAtFailback(route) => put(&mut self.equal_at_failbacks, route, parse(value)?),
            Key::Configs(copy) => put(&mut self.configs, copy, parse(value)?),
            Key::Restored(topic) => put(&mut self.restores, topic, parse(value)?),
            Key::Deletion(topic) => put(&mut self.deletions, topic, parse(value)?),
            Key::Acl(acl) => self.acls.put_kept(acl, parse(value)?),
            Key::SchemaContext => self.schema_context = parse(value)?,
            Key::AclSource => self.acls.put_source(parse(value)?),
            Key::MadeAcl(acl) => self.acls.put_made(acl, parse(value)?),
            Key::Move(group) => put(&mut self.moves, group, parse(value)?),
            Key::Commits(key) => self.groups.put_commits(key, parse(value)?),
            Key::Notes(key) => self.groups.put_notes(key, parse(value)?),
            Key::Source(connector) => self.sources.put(connector, parse(value)?),
            Key::Command(id) => self.commands.put(id, parse(value)?),
            Key::Observer(observer) => self.observations.put_round(observer, parse(value)?),
            Key::Watermarks(topic) => self.observations.put_topic(topic, parse(value)?),
            Key::Group(group) => self.observations.put_group(group, parse(value)?),
            Key::ShareGroup(group) => self.observations.put_share_group(group, parse(value)?),
            Key::NoGroups(connector) => self.observations.put_no_groups(connector, parse(value)?),
            Key::Order(id) => put(&mut self.order_log, id, parse(value)?),
            Key::Point(slot) => self.applications.put_point(slot, parse(value)?),
            Key::StateMove(group) => self.applications.put_move(group, parse(value)?),
            Key::Drill(stand_in) => self.applications.put_drill(stand_in, parse(value)?),
            Key::Stranded(topic) => {
                put(&mut self.stranded, topic, parse(value)?);
                self.orders += 1;
            }
            Key::Pause(topic) => {
                put(&mut self.pauses, topic, parse(value)?);
                self.orders += 1;
            }
            Key::Seek(source) => {
                put(&mut self.seeks, source, parse(value)?);
                self.orders += 1;
            }
        }
        Ok(())
    }
}

pub(super) fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
