//! The life of a task.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::{Failure, Props, TaskContext};
use tain_kafka::Client;
use tain_rest_api::types::State;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::instance::{Instance, guarded};
use super::{Actor, Event};
use crate::store::{StoredConnector, Target};
use crate::worker::clients::ConnectorClients;
use crate::worker::destinations::TaskDestinations;
use crate::worker::offsets::ConnectorOffsets;
use crate::worker::runtime::Runtime;
use crate::worker::sink::TaskSink;
use crate::worker::topic_creation::TopicCreation;
use crate::worker::validation::{Valid, require_valid, resolve};

/// A wait for new task configs is a problem only once it has lasted this long.
const USUAL_PLANNING_TIME: Duration = Duration::from_secs(10);

pub(super) async fn run(actor: &mut Actor, index: u32) {
    while let Some(stored) = actor.stored() {
        let Some(raw) = stored.tasks.get(index as usize) else { return };
        if stored.target != Target::Started || stored.tasks_outdated {
            hold(actor, &stored).await;
            continue;
        }
        let mut attempt = Attempt::new(&actor.runtime, index, &stored, raw);
        if let Err(failure) = serve(actor, &mut attempt).await {
            actor.fail(&failure);
            let runtime = actor.runtime.clone();
            actor.wait_until(|now| attempt.follow(&runtime, now)).await;
        }
    }
}

/// A task does not start while it is paused, nor from a config that has since been replaced.
async fn hold(actor: &mut Actor, stored: &StoredConnector) {
    let reporter = actor.fresh_reporter();
    let is_wanted = stored.target == Target::Started;
    actor.report(if is_wanted { State::Unassigned } else { State::Paused });
    if timeout(USUAL_PLANNING_TIME, actor.wait_until(|now| now != stored)).await.is_err() {
        if is_wanted {
            let cause = "waiting for the connector to make tasks from its new config";
            reporter.raise("task", "config_outdated", cause, Some("see the connector's own problems".to_owned()));
        }
        actor.wait_until(|now| now != stored).await;
    }
}

/// The config that a task was last given, against which each new task set is compared.
struct Attempt {
    index: u32,
    tasks_revision: Option<i64>,
    raw: Props,
    /// `None` if a provider failed.
    resolved: Option<Props>,
}

impl Attempt {
    fn new(runtime: &Runtime, index: u32, stored: &StoredConnector, raw: &Props) -> Self {
        let resolved = resolve(&runtime.settings, raw).ok().map(|resolved| resolved.props);
        Self { index, tasks_revision: stored.tasks_revision, raw: raw.clone(), resolved }
    }

    /// Moves on to the stored task set, and says whether this task differs there or is gone.
    fn follow(&mut self, runtime: &Runtime, stored: &StoredConnector) -> bool {
        if stored.tasks_revision == self.tasks_revision {
            return false;
        }
        let Some(raw) = stored.tasks.get(self.index as usize) else { return true };
        let before = std::mem::replace(self, Self::new(runtime, self.index, stored, raw));
        (&before.raw, &before.resolved) != (&self.raw, &self.resolved)
    }
}

/// The worker's ends of a [`TaskContext`].
struct Controls {
    config: watch::Sender<Props>,
    paused: watch::Sender<bool>,
    stop: CancellationToken,
    live_keys: &'static [&'static str],
}

impl Controls {
    /// Hands the task a config that differs only in keys that it follows. Any other needs a restart.
    fn offer(&self, config: &Props) -> bool {
        let is_fixed = |(key, _): &(&String, &String)| !self.live_keys.contains(&key.as_str());
        let fits = self.config.borrow().iter().filter(is_fixed).eq(config.iter().filter(is_fixed));
        if fits {
            self.config.send_replace(config.clone());
        }
        fits
    }
}

/// Runs the task until it fails or must be stopped.
async fn serve(actor: &mut Actor, attempt: &mut Attempt) -> Result<(), Failure> {
    let (mut instance, controls) = guarded(|| launch(actor, attempt))?;
    // Helpers that the task has spawned must end however it does.
    let _stop_helpers = controls.stop.clone().drop_guard();
    while let Some(stored) = actor.stored().filter(|stored| stored.tasks.len() > attempt.index as usize) {
        if attempt.follow(&actor.runtime, &stored) && !attempt.resolved.as_ref().is_some_and(|new| controls.offer(new))
        {
            tracing::info!("restarting with a new config");
            break;
        }
        let paused = stored.target != Target::Started;
        // Or it would resume with the old config, until the connector had caught up.
        if paused && stored.tasks_outdated {
            break;
        }
        controls.paused.send_if_modified(|known| std::mem::replace(known, paused) != paused);
        actor.report(if paused { State::Paused } else { State::Running });
        tokio::select! {
            event = actor.next_event() => if event != Event::Configs { break },
            failure = instance.failure() => return Err(failure),
        }
    }
    controls.stop.cancel();
    let patience = actor.runtime.settings.stop_timeout;
    match timeout(patience, instance.finished()).await {
        Ok(Ok(())) => {}
        Ok(Err(failure)) => tracing::warn!("failed while stopping: {failure}"),
        Err(_) => tracing::warn!("abandoned after task.shutdown.graceful.timeout.ms={}", patience.as_millis()),
    }
    instance.abort().await;
    Ok(())
}

fn launch(actor: &Actor, attempt: &Attempt) -> Result<(Instance, Controls), Failure> {
    let (runtime, name, index) = (&actor.runtime, &actor.connector, attempt.index);
    let worker = &runtime.settings;
    let Valid { plugin, config } = require_valid(worker, &attempt.raw)?;
    let task = plugin.task(&config)?;
    let pipeline = tain_transforms::build(&config, &worker.props)?;
    let offsets = Arc::new(ConnectorOffsets::new(runtime, name, &config)?);
    let ConnectorClients { producer, admin, .. } = ConnectorClients::for_task(worker, &config, Some(index))?;
    let alias = runtime.alias_of(&producer);
    let creation = if worker.creates_topics { TopicCreation::parse(&config)? } else { None };
    let destinations = Arc::new(TaskDestinations::new(runtime, name, index, creation, Client::new(&alias, admin)));
    let controls = Controls {
        config: watch::Sender::new(config),
        paused: watch::Sender::new(false),
        stop: CancellationToken::new(),
        live_keys: plugin.live_task_keys(),
    };
    let context = TaskContext {
        exactly_once: None,
        connector: name.clone(),
        index,
        config: controls.config.subscribe(),
        paused: controls.paused.subscribe(),
        stop: controls.stop.clone(),
        stop_timeout: worker.stop_timeout,
        lease: actor.lease.clone(),
        offsets,
        commit_interval: worker.commit_interval,
        sink: Arc::new(TaskSink::new(Client::new(&alias, producer.clone()), pipeline.clone(), destinations.clone())),
        producer,
        pipeline,
        destinations,
        budget: runtime.process.budget.clone(),
        reporter: actor.fresh_reporter(),
    };
    Ok((Instance::spawn(task.run(context)), controls))
}
