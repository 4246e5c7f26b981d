//! A snapshot as tables for a terminal.

use std::collections::BTreeSet;

use serde::Deserialize;
use tain_connector::Padding;
use tain_connector::problems::ProblemKind;
use tain_mirror::flow::some_of;
use tain_rest_api::types::{
    ClusterView, ConnectorStatus, HealthStatus, InstanceReport, InstanceStatus, Order, OrderState, State,
};

use super::snapshot::{ClusterStatus, Snapshot};
use crate::cli::output::{age, ago, blocks, counted, or_dash, paragraph, table};

/// A dead cluster blocks every partition for one reason; the rest would scroll it away.
const PROBLEMS_PER_INSTANCE: usize = 20;
const ORDERS_SHOWN: usize = 5;

pub fn render(snapshot: &Snapshot, now: i64) -> String {
    let parts = snapshot.clusters.iter().flat_map(|status| {
        let members = status.cluster.as_ref().map(members).unwrap_or_default();
        [heading(status), members, instances(&status.connectors), findings(status, now), orders(status, now)]
    });
    blocks(parts)
}

fn heading(status: &ClusterStatus) -> String {
    let mut title = match (&status.flow, &status.cluster) {
        (Some(flow), _) if flow.enabled => format!("Flow {}->{}", flow.source, flow.target),
        (Some(flow), _) => format!("Flow {}->{} (heartbeats only)", flow.source, flow.target),
        (None, Some(cluster)) => format!("Cluster {}", cluster.group_id),
        (None, None) => "Connect cluster".to_owned(),
    };
    if let Some(generation) = status.cluster.as_ref().and_then(|cluster| cluster.generation) {
        title += &format!(", generation {generation}");
    }
    let unwell = status.flow.as_ref().map(|flow| &flow.health).filter(|health| health.status != HealthStatus::Healthy);
    let trouble = status.unavailable.as_ref().or(unwell.map(|health| &health.message));
    let mut lines = vec![title, trouble.map_or_else(|| headline(status), |why| format!("Not running: {why}"))];
    if let Some(cluster) = &status.cluster {
        lines.extend(cluster.standby.iter().map(|reason| format!("{} stands by: {reason}", cluster.worker_id)));
        lines.extend(cluster.notes.iter().map(|note| format!("Note: {note}")));
    }
    paragraph(lines)
}

/// What an operator has ordered takes this one line, however many partitions and groups it holds.
fn headline(status: &ClusterStatus) -> String {
    let problems = || status.reports.instances.iter().flat_map(|instance| &instance.problems);
    let ordered = |kind, title: &str, undo: &str| {
        let of_kind = || problems().filter(|problem| problem.kind() == Some(kind));
        let topics = BTreeSet::from_iter(of_kind().filter_map(|problem| problem.topic.as_ref()));
        let groups = BTreeSet::from_iter(of_kind().filter_map(|problem| problem.group.as_ref()));
        let named =
            [("topics", some_of(topics)), ("groups", some_of(groups))].into_iter().filter(|(_, it)| !it.is_empty());
        let named = Vec::from_iter(named.map(|(noun, names)| format!("{noun} {names}"))).join("; ");
        of_kind().next().map(|_| format!(" {title}: {named}. `tain {undo}` undoes that.")).unwrap_or_default()
    };
    let health = match problems().filter(|problem| !problem.is_deliberate()).count() {
        _ if status.is_ok() => "OK.".to_owned(),
        0 => "NOT OK.".to_owned(),
        count => format!("NOT OK: {}.", counted(count as u64, "problem")),
    };
    health
        + &ordered(ProblemKind::FailedOver, "Failed over", "failback")
        + &ordered(ProblemKind::Paused, "Paused", "resume")
}

fn orders(status: &ClusterStatus, now: i64) -> String {
    let is_real = |order: &&Order| order.options["dry_run"] != true && order.state != OrderState::Refused;
    let rows = status.orders.iter().flatten().filter(is_real).take(ORDERS_SHOWN).map(|order| {
        let Order { id, command, caller, at, state, summary, .. } = order.clone();
        [id, command, ago(at, now.unsigned_abs()), caller, state.to_string(), summary]
    });
    let unread = status.unread_orders.iter().map(|it| format!("The orders of {} are not known: {}", it.flow, it.cause));
    blocks([table(["ORDER", "COMMAND", "GIVEN", "BY", "STATE", "SUMMARY"], rows), paragraph(unread)])
}

fn members(cluster: &ClusterView) -> String {
    let rows = cluster.members.iter().map(|member| {
        let (connectors, tasks) = (member.connectors.len().to_string(), member.tasks.len().to_string());
        [member.worker_id.clone(), member.role.to_string(), connectors, tasks, member.url.clone()]
    });
    table(["WORKER", "ROLE", "CONNECTORS", "TASKS", "URL"], rows)
}

fn instances(connectors: &[ConnectorStatus]) -> String {
    let rows = each_instance(connectors).map(|(name, task, status)| {
        [name.to_owned(), or_dash(task), status.state.to_string(), status.worker_id.clone()]
    });
    table(["CONNECTOR", "TASK", "STATE", "WORKER"], rows)
}

/// Each connector instance, followed by its tasks.
fn each_instance(connectors: &[ConnectorStatus]) -> impl Iterator<Item = (&str, Option<u32>, &InstanceStatus)> {
    connectors.iter().flat_map(|status| {
        let tasks = status.tasks.iter().map(|task| (status.name.as_str(), Some(task.id), &task.status));
        std::iter::once((status.name.as_str(), None, &status.connector)).chain(tasks)
    })
}

fn findings(status: &ClusterStatus, now: i64) -> String {
    let failed = each_instance(&status.connectors).filter(|(_, _, status)| status.state == State::Failed);
    let failures = failed.map(|(name, task, status)| {
        let cause = status.trace.as_deref().and_then(|trace| trace.lines().next()).unwrap_or("no cause was recorded");
        format!("{} has failed: {cause}", instance_name(name, task))
    });
    let problems = status.reports.instances.iter().flat_map(|report| problems(report, now));
    let silent = status.reports.unanswered.iter();
    let silent = silent.map(|worker| format!("{} did not report: {}", worker.worker_id, worker.cause));
    paragraph(status.reports.instances.iter().flat_map(notes).chain(failures).chain(problems).chain(silent))
}

/// What the operator should know, and need not act on.
fn notes(report: &InstanceReport) -> impl Iterator<Item = String> {
    let notes = report.details.iter().filter_map(|details| details["notes"].as_array()).flatten();
    notes.filter_map(|note| Some(format!("Note: {}", note.as_str()?))).chain(padding(report))
}

fn padding(report: &InstanceReport) -> Option<String> {
    let partitions = report.details.as_ref()?["partitions"].as_array()?.iter().filter(|it| it["state"] == "padding");
    let listed = some_of(partitions.filter_map(|it| {
        Some(format!("{}-{} ({})", it["topic"].as_str()?, it["partition"], Padding::deserialize(&it["padding"]).ok()?))
    }));
    (!listed.is_empty()).then(|| format!("{} is padding {listed}", instance_name(&report.connector, report.task)))
}

fn problems(report: &InstanceReport, now: i64) -> Vec<String> {
    let name = instance_name(&report.connector, report.task);
    let mut lines = Vec::new();
    let faults = Vec::from_iter(report.problems.iter().filter(|problem| !problem.is_deliberate()));
    for problem in faults.iter().take(PROBLEMS_PER_INSTANCE) {
        let age = age((now as u64).saturating_sub(problem.since) / 1000);
        lines.push(format!("{name}, {}, for {age}: {}", problem.subject, problem.cause));
        lines.extend(problem.remedy.iter().map(|remedy| format!("  Remedy: {remedy}")));
    }
    if let more @ 1.. = faults.len().saturating_sub(PROBLEMS_PER_INSTANCE) {
        lines.push(format!("{name} has {more} more; --json lists them all"));
    }
    lines
}

fn instance_name(connector: &str, task: Option<u32>) -> String {
    task.map_or_else(|| connector.to_owned(), |id| format!("{connector} task {id}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn failures_and_problems_follow_the_tables_as_plain_text() {
        let connectors = json!([{
            "name": "m\u{1b}[2J", "type": "source", "connector": {"state": "RUNNING", "worker_id": "a:1"},
            "tasks": [{"id": 0, "state": "FAILED", "worker_id": "b:1", "trace": "Boom: no disk\n\tat somewhere"}],
        }]);
        let problem =
            json!({"subject": "partition t-3", "kind": "k", "cause": "too large", "remedy": "raise it", "since": 0});
        let reports = json!({
            "instances": [{"connector": "m", "task": 1, "worker_id": "a:1", "problems": [problem]}],
            "unanswered": [{"worker_id": "c:1", "cause": "timed out"}],
        });
        let (connectors, reports) = (from_value(connectors).unwrap(), from_value(reports).unwrap());
        let snapshot =
            Snapshot { ok: false, clusters: vec![ClusterStatus { connectors, reports, ..Default::default() }] };
        let expected = "\
Connect cluster
NOT OK: 1 problem.

CONNECTOR  TASK  STATE    WORKER
m [2J      -     RUNNING  a:1
m [2J      0     FAILED   b:1

m [2J task 0 has failed: Boom: no disk
m task 1, partition t-3, for 3 min: too large
  Remedy: raise it
c:1 did not report: timed out";
        assert_eq!(render(&snapshot, 200_000), expected);
    }
}
