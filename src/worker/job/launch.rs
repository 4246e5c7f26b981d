//! Builds a task and all that the worker gives it.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_connector::{Boundary, ExactlyOnce, Failure, Props, TaskContext};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Actor;
use super::instance::Instance;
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
    let (runtime, lease, reporter) = (actor.runtime.clone(), actor.lease.clone(), actor.fresh_reporter());
    let Valid { plugin, config } = require_valid(&runtime.settings, raw)?;
    let task = plugin.task(&config)?;
    let pipeline = pipeline::build(&runtime.settings, &runtime.converters, &config)?;
    let controls = Controls {
        config: watch::Sender::new(config.clone()),
        paused: watch::Sender::new(false),
        stop: CancellationToken::new(),
        live_keys: plugin.live_task_keys(),
    };
    let (live_config, paused, stop) = (controls.config.subscribe(), controls.paused.subscribe(), controls.stop.clone());
    let run = async move {
        let (worker, name, index) = (&runtime.settings, identity.connector.clone(), identity.index);
        let Some(route) = stop.run_until_cancelled(runtime.await_route(&config, index, &reporter)).await else {
            return Ok(());
        };
        let route = route?;
        let (admin, producer) = (route.clients.admin.clone(), route.clients.producer.clone());
        let offsets = Arc::new(ConnectorOffsets::new(&runtime, &name, &config)?.by(route));
        let destinations = Arc::new(TaskDestinations::new(&runtime, &name, index, &config, admin)?);
        let client = runtime.client(producer.clone());
        let transactions = worker.exactly_once.covers_tasks().then(|| {
            let (client, offsets) = (client.clone(), offsets.clone());
            Arc::new(TaskTransactions::new(&runtime, identity, client, offsets, lease.clone(), reporter.clone()))
        });
        let delivery = transactions.clone().map_or_else(|| Delivery::at_least_once(client), Delivery::ExactlyOnce);
        let (transactional_id, boundary) = (runtime.transactional_id(&name, index), boundary(worker, &config)?);
        let context = TaskContext {
            deployment: runtime.deployment(),
            connector: name,
            index,
            config: live_config,
            paused,
            stop,
            stop_timeout: worker.stop_timeout,
            lease,
            offsets,
            commit_interval: worker.commit_interval,
            exactly_once: transactions.clone().map(|worker| ExactlyOnce { transactional_id, boundary, worker }),
            sink: Arc::new(TaskSink::new(delivery, pipeline.clone(), destinations.clone())),
            producer,
            pipeline,
            destinations,
            budget: runtime.process.budget.clone(),
            offsets_replication_factor: worker.topics.offset.replication_factor,
            reporter,
        };
        match transactions {
            Some(transactions) => transactions.run(task, context).await,
            None => task.run(context).await,
        }
    };
    Ok((Instance::spawn(run), controls))
}

fn boundary(worker: &WorkerSettings, config: &Props) -> Result<Boundary, ConfigError> {
    if !BOUNDARY.get(config)?.eq_ignore_ascii_case("interval") {
        return Ok(Boundary::Poll);
    }
    let interval = BOUNDARY_INTERVAL.find(config)?.map(|millis| Duration::from_millis(millis.unsigned_abs()));
    Ok(Boundary::Interval(interval.unwrap_or(worker.commit_interval)))
}
