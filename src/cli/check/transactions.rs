//! The transactional ids that `exactly.once.source.support` needs the right to write.

use tain_connector::Props;
use tain_kafka::ClientSettings;

use super::probe::Probe;
use super::report::{Level, some_of};
use crate::worker::WorkerSettings;
use crate::worker::clients::ConnectorClients;
use crate::worker::connector_keys::{NAME, TASKS_MAX};

/// A rule that covers so many of a connector's tasks is a prefix, and covers the rest.
const MOST_TASKS_ASKED_ABOUT: u32 = 20;

pub(super) async fn of_leader(probe: &mut Probe, alias: &str, worker: &Props) -> Option<()> {
    let worker = WorkerSettings::parse(worker).ok().filter(|worker| worker.exactly_once.covers_leader())?;
    require(probe, alias, worker.client.clone(), &[worker.leader_transactional_id()], "fence a former leader").await
}

/// With `tasks.max` unset, each further worker brings a task, so the first two stand for all.
pub(super) async fn of_tasks(probe: &mut Probe, alias: &str, worker: &Props, connector: &Props) -> Option<()> {
    let worker = WorkerSettings::parse(worker).ok().filter(|worker| worker.exactly_once.covers_tasks())?;
    let clients = ConnectorClients::parse(&worker, connector).ok()?;
    let tasks = if TASKS_MAX.is_set(connector) { TASKS_MAX.get(connector).ok()?.unsigned_abs() } else { 2 };
    let name = connector.get(NAME.key())?;
    let ids: Vec<_> =
        (0..tasks.min(MOST_TASKS_ASKED_ABOUT)).map(|task| worker.task_transactional_id(name, task)).collect();
    for login in [clients.producer, clients.admin] {
        require(probe, alias, login, &ids, "write exactly once").await;
    }
    Some(())
}

async fn require(probe: &mut Probe, alias: &str, login: ClientSettings, ids: &[String], purpose: &str) -> Option<()> {
    let cluster = probe.reach(alias, login).await?;
    let refused = probe.ask(&cluster.client, cluster.client.refused_transactional_ids(ids)).await?;
    if !refused.is_empty() {
        let ids = some_of("transactional id", &refused);
        probe.note(Level::Error, format!("{alias}: no Write right on {ids}, which is needed to {purpose}"));
    }
    Some(())
}
