//! The records' side of a failback: what only one cluster has, and what becomes of it.
//!
//! A restore is the flow from the target to the source, run once by the source connector and its task. It
//! keeps that flow's offsets and map, so it can be resumed, and the mirror knows its records as echoes.

mod conflicts;
mod copying;
mod leftovers;
mod ranges;
mod refusals;
mod scope;
mod stock;
mod unmapped;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::OffsetStore;
use tain_kafka::settings::Isolation;
use tain_kafka::{Metadata, TopicPartition};
use uuid::Uuid;

use self::copying::{copy_home, held_by_a_mirror};
use self::refusals::{dropped_records, refused, require_choice, require_restorable};
pub(super) use self::scope::HomeScope;
use self::stock::{Stock, Ways};
use super::routes::{Pair, divergences, pairs};
use super::{Gap, Report, Unshared};
use crate::command::{CommandError, Homes, Mirror, describe_logs, partitions_of, topic_kinds};
use crate::flow::{Side, flow_of_map_topic};
use crate::offset_map::{Key, Restored, Route, Scope};
use crate::seek::order_record;
use crate::wording::some_of;

/// Each holds a fetch of 1 MiB and one opened batch of either log.
const PARTITIONS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct HomeOptions {
    pub restore: Option<Restore>,
    /// Without a restore, lets copying resume even where none could be made afterwards.
    pub no_restore: bool,
    /// `None` copies them, unless that could overwrite newer values.
    pub stranded: Option<Stranded>,
}

pub struct Restore {
    /// Those of the flow from the target to the source. They must not touch Kafka before their first use.
    pub offsets: Arc<dyn OffsetStore>,
    pub buffer_bytes: usize,
    /// How long it may go without progress.
    pub patience: Duration,
    /// Nothing is failed back afterwards.
    pub copy_only: bool,
}

impl HomeOptions {
    pub(super) fn is_copy_only(&self) -> bool {
        self.restore.as_ref().is_some_and(|restore| restore.copy_only)
    }
}

/// What becomes of the records that only the source has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stranded {
    Copy,
    Skip,
}

/// The partitions on which copying is to resume, or that a restore takes while it goes on.
pub(super) struct Home<'a> {
    mirror: &'a Mirror,
    options: &'a HomeOptions,
    scope: &'a HomeScope,
    opposite: Mirror,
    routes: BTreeSet<Route>,
    stocks: Vec<Stock>,
    restored: Vec<Unshared>,
    /// By their names on the target.
    restored_topics: BTreeSet<Arc<str>>,
}

impl<'a> Home<'a> {
    /// Takes stock, and refuses what cannot be done. It writes nothing.
    pub async fn survey(
        mirror: &'a Mirror,
        scope: &'a HomeScope,
        routes: impl Iterator<Item = &Route>,
        options: &'a HomeOptions,
    ) -> Result<Self, CommandError> {
        let is_current = |route: &&Route| mirror.target_topic(&route.source.topic).is_ok_and(|it| it == route.target);
        let mut routes: BTreeSet<_> =
            routes.filter(|it| scope.takes(&it.source.topic)).filter(is_current).cloned().collect();
        if options.restore.is_some() && routes.is_empty() && !scope.has_marks {
            return Err(refused(
                "--restore needs a mark on the flow or its topics, or --topics, to bring home what an earlier failback \
                 has left",
            ));
        }
        let topics: BTreeSet<_> = routes.iter().map(|it| (it.target.clone(), it.source.topic.clone())).collect();
        let homes: Homes = topics.iter().cloned().collect();
        // The target's topics may have gained partitions since the failover.
        let listing = mirror.target.metadata(Some(&Vec::from_iter(homes.keys().cloned()))).await?;
        for (copy, topic) in &topics {
            let source = |it: TopicPartition| TopicPartition::new(topic.clone(), it.partition);
            routes.extend(partitions_of(&listing, copy).map(|it| Route { source: source(it), target: copy.clone() }));
        }
        let opposite = mirror.opposite(&homes, &alias_of_target(mirror, &homes, &listing).await?)?;
        let (stocks, restored, restored_topics) = Default::default();
        let mut home = Self { mirror, options, scope, opposite, routes, stocks, restored, restored_topics };
        home.take_stock().await?;
        if options.restore.is_some() {
            home.require_restorable()?;
        }
        if !options.is_copy_only() {
            require_choice(home.ways(), &home.stocks, options.stranded)?;
        }
        Ok(home)
    }

    /// Why the failback must not go on without a restore.
    pub fn objection(&self) -> Option<String> {
        let is_decided = self.options.restore.is_some() || self.options.no_restore;
        leftovers::objection(self.ways(), &self.stocks).filter(|_| !is_decided)
    }

    fn ways(&self) -> Ways<'_> {
        Ways { mirror: self.mirror, opposite: &self.opposite, scope: self.scope, all_flows: None }
    }

    async fn take_stock(&mut self) -> Result<(), CommandError> {
        let mirror = self.mirror;
        if self.routes.is_empty() {
            return Ok(());
        }
        mirror.progress.begin("Comparing the two clusters' logs", Some(self.routes.len() as u64));
        let mut pairs = pairs(mirror, None, &self.routes).await?;
        // A running mirror's open transaction must not pass for records that only the target has.
        let mut running = Vec::from_iter(pairs.iter_mut().filter(|it| self.scope.unmarked.contains(&it.source.topic)));
        if !running.is_empty() {
            let copies = Vec::from_iter(running.iter().map(|pair| pair.target.clone()));
            let logs = describe_logs(&mirror.target, copies, Isolation::ReadCommitted).await?;
            running.iter_mut().for_each(|pair| pair.target_log = logs[&pair.target].clone());
        }
        self.opposite.map.catch_up().await?;
        let all_flows = match mirror.settings.local_only {
            true => Some([mirror.origins(Side::Source).await?, mirror.origins(Side::Target).await?]),
            false => None,
        };
        let ways = Ways { all_flows: all_flows.as_ref(), ..self.ways() };
        let diverged = divergences(mirror, &pairs).await?;
        let kinds = topic_kinds(&mirror.target, self.routes.iter().map(|route| route.target.clone()).collect()).await;
        let take = async |pair: Pair| {
            let (kind, diverged) = (kinds[&pair.target.topic].clone(), diverged.get(&pair.source).copied());
            let mut stock = Stock::take(ways, pair, kind, diverged).await;
            if mirror.flow().policy.is_heartbeats(&stock.pair.source.topic) {
                (stock.pending, stock.passed, stock.dropped) = (None, None, None);
            }
            mirror.progress.advance(1);
            stock
        };
        let stocks: Vec<_> = stream::iter(pairs).map(take).buffered(PARTITIONS_AT_ONCE).collect().await;
        if let Some(error) = stocks.iter().find_map(|stock| stock.doubt.as_ref()) {
            return Err(CommandError::Failed(format!(
                "no group has moved, since the two clusters' logs could not be compared: {error}. Mend that, or name \
                 the other topics with --topics"
            )));
        }
        self.stocks = stocks;
        Ok(())
    }

    /// Every partition of each topic that has records to bring home, or that the source lacks.
    fn due(&self) -> Vec<&Stock> {
        let is_due = |Stock { pair, pending, .. }: &&Stock| {
            let is_missing = pair.source_log.is_err() && !self.mirror.flow().policy.is_heartbeats(&pair.source.topic);
            pending.is_some() || (is_missing && pair.target_log.is_ok())
        };
        let topics: BTreeSet<_> = self.stocks.iter().filter(is_due).map(|stock| &stock.pair.target.topic).collect();
        self.stocks.iter().filter(|it| it.pair.target_log.is_ok() && topics.contains(&it.pair.target.topic)).collect()
    }

    /// Where the source's logs end that a restore is about to extend. One that has lost copied records is left out,
    /// since its epochs show where, also afterwards.
    pub fn ends_before_restore(&self) -> BTreeMap<TopicPartition, i64> {
        let extended = self.due().into_iter().filter(|it| self.options.restore.is_some() && it.lost_from.is_none());
        extended
            .filter(|stock| self.scope.resuming.contains(&stock.pair.source.topic))
            .filter_map(|Stock { pair, .. }| Some((pair.source.clone(), pair.source_log.as_ref().ok()?.end)))
            .collect()
    }

    /// Those of [`Self::due`] that no running mirror copies.
    fn ours(&self) -> impl Iterator<Item = &Stock> {
        let theirs = held_by_a_mirror(&self.opposite, self.stocks.iter());
        self.due().into_iter().filter(move |stock| !theirs.contains(&stock.pair.target.topic))
    }

    fn require_restorable(&self) -> Result<(), CommandError> {
        let mut feeders = BTreeMap::<_, BTreeSet<_>>::new();
        for (route, _) in self.mirror.map.state().maps() {
            feeders.entry(route.target.clone()).or_default().insert(route.source.topic.clone());
        }
        for stock in self.ours() {
            let copy = &stock.pair.target.topic;
            if let Some(topics) = feeders.get(copy).filter(|topics| topics.len() > 1) {
                let topics = some_of(topics);
                return Err(refused(&format!("{copy} has no one home, since transforms fed it from {topics}")));
            }
            require_restorable(self.ways(), stock)?;
        }
        Ok(())
    }

    /// Copies home what only the target has, if that was asked for. Says why the groups must wait, if they must.
    pub async fn restore(&mut self, dry_run: bool) -> Result<Option<String>, CommandError> {
        let growing = self.bring_home(dry_run).await?;
        Ok(self.options.restore.as_ref().and_then(|_| dropped_records(self.ways(), &self.stocks)).or(growing))
    }

    async fn bring_home(&mut self, dry_run: bool) -> Result<Option<String>, CommandError> {
        let (options, due) = (self.options, self.due());
        let Some(restore) = options.restore.as_ref().filter(|_| !due.is_empty()) else { return Ok(None) };
        let topics = due.iter().map(|stock| stock.pair.target.topic.clone()).collect();
        if dry_run {
            self.restored_topics = topics;
            self.restored = self.stocks.iter_mut().filter_map(|stock| stock.pending.take()).collect();
            return Ok(None);
        }
        if self.ours().next().is_some() {
            // Without either, the mirror would take the restored records for new ones.
            self.opposite.target.init_producer_id().await?;
            self.opposite.map.create(self.opposite.settings.map_replication_factor).await?;
        }
        self.note_restore(&due).await?;
        copy_home(self.ways(), &due, restore).await?;
        let before: BTreeMap<_, _> = due.iter().filter_map(|it| Some((it.way_back(), it.pending.clone()?))).collect();
        if !restore.copy_only {
            // A look at once would miss a producer that is between two writes.
            tokio::time::sleep(super::drain::QUIET).await;
        }
        self.take_stock().await?;
        self.restored_topics = topics;
        self.restored = self.stocks.iter().filter_map(|it| brought_home(it, before.get(&it.way_back())?)).collect();
        let growing = some_of(self.ours().filter(|stock| stock.pending.is_some()).map(|stock| &stock.pair.target));
        let target = self.mirror.target.alias();
        Ok((!growing.is_empty() && !restore.copy_only).then(|| {
            format!(
                "{growing} still gets records on {target}, so no group was moved; stop its producers and run this again"
            )
        }))
    }

    /// Tells the mirror which map it must be able to read before it copies these topics again.
    async fn note_restore(&self, due: &[&Stock]) -> Result<(), CommandError> {
        let note = Restored { map: self.opposite.map.name().into() };
        let topics = BTreeSet::from_iter(due.iter().map(|stock| stock.pair.source.topic.clone()));
        let undeletions = topics.iter().filter_map(|topic| self.scope.undeletions.get(topic)).flatten().cloned();
        let notes = topics.iter().map(|topic| Key::Restored(topic.clone()).with(&note));
        let notes = Vec::from_iter(notes.chain(undeletions));
        Ok(self.mirror.map.write(&notes).await?)
    }

    /// Has every compacted topic end with one table on both clusters. Gives the number of keys that this took.
    pub async fn resolve_conflicts(&self, dry_run: bool) -> Result<u64, CommandError> {
        let (copies_stranded, mut keys) = (self.options.stranded != Some(Stranded::Skip), 0);
        for stock in &self.stocks {
            keys += conflicts::resolve(self.ways(), stock, copies_stranded, dry_run).await?;
        }
        Ok(keys)
    }

    /// The routes that a restore takes, with the partitions that only the target had.
    pub fn restored_routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().filter(|route| self.restored_topics.contains(&route.target))
    }

    pub fn restores(&self, copy: &TopicPartition) -> bool {
        self.restored_topics.contains(&copy.topic)
    }

    pub fn describe(&self, report: &mut Report) {
        report.not_copied = self.stocks.iter().filter_map(|stock| Some(stock.stranded.clone()?.gap)).collect();
        report.skips_stranded = self.options.stranded == Some(Stranded::Skip);
        report.left_on_target = self.stocks.iter().filter_map(Stock::left).collect();
        report.restored.clone_from(&self.restored);
        report.copy_only = self.options.is_copy_only();
    }

    /// Has the mirror pass over the stranded records, if that was asked for, wherever `marks` let it resume.
    pub async fn skip_stranded(&self, marks: &BTreeSet<Scope>) -> Result<(), CommandError> {
        if self.options.stranded != Some(Stranded::Skip) || marks.contains(&Scope::Flow) {
            return Ok(());
        }
        let (id, listing) = (Uuid::new_v4(), self.mirror.source.metadata(None).await?);
        let gaps = self.stocks.iter().filter_map(|stock| Some(&stock.stranded.as_ref()?.gap));
        let resuming = gaps.filter(|gap| !marks.contains(&Scope::Topic(gap.partition.topic.clone())));
        let seeks = resuming.map(|gap| order_record(id, &gap.partition, gap.to, &listing));
        Ok(self.mirror.map.write(&seeks.collect::<Vec<_>>()).await?)
    }
}

/// A flow that already copies the other way may be another deployment's, with its own name for the target.
async fn alias_of_target(mirror: &Mirror, homes: &Homes, target: &Metadata) -> Result<String, CommandError> {
    let origins = mirror.origins(Side::Source).await?;
    let alias = homes.iter().find_map(|(copy, home)| {
        let inflows = origins.inflows(home, origins.listing.topic_id(home));
        let inflow = inflows.into_iter().find(|inflow| inflow.lineage.origin.is(target.topic_id(copy)))?;
        flow_of_map_topic(&inflow.map).map(str::to_owned)
    });
    Ok(alias.unwrap_or_else(|| mirror.target.alias().to_owned()))
}

/// What the map of the way back has gained since `pending` was counted.
fn brought_home(stock: &Stock, pending: &Unshared) -> Option<Unshared> {
    let copies = stock.back.as_ref()?.each_run().filter_map(|run| {
        let gap = Gap::new(&stock.pair.target, run.source.max(pending.gap.from), run.source_end())?;
        Some(Unshared { records: gap.to.abs_diff(gap.from), gap, exact: true })
    });
    copies.reduce(Unshared::and)
}
