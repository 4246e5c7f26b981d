//! The records' side of a failback: what only one cluster has, and what becomes of it.
//!
//! A restore is the flow from the target to the source, run once on the copy engine. It
//! keeps that flow's offsets and map, so it can be resumed, and the mirror knows its records as echoes.

mod conflicts;
mod copying;
mod diff;
mod leftovers;
mod purpose;
mod ranges;
mod refusals;
mod runner;
mod scope;
mod unmapped;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::OffsetStore;
use tain_kafka::settings::Isolation;
use tain_kafka::{Metadata, TopicPartition};
use uuid::Uuid;

use self::copying::{copy_back, held_by_a_mirror};
use self::diff::{BothFlows, PartitionDiff};
use self::refusals::{dropped_records, refused, require_choice, require_restorable};
pub(crate) use self::scope::RestoreScope;
use super::admin::{CommandError, FlowAdmin, SourceNames, describe_logs, partitions_of, topic_kinds};
use super::moves::{Gap, MoveReport, PartitionPair, QUIET, SchemaReport, Unshared, divergences, pairs};
use super::schemas::SchemaRestore;
use super::seek::order_record;
use crate::flow::{Side, flow_of_map_topic, some_of};
use crate::schemas::Gate;
use crate::state::map::{Key, PartitionMap, Restored, Route, Run, Scope};

/// Each holds a fetch of 1 MiB and one opened batch of either log.
const PARTITIONS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct FailbackOptions {
    pub restore: Option<RestoreOptions>,
    /// Without a restore, lets copying resume even where none could be made afterwards.
    pub no_restore: bool,
    /// `None` copies them, unless that could overwrite newer values.
    pub stranded: Option<Stranded>,
}

pub struct RestoreOptions {
    /// Those of the flow from the target to the source. They must not touch Kafka before their first use.
    pub offsets: Arc<dyn OffsetStore>,
    pub buffer_bytes: usize,
    /// How long it may go without progress.
    pub patience: Duration,
    /// Nothing is failed back afterwards.
    pub copy_only: bool,
}

impl FailbackOptions {
    pub(crate) fn is_copy_only(&self) -> bool {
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
pub(super) struct RestorePlan<'a> {
    mirror: &'a FlowAdmin,
    options: &'a FailbackOptions,
    scope: &'a RestoreScope,
    opposite: FlowAdmin,
    routes: BTreeSet<Route>,
    diffs: Vec<PartitionDiff>,
    restored: Vec<Unshared>,
    /// By their names on the target.
    restored_topics: BTreeSet<Arc<str>>,
    schemas: Option<SchemaReport>,
}

impl<'a> RestorePlan<'a> {
    /// Compares the logs, and refuses what cannot be done. It writes nothing.
    pub async fn prepare(
        mirror: &'a FlowAdmin,
        scope: &'a RestoreScope,
        routes: impl Iterator<Item = &Route>,
        options: &'a FailbackOptions,
    ) -> Result<Self, CommandError> {
        let is_current = |route: &&Route| mirror.target_topic(&route.source.topic).is_ok_and(|it| it == route.target);
        let mut routes: BTreeSet<_> =
            routes.filter(|it| scope.takes(&it.source.topic)).filter(is_current).cloned().collect();
        if options.restore.is_some() && routes.is_empty() && !scope.has_marks {
            return Err(refused(
                "--restore needs a mark on the flow or its topics, or --topics, to bring back what an earlier failback \
                 has left",
            ));
        }
        let topics: BTreeSet<_> = routes.iter().map(|it| (it.target.clone(), it.source.topic.clone())).collect();
        let originals: SourceNames = topics.iter().cloned().collect();
        // The target's topics may have gained partitions since the failover.
        let listing = mirror.target.metadata(Some(&Vec::from_iter(originals.keys().cloned()))).await?;
        for (copy, topic) in &topics {
            let source = |it: TopicPartition| TopicPartition::new(topic.clone(), it.partition);
            routes.extend(partitions_of(&listing, copy).map(|it| Route { source: source(it), target: copy.clone() }));
        }
        let opposite = mirror.opposite(&originals, &alias_of_target(mirror, &originals, &listing).await?)?;
        let (diffs, restored, restored_topics) = Default::default();
        let mut original =
            Self { mirror, options, scope, opposite, routes, diffs, restored, restored_topics, schemas: None };
        original.compare_logs().await?;
        if options.restore.is_some() {
            original.require_restorable()?;
        }
        if !options.is_copy_only() || options.stranded.is_some() {
            require_choice(original.flows(), &original.diffs, options.stranded)?;
        }
        Ok(original)
    }

    /// Why the failback must not go on without a restore.
    pub fn objection(&self) -> Option<String> {
        let is_decided = self.options.restore.is_some() || self.options.no_restore;
        leftovers::objection(self.flows(), &self.diffs).filter(|_| !is_decided)
    }

    fn flows(&self) -> BothFlows<'_> {
        BothFlows { mirror: self.mirror, opposite: &self.opposite, scope: self.scope, all_flows: None }
    }

    async fn compare_logs(&mut self) -> Result<(), CommandError> {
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
        let flows = BothFlows { all_flows: all_flows.as_ref(), ..self.flows() };
        let diverged = divergences(mirror, &pairs).await?;
        let kinds = topic_kinds(&mirror.target, self.routes.iter().map(|route| route.target.clone()).collect()).await;
        let take = async |pair: PartitionPair| {
            let (kind, diverged) = (kinds[&pair.target.topic].clone(), diverged.get(&pair.source).copied());
            let mut diff = PartitionDiff::take(flows, pair, kind, diverged).await;
            if mirror.flow().policy.is_heartbeats(&diff.pair.source.topic) {
                (diff.pending, diff.passed, diff.dropped) = (None, None, None);
            }
            mirror.progress.advance(1);
            diff
        };
        let diffs: Vec<_> = stream::iter(pairs).map(take).buffered(PARTITIONS_AT_ONCE).collect().await;
        if let Some(error) = diffs.iter().find_map(|diff| diff.doubt.as_ref()) {
            return Err(CommandError::Failed(format!(
                "no group has moved, since the two clusters' logs could not be compared: {error}. Mend that, or name \
                 the other topics with --topics"
            )));
        }
        self.diffs = diffs;
        Ok(())
    }

    /// Every partition of each topic that has records to bring back, or that the source lacks.
    fn due(&self) -> Vec<&PartitionDiff> {
        let is_due = |PartitionDiff { pair, pending, .. }: &&PartitionDiff| {
            let is_missing = pair.source_log.is_err() && !self.mirror.flow().policy.is_heartbeats(&pair.source.topic);
            pending.is_some() || (is_missing && pair.target_log.is_ok())
        };
        let topics: BTreeSet<_> = self.diffs.iter().filter(is_due).map(|diff| &diff.pair.target.topic).collect();
        self.diffs.iter().filter(|it| it.pair.target_log.is_ok() && topics.contains(&it.pair.target.topic)).collect()
    }

    /// Where the source's logs end that a restore is about to extend. One that has lost copied records is left out,
    /// since its epochs show where, also afterwards.
    pub fn ends_before_restore(&self) -> BTreeMap<TopicPartition, i64> {
        let extended = self.due().into_iter().filter(|it| self.options.restore.is_some() && it.lost_from.is_none());
        extended
            .filter(|diff| self.scope.resuming.contains(&diff.pair.source.topic))
            .filter_map(|PartitionDiff { pair, .. }| Some((pair.source.clone(), pair.source_log.as_ref().ok()?.end)))
            .collect()
    }

    /// By the target's partition, all the copies that lie past the map's end, where each has been matched to its original.
    pub fn unmapped_copies(&self) -> BTreeMap<TopicPartition, Vec<Run>> {
        self.diffs.iter().filter_map(|diff| Some((diff.pair.target.clone(), diff.unmapped.clone()?))).collect()
    }

    /// Those of [`Self::due`] that no running mirror copies.
    fn ours(&self) -> impl Iterator<Item = &PartitionDiff> {
        let theirs = held_by_a_mirror(&self.opposite, self.diffs.iter());
        self.due().into_iter().filter(move |diff| !theirs.contains(&diff.pair.target.topic))
    }

    fn require_restorable(&self) -> Result<(), CommandError> {
        let mut feeders = BTreeMap::<_, BTreeSet<_>>::new();
        for (route, _) in self.mirror.map.state().maps() {
            feeders.entry(route.target.clone()).or_default().insert(route.source.topic.clone());
        }
        for diff in self.ours() {
            let copy = &diff.pair.target.topic;
            if let Some(topics) = feeders.get(copy).filter(|topics| topics.len() > 1) {
                let topics = some_of(topics);
                return Err(refused(&format!("{copy} has no one original, since transforms fed it from {topics}")));
            }
            require_restorable(self.flows(), diff)?;
        }
        Ok(())
    }

    /// Copies back what only the target has, if that was asked for. Says why the groups must wait, if they must.
    pub async fn restore(&mut self, dry_run: bool) -> Result<Option<String>, CommandError> {
        let routes = self.routes.iter().filter(|_| self.options.restore.is_some());
        let originals = routes.map(|route| (route.target.clone(), route.source.topic.clone())).collect();
        let schemas = SchemaRestore::of(self.mirror, originals);
        if let Some(schemas) = &schemas {
            self.schemas = Some(schemas.run(self.mirror, dry_run).await?);
        }
        let growing = self.restore_records(dry_run, schemas.as_ref().and_then(SchemaRestore::gate)).await?;
        // The gate may have been stopped amid an import, with a subject left in that mode.
        if let Some(schemas) = schemas.filter(|_| !dry_run && !self.restored_topics.is_empty()) {
            self.schemas = Some(schemas.run(self.mirror, dry_run).await?);
        }
        Ok(self.options.restore.as_ref().and_then(|_| dropped_records(self.flows(), &self.diffs)).or(growing))
    }

    async fn restore_records(
        &mut self,
        dry_run: bool,
        gate: Option<Arc<dyn Gate>>,
    ) -> Result<Option<String>, CommandError> {
        let (options, due) = (self.options, self.due());
        let Some(restore) = options.restore.as_ref().filter(|_| !due.is_empty()) else { return Ok(None) };
        let topics = due.iter().map(|diff| diff.pair.target.topic.clone()).collect();
        if dry_run {
            self.restored_topics = topics;
            self.restored = self.diffs.iter_mut().filter_map(|diff| diff.pending.take()).collect();
            return Ok(None);
        }
        if self.ours().next().is_some() {
            // Without either, the mirror would take the restored records for new ones.
            self.opposite.target.init_producer_id().await?;
            self.opposite.map.create(self.opposite.settings.map_replication_factor).await?;
        }
        self.note_restore(&due).await?;
        copy_back(self.flows(), &due, restore, gate).await?;
        let before: BTreeMap<_, _> =
            due.iter().filter_map(|it| Some((it.reverse_route(), it.pending.clone()?))).collect();
        if !restore.copy_only {
            // A look at once would miss a producer that is between two writes.
            tokio::time::sleep(QUIET).await;
        }
        self.compare_logs().await?;
        self.restored_topics = topics;
        self.restored =
            self.diffs.iter().filter_map(|it| newly_restored(it, before.get(&it.reverse_route())?)).collect();
        let growing = some_of(self.ours().filter(|diff| diff.pending.is_some()).map(|diff| &diff.pair.target));
        let target = self.mirror.target.alias();
        Ok((!growing.is_empty() && !restore.copy_only).then(|| {
            format!(
                "{growing} still gets records on {target}, so no group was moved; stop its producers and run this again"
            )
        }))
    }

    /// Tells the mirror which map it must be able to read before it copies these topics again.
    async fn note_restore(&self, due: &[&PartitionDiff]) -> Result<(), CommandError> {
        let note = Restored { map: self.opposite.map.name().into() };
        let topics = BTreeSet::from_iter(due.iter().map(|diff| diff.pair.source.topic.clone()));
        let undeletions = topics.iter().filter_map(|topic| self.scope.undeletions.get(topic)).flatten().cloned();
        let notes = topics.iter().map(|topic| Key::Restored(topic.clone()).with(&note));
        let notes = Vec::from_iter(notes.chain(undeletions));
        Ok(self.mirror.map.write(&notes).await?)
    }

    /// Has every compacted topic end with one table on both clusters. Gives the number of keys that this took.
    pub async fn resolve_conflicts(&self, dry_run: bool) -> Result<u64, CommandError> {
        let (copies_stranded, mut keys) = (self.options.stranded != Some(Stranded::Skip), 0);
        for diff in &self.diffs {
            keys += conflicts::resolve(self.flows(), diff, copies_stranded, dry_run).await?;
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

    /// Whether it restores the target's partition, each record at its own offset.
    pub fn keeps_offsets(&self, copy: &TopicPartition) -> bool {
        self.restores(copy) && self.diffs.iter().any(|diff| diff.pair.target == *copy && diff.equal_below().is_some())
    }

    /// By the target's partition, the offset below which its log is seen to equal the source's.
    pub fn equal_until(&self) -> BTreeMap<TopicPartition, i64> {
        self.diffs.iter().filter_map(|diff| Some((diff.pair.target.clone(), diff.agreement?.until))).collect()
    }

    pub fn reverse_map(&self, pair: &PartitionPair) -> Option<PartitionMap> {
        self.opposite
            .map
            .state()
            .map(&Route { source: pair.target.clone(), target: pair.source.topic.clone() })
            .cloned()
    }

    pub fn describe(&self, report: &mut MoveReport) {
        let owed = self.diffs.iter().filter(|diff| !self.mirror.flow().policy.is_heartbeats(&diff.pair.source.topic));
        report.not_copied = owed.filter_map(|diff| Some(diff.stranded.clone()?.gap)).collect();
        report.skips_stranded = self.options.stranded == Some(Stranded::Skip);
        report.left_on_target = self.diffs.iter().filter_map(PartitionDiff::left).collect();
        report.restored.clone_from(&self.restored);
        report.schemas.clone_from(&self.schemas);
        report.copy_only = self.options.is_copy_only();
    }

    /// Has the mirror pass over the stranded records, if that was asked for, wherever `marks` let it resume.
    pub async fn skip_stranded(&self, marks: &BTreeSet<Scope>) -> Result<(), CommandError> {
        if self.options.stranded != Some(Stranded::Skip) || marks.contains(&Scope::Flow) {
            return Ok(());
        }
        let (id, listing) = (Uuid::new_v4(), self.mirror.source.metadata(None).await?);
        let gaps = self.diffs.iter().filter_map(|diff| Some(&diff.stranded.as_ref()?.gap));
        let resuming = gaps.filter(|gap| !marks.contains(&Scope::Topic(gap.partition.topic.clone())));
        let seeks = resuming.map(|gap| order_record(id, &gap.partition, gap.to, &listing));
        Ok(self.mirror.map.write(&seeks.collect::<Vec<_>>()).await?)
    }
}

/// A flow that already copies the other way may be another deployment's, with its own name for the target.
async fn alias_of_target(
    mirror: &FlowAdmin,
    originals: &SourceNames,
    target: &Metadata,
) -> Result<String, CommandError> {
    let origins = mirror.origins(Side::Source).await?;
    let alias = originals.iter().find_map(|(copy, original)| {
        let inflows = origins.inflows(original, origins.listing.topic_id(original));
        let inflow = inflows.into_iter().find(|inflow| inflow.lineage.origin.is(target.topic_id(copy)))?;
        flow_of_map_topic(&inflow.map).map(str::to_owned)
    });
    Ok(alias.unwrap_or_else(|| mirror.target.alias().to_owned()))
}

/// What the map of the reverse flow has gained since `pending` was counted.
fn newly_restored(diff: &PartitionDiff, pending: &Unshared) -> Option<Unshared> {
    let copies = diff.back.as_ref()?.each_run().filter_map(|run| {
        let gap = Gap::new(&diff.pair.target, run.source.max(pending.gap.from), run.source_end())?;
        Some(Unshared { records: gap.to.abs_diff(gap.from), gap, exact: true })
    });
    let restored = copies.reduce(Unshared::and)?;
    // Such runs span the filler too, so the count from before is the better one.
    Some(if diff.equal_below().is_some() && restored.gap.to >= pending.gap.to { pending.clone() } else { restored })
}
