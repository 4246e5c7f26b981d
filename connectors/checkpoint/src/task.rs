//! Takes its groups through a round at each interval: stores their commits, writes their
//! checkpoints and syncs their offsets.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::OptionFuture;
use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind, ProblemSet, RetriedJob, Subject};
use tain_connector::{Failure, Task, TaskContext};
use tain_kafka::{Error, epoch_millis};
use tain_mirror::flow::{CheckpointSettings, formats};
use tain_mirror::groups::{
    GROUPS_PER_BATCH, GroupObserver, Groups, HELD_BACK_REMEDY, PlacementReason, Positions, SourceCommits, Unusable,
};
use tain_mirror::state::MapLocator;
use tain_mirror::state::map::{MapError, Scope};
use tain_mirror::state::origins::MapTopics;
use tokio::time::{Instant, sleep_until};

use super::emitter::Emitter;
use super::exactness::Exactness;
use super::metrics::CheckpointMetrics;
use super::points;
use super::skips::Skip;

pub(super) struct CheckpointTask {
    pub settings: CheckpointSettings,
}

#[async_trait]
impl Task for CheckpointTask {
    async fn run(self: Box<Self>, context: TaskContext) -> Result<(), Failure> {
        if self.settings.has_work() {
            let locator = MapLocator::new(&self.settings.flow, &MapTopics::of_process())?;
            let work = |flow| take_rounds(CheckpointSettings { flow, ..self.settings.clone() }, &context);
            let rounds = locator.follow(&self.settings.flow, (&context.deployment, &context.reporter), work);
            context.stop.run_until_cancelled(rounds).await.transpose()?;
        }
        context.stop.cancelled().await;
        Ok(())
    }
}

async fn take_rounds(settings: CheckpointSettings, context: &TaskContext) -> Result<(), Failure> {
    let groups = Groups::in_worker(settings)?;
    tokio::join!(CheckpointRounds::new(&groups, context).run(), points::keep(&groups, context));
    Ok(())
}

/// When one of the two jobs is next due.
struct Timer(Option<(Duration, Instant)>);

impl Timer {
    fn new(interval: Option<Duration>) -> Self {
        Self(interval.map(|interval| (interval, Instant::now())))
    }

    fn next(&self) -> Option<Instant> {
        self.0.map(|(_, next)| next)
    }

    /// Whether the job runs in the round that starts `now`.
    fn fire(&mut self, now: Instant, is_forced: bool) -> bool {
        let due = self.0.as_mut().filter(|(_, next)| is_forced || *next <= now);
        due.map(|(interval, next)| *next = now + *interval).is_some()
    }
}

#[derive(Clone, Copy)]
struct Due {
    checkpoints: bool,
    sync: bool,
}

struct CheckpointRounds<'a> {
    groups: &'a Groups,
    context: &'a TaskContext,
    emitter: Emitter,
    exactness: Exactness,
    observer: GroupObserver,
    metrics: Arc<CheckpointMetrics>,
    problems: ProblemSet,
    /// The groups with a skip in the last round and in this one. A single one is usual while a copy starts.
    skipped: [HashSet<String>; 2],
    /// Why the source did not answer in this round. Later batches do not wait for it again.
    outage: Option<Error>,
}

impl<'a> CheckpointRounds<'a> {
    fn new(groups: &'a Groups, context: &'a TaskContext) -> Self {
        let problems = ProblemSet::new(&context.reporter);
        Self {
            groups,
            context,
            emitter: Emitter::default(),
            exactness: Exactness::default(),
            observer: GroupObserver::new(&context.connector, context.index),
            metrics: CheckpointMetrics::register(&groups.context.settings.flow, context),
            problems,
            skipped: Default::default(),
            outage: None,
        }
    }

    async fn run(mut self) {
        let CheckpointSettings { flow, emit_checkpoints, sync_groups, .. } = &self.groups.context.settings;
        let mut job = RetriedJob::new(Subject::job("offset translation"), flow.admin_timeout, &self.context.reporter);
        let (mut checkpoints, mut sync) = (Timer::new(*emit_checkpoints), Timer::new(*sync_groups));
        let mut config = self.context.config.clone();
        loop {
            let next = checkpoints.next().into_iter().chain(sync.next()).min();
            let has_new_groups = tokio::select! {
                Ok(()) = config.changed() => true,
                _ = OptionFuture::from(next.map(sleep_until)) => false,
            };
            let now = Instant::now();
            let due = Due { checkpoints: checkpoints.fire(now, has_new_groups), sync: sync.fire(now, has_new_groups) };
            let assigned = formats::assigned_groups(&config.borrow_and_update());
            self.exactness.follow(&assigned);
            self.metrics.follow(&assigned);
            if self.may_write() {
                self.round(&mut job, &assigned, due).await;
            }
        }
    }

    fn may_write(&self) -> bool {
        !*self.context.paused.borrow() && self.context.lease.held().is_some()
    }

    async fn round(&mut self, job: &mut RetriedJob, assigned: &[String], due: Due) {
        if due.checkpoints {
            self.emitter.follow(self.groups, assigned).await;
        }
        self.outage = None;
        let (began, mut is_whole) = (epoch_millis().unsigned_abs(), true);
        for batch in assigned.chunks(GROUPS_PER_BATCH) {
            is_whole &= job.attempt(self.batch(batch, due)).await.is_some();
        }
        let map = &self.groups.context.map;
        let observed = self.observer.end_round(&map.state(), began);
        if is_whole && !observed.is_empty() && map.is_present() && map.is_fresh() && self.may_write() {
            job.attempt(map.write(&observed)).await;
        }
        let outage = self.outage.as_ref().map(|error| format!("using the commits last stored: {error}"));
        self.context.reporter.update(
            Subject::job("the source's commits"),
            outage.map(|cause| Diagnosis::new(ProblemKind::Unreachable, cause)),
        );
        // Only a round that looks at everything that can go wrong shows that a problem is over.
        if is_whole && (due.sync || self.groups.context.settings.sync_groups.is_none()) {
            self.problems.end_round(|subject| assigned.iter().any(|ours| subject.group() == Some(ours)));
            self.skipped = [std::mem::take(&mut self.skipped[1]), HashSet::new()];
        }
    }

    async fn batch(&mut self, names: &[String], due: Due) -> Result<(), MapError> {
        let began = epoch_millis();
        let source_commits = self.read(names).await?;
        let mut resumed = source_commits.clone();
        let unusable = self.groups.use_recovery_points(&mut resumed);
        let past_map = Exactness::past_map(self.groups, &resumed);
        let positions = self.groups.translator.translate(&resumed).await?;
        let mut verdicts = self.exactness.judge(self.groups, &resumed, &past_map, &positions).await;
        verdicts.extend(unusable.keys().map(|group| (group.clone(), Some(false))));
        self.metrics.translated(&source_commits, &verdicts);
        if !self.may_write() {
            return Ok(());
        }
        // Each of the three writes can lack its right, and none should stop the others.
        let stored = self.groups.reader.store(&source_commits).await;
        if stored.is_ok() {
            self.observer.on_stored(&source_commits);
        }
        if due.checkpoints {
            let topic = self.groups.context.settings.flow.checkpoints_topic();
            let emitted = self.emitter.emit(&topic, &positions, began, self.context, &self.metrics).await;
            let unwritten = emitted.err().map(|failure| Diagnosis::new(ProblemKind::NotWritten, failure));
            self.context.reporter.update(Subject::job("checkpoints"), unwritten);
        }
        self.place(positions, unusable, due).await?;
        stored
    }

    async fn read(&mut self, names: &[String]) -> Result<BTreeMap<String, SourceCommits>, MapError> {
        if let Some(outage) = &self.outage {
            return Ok(self.groups.reader.stored(names, outage));
        }
        let source_commits = self.groups.reader.read(names).await?;
        let errors: Vec<_> =
            source_commits.iter().filter_map(|(group, on_source)| Some((group, on_source.stale.as_ref()?))).collect();
        if errors.len() == source_commits.len() && errors.iter().all(|(_, error)| error.code().is_none()) {
            self.outage = errors.first().map(|(_, error)| (*error).clone());
        } else {
            errors
                .into_iter()
                .for_each(|(group, error)| self.problems.raise(Subject::Group(group.clone()), error.diagnosis()));
        }
        Ok(source_commits)
    }

    async fn place(
        &mut self,
        mut positions: Positions,
        unusable: BTreeMap<String, Unusable>,
        due: Due,
    ) -> Result<(), MapError> {
        // Its commits alone could place an application past updates that the target lacks.
        positions.retain(|group, _| !unusable.contains_key(group));
        for (group, why) in unusable {
            let is_marked = self.groups.context.map.state().mark_over(&Scope::Group(group.clone())).is_some();
            if self.skipped[0].contains(&group) && !is_marked {
                let diagnosis = Diagnosis::new(ProblemKind::NoRecoveryPoint, &why).remedy(why.remedy());
                self.problems.raise(Subject::Group(group.clone()), diagnosis);
            }
            self.skipped[1].insert(group);
        }
        let held_back = positions.iter().filter_map(|(group, it)| Some((group.clone(), Skip::held_back(it)?)));
        let mut held_back = BTreeMap::from_iter(held_back);
        let skips: Vec<_> = if due.sync && self.may_write() {
            let placements = self.groups.placer.place(positions, PlacementReason::Sync).await?;
            placements.into_iter().map(|(group, placement)| (group, Skip::in_placement(&placement))).collect()
        } else {
            positions.into_iter().map(|(group, positions)| (group, Skip::in_positions(&positions))).collect()
        };
        for (group, skip) in skips {
            let Some(Skip { kind, reason }) = skip.or_else(|| held_back.remove(&group)) else { continue };
            if self.skipped[0].contains(&group) {
                let remedy = (kind == ProblemKind::HeldBack).then_some(HELD_BACK_REMEDY);
                self.problems.raise(Subject::Group(group.clone()), Diagnosis::new(kind, reason).or_remedy(remedy));
            }
            self.skipped[1].insert(group);
        }
        Ok(())
    }
}
