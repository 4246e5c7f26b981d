//! Each round looks at the source's registry, and then works for a moment on what the target's lacks.
//!
//! So a new schema does not wait behind a long import, and a pause or a failover is obeyed between any two writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tain_connector::TaskContext;
use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind, ProblemSet, Subject, pause_after};
use tain_mirror::flow::{Side, counted};
use tain_mirror::schemas::{
    Comparison, ConfigSync, CopyState, Importer, Plan, RegistryError, Role, SchemaSettings, Step, SubjectName,
    is_reservation,
};
use tain_mirror::state::map::MapTopic;
use tokio::time::{Instant, sleep, sleep_until};

use super::config_queue::ConfigQueue;
use super::permit::{CHECK_EVERY, Permit};
use super::progress::Progress;

const ROUND: Duration = Duration::from_secs(1);
/// Until a step that the target has refused is tried again.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// A wrong context can stop thousands.
const MOST_SUBJECTS_REPORTED: usize = 100;
const READING: Subject = Subject::job("reading schemas");
const WRITING: Subject = Subject::job("importing schemas");

pub(super) struct SchemaRounds<'a> {
    permit: Permit<'a>,
    interval: Duration,
    registries: Comparison,
    importer: Importer,
    /// By [`Side`], when its registry is next read for deletes.
    next_review: [Instant; 2],
    /// `None` once either catalog has changed.
    plan: Option<Plan>,
    /// By their names on the target, each with when to try it again.
    refused: BTreeMap<SubjectName, (Instant, Diagnosis)>,
    configs: ConfigSync,
    config_queue: ConfigQueue,
    problems: ProblemSet,
    progress: Arc<Progress>,
}

impl<'a> SchemaRounds<'a> {
    pub fn new(settings: &SchemaSettings, map: Arc<MapTopic>, context: &'a TaskContext) -> Self {
        Self {
            permit: Permit { context, map },
            interval: settings.interval,
            registries: Comparison::new(settings, &context.pipeline),
            importer: Importer::default(),
            next_review: [Instant::now(); 2],
            plan: None,
            refused: BTreeMap::new(),
            configs: ConfigSync::default(),
            config_queue: ConfigQueue::default(),
            problems: ProblemSet::new(&context.reporter),
            progress: Progress::register(&settings.topics.flow, context),
        }
    }

    pub async fn run(mut self) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            if !self.permit.is_held() {
                self.stand_by();
                sleep(CHECK_EVERY).await;
                continue;
            }
            self.registries.recall(&self.permit.map.state());
            // What was read from a source that has died since is still imported.
            let read = self.read(Side::Source).await;
            let written = self.write().await;
            failures = if written.is_ok() { 0 } else { failures + 1 };
            self.store_context().await;
            self.report(began, read.err(), written.err());
            sleep_until(began + ROUND).await;
            if failures > 0 {
                sleep(pause_after(failures)).await;
            }
        }
    }

    async fn store_context(&mut self) {
        let map = &self.permit.map;
        let change = self.registries.context_change(&map.state()).filter(|_| map.is_present() && self.permit.is_held());
        if let Some(record) = change
            && let Err(error) = map.write(&[record]).await
        {
            self.problems.raise(Subject::job("storing the schemas' context"), error.diagnosis());
        }
    }

    /// Producers may write the target meanwhile, so all that is known of it is read again afterwards.
    fn stand_by(&mut self) {
        self.permit.obstacle().into_iter().for_each(|obstacle| self.problems.raise(WRITING, obstacle));
        self.problems.end_round(|_| false);
        self.next_review = [Instant::now(); 2];
    }

    async fn read(&mut self, side: Side) -> Result<(), RegistryError> {
        let (now, before) = (Instant::now(), self.registries.revision(side));
        let is_review_due = now >= self.next_review[side as usize];
        let outcome = if is_review_due { self.registries.review(side).await } else { self.registries.look(side).await };
        if self.registries.revision(side) != before {
            self.plan = None;
        }
        if is_review_due && outcome.is_ok() {
            self.next_review[side as usize] = Instant::now() + self.interval;
            if side == Side::Source {
                self.configs = ConfigSync::default();
                self.config_queue.add_next_in_turn();
            }
        }
        outcome
    }

    async fn write(&mut self) -> Result<(), RegistryError> {
        if Instant::now() >= self.next_review[Side::Target as usize] {
            self.read(Side::Target).await?;
        }
        if !self.registries.has_read(Side::Source) {
            return Ok(());
        }
        self.replan().await?;
        self.start_over_after_loss().await?;
        let until = Instant::now() + ROUND;
        let imported = self.import(until).await;
        self.replan().await?;
        imported?;
        self.copy_configs(until).await
    }

    async fn replan(&mut self) -> Result<(), RegistryError> {
        if self.plan.is_none() {
            let plan = self.registries.plan().await?;
            self.importer.use_context(self.registries.naming().context());
            self.config_queue.add_new(&plan);
            self.plan = Some(plan);
        }
        // What mends a clash is a delete on the target, and records wait for that.
        if self.plan.iter().flat_map(Plan::incomplete).any(|(_, copy)| copy.state != CopyState::Pending) {
            let next = &mut self.next_review[Side::Target as usize];
            *next = (*next).min(Instant::now() + AFTER_REFUSAL);
        }
        Ok(())
    }

    /// Records wait for what the target has lost, so that cannot wait for the next review.
    async fn start_over_after_loss(&mut self) -> Result<(), RegistryError> {
        let Some(plan) = &self.plan else { return Ok(()) };
        if self.registries.find_loss(plan).await? {
            self.importer.forget_modes();
            (self.plan, self.configs) = (None, ConfigSync::default());
            self.next_review[Side::Target as usize] = Instant::now();
            self.read(Side::Target).await?;
            self.replan().await?;
        }
        Ok(())
    }

    async fn import(&mut self, until: Instant) -> Result<(), RegistryError> {
        let Some(plan) = self.plan.take() else { return Ok(()) };
        let stepped = BTreeSet::from_iter(plan.steps.iter().map(Step::subject));
        self.refused.retain(|name, _| stepped.contains(name) || self.config_queue.contains(name));
        let (mut outcome, mut has_written) = (Ok(()), false);
        for step in &plan.steps {
            let (name, now) = (step.subject(), Instant::now());
            if now >= until || !self.permit.is_held() {
                break;
            }
            let role = plan.copies.get(name).map_or(&Role::Shared, |copy| &copy.role);
            if self.is_refused(name) || !self.permit.covers(role) {
                continue;
            }
            has_written = true;
            let carried_out = tokio::select! {
                outcome = self.importer.carry_out(step, &mut self.registries.target) => outcome,
                () = self.permit.lapsed(role) => break,
            };
            match carried_out {
                // The next look shows whether it has turned up on the source too.
                Ok(()) if is_reservation(name) => break,
                Ok(()) => {
                    self.refused.remove(name);
                    self.progress.carried_out(step);
                }
                // Nothing is imported before ids are reserved, which also shows that the target keeps them.
                Err(error) if !error.is_of_one_subject() || is_reservation(name) => {
                    (outcome, self.next_review[Side::Target as usize]) = (Err(error), now);
                    break;
                }
                Err(error) => self.refuse(name, &error),
            }
        }
        self.plan = (!has_written).then_some(plan);
        outcome
    }

    async fn copy_configs(&mut self, until: Instant) -> Result<(), RegistryError> {
        for _ in 0..self.config_queue.len() {
            let may_go_on = Instant::now() < until && self.permit.is_held();
            let Some(name) = may_go_on.then(|| self.config_queue.pop()).flatten() else { break };
            let copy = self.plan.as_ref().and_then(|plan| plan.copies.get(&name));
            let Some(copy) = copy.filter(|copy| self.permit.covers(&copy.role)) else { continue };
            if self.is_refused(&name) {
                self.config_queue.put_back(name);
            } else if let Err(error) = self.configs.copy(&copy.source, &name, &self.registries).await {
                self.config_queue.put_back(name.clone());
                if !error.is_of_one_subject() {
                    return Err(error);
                }
                self.refuse(&name, &error);
            } else {
                self.refused.remove(&name);
            }
        }
        Ok(())
    }

    fn is_refused(&self, name: &SubjectName) -> bool {
        self.refused.get(name).is_some_and(|(retry_at, _)| Instant::now() < *retry_at)
    }

    /// The target may hold what we have not read, so it is read again before the next try.
    fn refuse(&mut self, name: &SubjectName, error: &RegistryError) {
        let retry_at = Instant::now() + AFTER_REFUSAL;
        self.refused.insert(name.clone(), (retry_at, error.diagnosis()));
        let next = &mut self.next_review[Side::Target as usize];
        *next = (*next).min(retry_at);
    }

    fn report(&mut self, began: Instant, unread: Option<RegistryError>, unwritten: Option<RegistryError>) {
        let is_current = unread.is_none();
        let unwritten = unwritten.filter(|error| Some(error) != unread.as_ref());
        for (job, error) in [(READING, unread), (WRITING, unwritten)] {
            error.into_iter().for_each(|error| self.problems.raise(job.clone(), error.diagnosis()));
        }
        if let Some(plan) = &self.plan {
            let registry = self.registries.target.registry().name();
            let clashes = plan.incomplete().filter_map(|(name, copy)| match &copy.state {
                CopyState::Stopped(clash) if self.permit.covers(&copy.role) => {
                    Some((&copy.source, clash.diagnosis(name, registry)))
                }
                _ => None,
            });
            let refusals =
                self.refused.iter().filter_map(|(name, (_, why))| Some((&plan.copies.get(name)?.source, why.clone())));
            let stopped = BTreeMap::from_iter(refusals.chain(clashes));
            for (subject, why) in stopped.iter().take(MOST_SUBJECTS_REPORTED) {
                self.problems.raise(Subject::Job(format!("subject {subject}").into()), why.clone());
            }
            if let Some(more @ 1..) = stopped.len().checked_sub(MOST_SUBJECTS_REPORTED) {
                let cause = format!("{} stopped; `tain verify` lists all", counted(more as u64, "more subject"));
                self.problems.raise(Subject::job("subjects"), Diagnosis::new(ProblemKind::SchemaClash, cause));
            }
            let context = self.registries.naming().context().clone();
            self.progress.planned(
                plan,
                &context,
                |subject| stopped.contains_key(subject),
                is_current.then(|| began.elapsed()),
            );
        }
        self.progress.sent([Side::Source, Side::Target].map(|side| self.registries.registry(side).requests()));
        self.problems.end_round(|_| true);
    }
}
