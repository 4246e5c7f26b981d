//! Recovery from crashes, logs that changed under the mirror, refused records, and brokers that are gone or slow.

mod blocked;
mod brokers;
mod changed_logs;
mod crashes;
mod internal_topics;
mod lost_markers;
mod lost_tails;
mod map_topic;
mod missing_epochs;
mod opening;
mod second_connector;
mod slow_links;

use serde_json::Value;

use crate::support::*;

fn exactly_once(flow: &Flow) -> Properties {
    flow.settings().with(flow.target_key("exactly.once.source.support"), "enabled")
}

/// Waits until the source connector's report shows a problem of `kind`, and returns the problem.
#[track_caller]
pub fn wait_for_problem(tain: &Worker, kind: &str) -> Value {
    wait_for(&format!("a problem of kind {kind}"), || {
        problems(tain)?.into_iter().find(|problem| problem["kind"] == kind)
    })
}

fn problems(tain: &Worker) -> Option<Vec<Value>> {
    fn collect(value: &Value, problems: &mut Vec<Value>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| collect(item, problems)),
            Value::Object(fields) if fields.contains_key("remedy") => problems.push(value.clone()),
            Value::Object(fields) => fields.values().for_each(|field| collect(field, problems)),
            _ => {}
        }
    }
    let mut problems = Vec::new();
    collect(&tain.http().poll("/tain/v1/connectors/MirrorSourceConnector")?, &mut problems);
    Some(problems)
}

fn values(records: &[Record]) -> Vec<String> {
    records.iter().map(Record::value_text).collect()
}

pub fn named(stem: &str, count: usize) -> Vec<Record> {
    (0..count).map(|number| Record::new(format!("{stem}{number}"))).collect()
}
