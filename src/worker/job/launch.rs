//! Builds a task and all that the worker gives it.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_connector::{Boundary, ExactlyOnce, Failure, Props, TaskContext};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Actor;
use super::instance::Instance;
use crate::worker::clients::ConnectorClients;
use crate::worker::connector_keys::{BOUNDARY, BOUNDARY_INTERVAL};
use crate::worker::destinations::TaskDestinations;
use crate::worker::offsets::ConnectorOffsets;
use crate::worker::pipeline;
use crate::worker::settings::WorkerSettings;
use crate::worker::sink::{Delivery, TaskSink};
use crate::worker::transactions::{Identity, TaskTransactions};
use crate::worker::validation::{Valid, require_valid};

/// The worker's ends of a [`TaskContext`].
pub(super) struct Controls {
    config: watch::Sender<Props>,
    pub paused: watch::Sender<bool>,
    pub stop: CancellationToken,
    live_keys: &'static [&'static str],
}

impl Controls {
    /// Hands the task a config that differs only in keys that it follows. Any other needs a restart.
    pub fn offer(&self, config: &Props) -> bool {
        let is_fixed = |(key, _): &(&String, &String)| !self.live_keys.contains(&key.as_str());
        let fits = self.config.borrow().iter().filter(is_fixed).eq(config.iter().filter(is_fixed));
        if fits {
            self.config.send_replace(config.clone());
        }
        fits
    }
}

pub(super) fn launch(actor: &Actor, identity: Identity, raw: &Props) -> Result<(Instance, Controls), Failure> {
    let (runtime, name, index) = (&actor.runtime, &actor.connector, identity.index);
    let (worker, reporter) = (&runtime.settings, actor.fresh_reporter());
    let Valid { plugin, config } = require_valid(worker, raw)?;
    let task = plugin.task(&config)?;
    let pipeline = pipeline::build(worker, &config)?;
    let offsets = Arc::new(ConnectorOffsets::new(runtime, name, &config)?);
    let clients = ConnectorClients::for_task(worker, &config, Some(index))?;
    let destinations = Arc::new(TaskDestinations::new(runtime, name, index, &config, clients.admin)?);
    let producer = runtime.client(clients.producer.clone());
    let transactions = worker.exactly_once.covers_tasks().then(|| {
        let (producer, offsets, lease) = (producer.clone(), offsets.clone(), actor.lease.clone());
        Arc::new(TaskTransactions::new(runtime, identity, producer, offsets, lease, reporter.clone()))
    });
    let delivery = transactions.clone().map_or_else(|| Delivery::at_least_once(producer), Delivery::ExactlyOnce);
    let (transactional_id, boundary) = (runtime.transactional_id(name, index), boundary(worker, &config)?);
    let controls = Controls {
        config: watch::Sender::new(config),
        paused: watch::Sender::new(false),
        stop: CancellationToken::new(),
        live_keys: plugin.live_task_keys(),
    };
    let context = TaskContext {
        connector: name.clone(),
        index,
        config: controls.config.subscribe(),
        paused: controls.paused.subscribe(),
        stop: controls.stop.clone(),
        stop_timeout: worker.stop_timeout,
        lease: actor.lease.clone(),
        offsets,
        commit_interval: worker.commit_interval,
        exactly_once: transactions.clone().map(|worker| ExactlyOnce { transactional_id, boundary, worker }),
        sink: Arc::new(TaskSink::new(delivery, pipeline.clone(), destinations.clone())),
        producer: clients.producer,
        pipeline,
        destinations,
        budget: runtime.process.budget.clone(),
        reporter,
    };
    let instance = match transactions {
        Some(transactions) => Instance::spawn(transactions.run(task, context)),
        None => Instance::spawn(task.run(context)),
    };
    Ok((instance, controls))
}

fn boundary(worker: &WorkerSettings, config: &Props) -> Result<Boundary, ConfigError> {
    if !BOUNDARY.get(config)?.eq_ignore_ascii_case("interval") {
        return Ok(Boundary::Poll);
    }
    let interval = BOUNDARY_INTERVAL.find(config)?.map(|millis| Duration::from_millis(millis.unsigned_abs()));
    Ok(Boundary::Interval(interval.unwrap_or(worker.commit_interval)))
}
