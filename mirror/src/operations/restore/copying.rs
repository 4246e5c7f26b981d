//! Runs the reverse flow until it has copied what the target held, or waits where a mirror runs it already.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use tain_connector::problems::{ProblemKind, Reporter};
use tain_connector::{AssignmentStamp, Failure, OffsetStore, SourcePartition, StoredOffset};
use tain_kafka::TopicId;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::RestoreOptions;
use super::diff::{BothFlows, PartitionDiff};
use super::purpose::Restoring;
use super::runner::RestoreRunner;
use crate::flow::formats::positions;
use crate::flow::some_of;
use crate::operations::admin::{CommandError, FlowAdmin, POLL, PartitionLog, RESTORER};
use crate::schemas::Gate;
use crate::state::map::{PartitionMap, Route};

type Topics = BTreeSet<Arc<str>>;

/// One partition's reverse flow.
struct PartitionRestore<'a> {
    diff: &'a PartitionDiff,
    route: Route,
    /// The ids of a stored map that is of earlier topics.
    stale: Option<[Option<TopicId>; 2]>,
}

struct RestoreWatch<'a> {
    flows: BothFlows<'a>,
    parts: Vec<PartitionRestore<'a>>,
    restore: &'a RestoreOptions,
    reporter: Reporter,
    /// The offsets that were left to go at the last progress, and when that was.
    last: (u64, Instant),
}

/// The topics on the target that a mirror's task is copying back, as far as its claims show.
pub(super) fn held_by_a_mirror<'a>(opposite: &FlowAdmin, diffs: impl Iterator<Item = &'a PartitionDiff>) -> Topics {
    let state = opposite.map.state();
    let is_held = |route: &Route| state.claim(route).is_some_and(|claim| claim.cluster != RESTORER && !claim.released);
    diffs.map(PartitionDiff::reverse_route).filter(is_held).map(|route| route.source.topic).collect()
}

pub(super) async fn copy_back(
    flows: BothFlows<'_>,
    diffs: &[&PartitionDiff],
    restore: &RestoreOptions,
    gate: Option<Arc<dyn Gate>>,
) -> Result<(), CommandError> {
    let parts: Vec<_> = diffs.iter().map(|diff| PartitionRestore::new(flows.opposite, diff)).collect();
    let total = parts.iter().map(|part| part.to_go(None)).sum();
    flows.mirror.progress.begin(&format!("Copying records back to {}", flows.mirror.source.alias()), Some(total));
    let mut watch =
        RestoreWatch { flows, parts, restore, reporter: Reporter::default(), last: (total, Instant::now()) };
    loop {
        let (theirs, stop) = (watch.held(), CancellationToken::new());
        let copying = watch.runner(&theirs)?;
        let copying = async {
            let _stop_watching = stop.clone().drop_guard();
            match copying {
                Some(once) => once.run(gate.clone(), stop.clone()).await,
                None => stop.cancelled().map(Ok).await,
            }
        };
        let watching = async {
            let _stop_copying = stop.clone().drop_guard();
            stop.run_until_cancelled(watch.until_done(&theirs)).await
        };
        let (copied, watched) = tokio::join!(copying, watching);
        let is_done = watched.transpose()? == Some(true);
        copied.map_err(|failure| CommandError::Failed(format!("the restore stopped: {failure}; {RESUMABLE}")))?;
        if is_done {
            return Ok(());
        }
    }
}

const RESUMABLE: &str = "no group has moved, and running this again goes on from there";

impl<'a> PartitionRestore<'a> {
    fn new(opposite: &FlowAdmin, diff: &'a PartitionDiff) -> Self {
        let route = diff.reverse_route();
        let stale = opposite.map.state().map(&route).filter(|_| diff.back.is_none()).map(ids);
        Self { diff, route, stale }
    }

    /// How many offsets are left. Opening the partition counts as one, so that an empty one is waited for too.
    fn to_go(&self, map: Option<&PartitionMap>) -> u64 {
        let last = map.filter(|map| Some(ids(map)) != self.stale).and_then(|map| map.runs.last());
        let (from, to) = self.diff.pending.as_ref().map_or((0, 0), |it| (it.gap.from, it.gap.to));
        // The logs are to end at one offset, so the markers behind the last record count too.
        let to = self.diff.equal_below().and(self.diff.pair.target_log.as_ref().ok()).map_or(to, |log| log.end.max(to));
        let last = last.filter(|last| self.diff.equal_below().is_none() || last.source == last.target);
        last.map_or(to.abs_diff(from) + 1, |last| to.abs_diff(last.source_end().clamp(from, to)))
    }

    /// Where to begin with no stored position, so that the copies before it need not be read only to be dropped.
    fn start(&self) -> Option<i64> {
        let PartitionDiff { pair, pending, back, earlier, .. } = self.diff;
        let PartitionLog { start, end, .. } = *pair.target_log.as_ref().ok()?;
        // Markers before the first record must be mapped too, or they would pass for stranded records.
        if let Some(equal_below) = self.diff.equal_below() {
            return Some(equal_below.max(start));
        }
        let has_start = self.diff.forward().is_some() || back.is_some() || earlier.deleted_to.is_some();
        has_start.then(|| pending.as_ref().map_or(end, |it| it.gap.from))
    }
}

fn ids(map: &PartitionMap) -> [Option<TopicId>; 2] {
    [map.source_id, map.target_id]
}

impl RestoreWatch<'_> {
    fn held(&self) -> Topics {
        held_by_a_mirror(self.flows.opposite, self.parts.iter().map(|part| part.diff))
    }

    fn runner(&self, theirs: &Topics) -> Result<Option<RestoreRunner>, CommandError> {
        let ours: Vec<_> = self.parts.iter().filter(|part| !theirs.contains(&part.route.source.topic)).collect();
        if ours.is_empty() {
            return Ok(None);
        }
        let originals = ours.iter().map(|part| (part.route.source.topic.clone(), part.route.target.clone())).collect();
        let FlowAdmin { settings, pipeline, source, .. } =
            self.flows.mirror.opposite(&originals, self.flows.opposite.source.alias())?;
        let key = |part: &PartitionRestore<'_>| text(&positions::source_partition(source.alias(), &part.route.source));
        let starts = ours.iter().filter_map(|part| Some((key(part), part.start()?))).collect();
        // It outranks every earlier restore, so one that still runs is fenced.
        let state = self.flows.opposite.map.state();
        let earlier = ours.iter().filter_map(|part| state.claim(&part.route)).filter(|claim| claim.cluster == RESTORER);
        let epoch = earlier.map(|claim| claim.epoch + 1).max().unwrap_or(0);
        Ok(Some(RestoreRunner {
            settings,
            pipeline,
            purpose: Restoring {
                lost_from: ours
                    .iter()
                    .filter_map(|part| Some((part.route.source.clone(), part.diff.lost_from?)))
                    .collect(),
                equal_below: ours
                    .iter()
                    .filter_map(|part| Some((part.route.source.clone(), part.diff.equal_below()?)))
                    .collect(),
            },
            assignment: AssignmentStamp { cluster: RESTORER, generation: 0, epoch },
            offsets: Arc::new(WithStarts { store: self.restore.offsets.clone(), starts }),
            buffer_bytes: self.restore.buffer_bytes,
            reporter: self.reporter.clone(),
        }))
    }

    /// False if a mirror has taken or given up a topic first.
    async fn until_done(&mut self, theirs: &Topics) -> Result<bool, CommandError> {
        loop {
            let to_go: Vec<_> = {
                let state = self.flows.opposite.map.state();
                self.parts.iter().map(|part| part.to_go(state.map(&part.route))).collect()
            };
            let total = to_go.iter().sum();
            if total < self.last.0 {
                self.flows.mirror.progress.advance(self.last.0 - total);
                self.last = (total, Instant::now());
            }
            if total == 0 || self.held() != *theirs {
                return Ok(total == 0);
            }
            let is_hopeless =
                self.reporter.problems().iter().any(|problem| problem.diagnosis.kind == ProblemKind::Loop);
            if is_hopeless || self.last.1.elapsed() >= self.restore.patience {
                let behind = self.parts.iter().zip(to_go).filter(|(_, to_go)| *to_go > 0);
                return Err(self.gave_up(behind.map(|(part, _)| part).collect(), theirs));
            }
            sleep(POLL).await;
        }
    }

    fn gave_up(&self, behind: Vec<&PartitionRestore<'_>>, theirs: &Topics) -> CommandError {
        let problems = self.reporter.problems().into_iter().map(|it| format!("{}: {}", it.subject, it.diagnosis.cause));
        let flow = self.flows.opposite.flow();
        let absent = behind.iter().find(|part| theirs.contains(&part.route.source.topic));
        let absent = absent.map(|part| format!("a mirror of {flow} has claimed {}, so it must run", part.route.source));
        let unread = self.flows.opposite.map.failure().map(|error| error.to_string());
        let causes = Some(some_of(absent.into_iter().chain(unread).chain(problems))).filter(|it| !it.is_empty());
        let causes = causes.unwrap_or_else(|| "no progress within --timeout".to_owned());
        let partitions = some_of(behind.iter().map(|part| &part.route.source));
        CommandError::Failed(format!("the restore of {partitions} is stuck ({causes}); {RESUMABLE}"))
    }
}

/// The flow's stored offsets, with a start for each partition that has none.
struct WithStarts {
    store: Arc<dyn OffsetStore>,
    starts: BTreeMap<String, i64>,
}

fn text(partition: &SourcePartition) -> String {
    serde_json::Value::Object(partition.clone()).to_string()
}

#[async_trait]
impl OffsetStore for WithStarts {
    async fn read(&self, partitions: &[SourcePartition]) -> Result<Vec<Option<StoredOffset>>, Failure> {
        let start = |partition| {
            let next = self.starts.get(&text(partition))?;
            Some(StoredOffset { fields: positions::offset(next - 1), provenance: None })
        };
        let stored = self.store.read(partitions).await?;
        Ok(stored.into_iter().zip(partitions).map(|(stored, key)| stored.or_else(|| start(key))).collect())
    }

    async fn commit(&self, offsets: Vec<(SourcePartition, Option<StoredOffset>)>) -> Result<(), Failure> {
        self.store.commit(offsets).await
    }
}
