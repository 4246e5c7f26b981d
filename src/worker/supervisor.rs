//! Starts the jobs that the cluster gives this worker, and stops those that it takes away.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::{Id, JoinSet};
use tracing::{Instrument, error_span};

use super::job;
use super::job_handle::JobHandle;
use super::runtime::{Runtime, wanted};
use crate::cluster::Job;
use crate::logging;
use crate::store::Command;

pub(super) struct Supervisor {
    runtime: Arc<Runtime>,
    lives: JoinSet<()>,
    names: HashMap<Id, Job>,
}

impl Supervisor {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self { runtime, lives: JoinSet::new(), names: HashMap::new() }
    }

    /// Never returns.
    pub async fn run(&mut self, mut commands: mpsc::Receiver<Command>) {
        let (mut configs, mut view) = (self.runtime.stores.configs.watch(), self.runtime.view.clone());
        loop {
            let wanted = wanted(&configs.borrow_and_update());
            self.runtime.cluster.set_wanted(wanted.clone());
            let ours = view.borrow_and_update().ours.clone();
            for (_, handle) in self.runtime.jobs.borrow().iter().filter(|(job, _)| !ours.contains(job)) {
                handle.stop();
            }
            ours.intersection(&wanted).for_each(|job| self.start(job));
            tokio::select! {
                Ok(()) = configs.changed() => {}
                Ok(()) = view.changed() => {}
                Some(command) = commands.recv() => self.obey(command),
                () = self.reap_one(), if !self.names.is_empty() => {}
            }
        }
    }

    /// Stops whatever still runs, and waits for it.
    pub async fn finish(mut self) {
        self.runtime.jobs.borrow().values().for_each(JobHandle::stop);
        while !self.names.is_empty() {
            self.reap_one().await;
        }
    }

    /// A job that is still stopping starts again once it has been reaped.
    fn start(&mut self, job: &Job) {
        if self.runtime.jobs.borrow().contains_key(job) {
            return;
        }
        let Some(tenure) = self.runtime.cluster.take(job) else { return };
        let span = match job {
            Job::Connector(connector) => error_span!("connector", connector),
            Job::Task(connector, id) => error_span!("task", connector, id),
        };
        let (handle, life) = job::start(&self.runtime, job.clone(), tenure);
        self.names.insert(self.lives.spawn(life.instrument(span)).id(), job.clone());
        self.runtime.jobs.send_modify(|jobs| drop(jobs.insert(job.clone(), handle)));
    }

    async fn reap_one(&mut self) {
        let id = match self.lives.join_next_with_id().await {
            Some(Ok((id, ()))) => id,
            Some(Err(error)) => {
                tracing::error!("Tain has a bug, and a job starts again: {error}");
                error.id()
            }
            None => return,
        };
        if let Some(job) = self.names.remove(&id) {
            self.runtime.jobs.send_modify(|jobs| drop(jobs.remove(&job)));
        }
    }

    fn obey(&self, command: Command) {
        match command {
            Command::SetLevel { logger, level } => drop(logging::set_level(&logger, level)),
            Command::Restart { connector, scope } => {
                for (job, handle) in self.runtime.jobs.borrow().iter() {
                    if job.connector() == connector && (scope.include_tasks || matches!(job, Job::Connector(_))) {
                        drop(handle.restart(scope.only_failed));
                    }
                }
            }
        }
    }
}
