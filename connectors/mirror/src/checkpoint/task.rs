//! Takes its groups through a round at each interval: stores their commits, writes their
//! checkpoints and syncs their offsets.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::OptionFuture;
use tain_connector::{Failure, Task, TaskContext};
use tain_kafka::{Error, epoch_millis};
use tokio::time::{Instant, sleep_until};

use super::CheckpointSettings;
use super::emitter::Emitter;
use super::exactness::Exactness;
use super::figures::Figures;
use super::skips::Skip;
use crate::groups::{GROUPS_PER_BATCH, Groups, Positions, Purpose, Standing};
use crate::offset_map::MapError;
use crate::rounds::{Job, Problems};
use crate::{Shared, formats};

pub(super) struct CheckpointTask {
    pub settings: CheckpointSettings,
    pub shared: Shared,
}

#[async_trait]
impl Task for CheckpointTask {
    async fn run(self: Box<Self>, context: TaskContext) -> Result<(), Failure> {
        if self.settings.has_work() {
            let groups = Groups::open(self.settings, &self.shared)?;
            context.stop.run_until_cancelled(Rounds::new(&groups, &context).run()).await;
        }
        context.stop.cancelled().await;
        Ok(())
    }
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

struct Rounds<'a> {
    groups: &'a Groups,
    context: &'a TaskContext,
    emitter: Emitter,
    exactness: Exactness,
    figures: Arc<Figures>,
    problems: Problems,
    /// The groups with a skip in the last round and in this one. A single one is usual while a copy starts.
    skipped: [HashSet<String>; 2],
    /// Why the source did not answer in this round. Later batches do not wait for it again.
    outage: Option<Error>,
}

impl<'a> Rounds<'a> {
    fn new(groups: &'a Groups, context: &'a TaskContext) -> Self {
        let problems = Problems::new("group", &context.reporter);
        Self {
            groups,
            context,
            emitter: Emitter::default(),
            exactness: Exactness::default(),
            figures: Figures::register(&groups.settings.flow, context),
            problems,
            skipped: Default::default(),
            outage: None,
        }
    }

    async fn run(mut self) {
        let CheckpointSettings { flow, emit_checkpoints, sync_groups, .. } = &self.groups.settings;
        let mut job = Job::new("offset translation", flow, &self.context.reporter);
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
            self.figures.follow(&assigned);
            if self.may_write() {
                self.round(&mut job, &assigned, due).await;
            }
        }
    }

    fn may_write(&self) -> bool {
        !*self.context.paused.borrow() && self.context.lease.held().is_some()
    }

    async fn round(&mut self, job: &mut Job, assigned: &[String], due: Due) {
        if due.checkpoints {
            self.emitter.follow(self.groups, assigned).await;
        }
        self.outage = None;
        let mut is_whole = true;
        for batch in assigned.chunks(GROUPS_PER_BATCH) {
            is_whole &= job.attempt(self.batch(batch, due)).await.is_some();
        }
        let outage = self.outage.as_ref().map(|error| format!("using the commits last stored: {error}"));
        self.report("the source's commits", "unreachable", outage);
        // Only a round that looks at everything that can go wrong shows that a problem is over.
        if is_whole && (due.sync || self.groups.settings.sync_groups.is_none()) {
            self.problems.end_round(|group| assigned.iter().any(|ours| ours == group));
            self.skipped = [std::mem::take(&mut self.skipped[1]), HashSet::new()];
        }
    }

    async fn batch(&mut self, names: &[String], due: Due) -> Result<(), MapError> {
        let began = epoch_millis();
        let standings = self.standings(names).await?;
        let positions = self.groups.translate(&standings).await?;
        self.figures.translated(&standings, &self.exactness.judge(self.groups, &standings, &positions).await);
        if !self.may_write() {
            return Ok(());
        }
        // Each of the three writes can lack its right, and none should stop the others.
        let stored = self.groups.store(&standings).await;
        if due.checkpoints {
            let topic = self.groups.settings.flow.checkpoints_topic();
            let emitted = self.emitter.emit(&topic, &positions, began, self.context, &self.figures).await;
            self.report("checkpoints", "not_written", emitted.err().map(|failure| failure.to_string()));
        }
        self.place(positions, due).await?;
        stored
    }

    async fn standings(&mut self, names: &[String]) -> Result<BTreeMap<String, Standing>, MapError> {
        if let Some(outage) = &self.outage {
            return Ok(self.groups.stored(names, outage));
        }
        let standings = self.groups.standings(names).await?;
        let errors: Vec<_> =
            standings.iter().filter_map(|(group, standing)| Some((group, standing.stale.as_ref()?))).collect();
        if errors.len() == standings.len() && errors.iter().all(|(_, error)| error.code().is_none()) {
            self.outage = errors.first().map(|(_, error)| (*error).clone());
        } else {
            errors.iter().for_each(|(group, error)| self.problems.raise_error(group, error, None));
        }
        Ok(standings)
    }

    async fn place(&mut self, positions: Positions, due: Due) -> Result<(), MapError> {
        let skips: Vec<_> = if due.sync && self.may_write() {
            let placements = self.groups.place(positions, Purpose::Sync).await?;
            placements.into_iter().map(|(group, placement)| (group, Skip::in_placement(&placement))).collect()
        } else {
            positions.into_iter().map(|(group, positions)| (group, Skip::in_positions(&positions))).collect()
        };
        for (group, skip) in skips {
            let Some(Skip { kind, reason }) = skip else { continue };
            if self.skipped[0].contains(&group) {
                self.problems.raise(&group, kind, reason, None);
            }
            self.skipped[1].insert(group);
        }
        Ok(())
    }

    fn report(&self, subject: &str, kind: &'static str, cause: Option<String>) {
        match cause {
            Some(cause) => self.context.reporter.raise(subject, kind, cause, None),
            None => self.context.reporter.resolve(subject),
        }
    }
}
