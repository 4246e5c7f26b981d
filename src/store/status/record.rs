//! The records of the status topic, in Java's bytes.

use serde_json::json;
use tain_rest_api::types::InstanceStatus;

use crate::cluster::Job;
use crate::store::entry::{Entry, Fields, Malformed, split_task};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub instance: InstanceStatus,
    /// The writer's group generation.
    pub generation: i32,
}

/// Which task first wrote to a topic, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Discovery {
    pub task: u32,
    pub timestamp: i64,
}

/// `None` in either kind is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatusRecord {
    Job { job: Job, status: Option<Status> },
    Topic { connector: String, topic: String, discovery: Option<Discovery> },
}

impl StatusRecord {
    pub fn encode(&self) -> Entry {
        match self {
            Self::Job { job, status } => {
                let key = match job {
                    Job::Connector(name) => format!("status-connector-{name}"),
                    Job::Task(name, index) => format!("status-task-{name}-{index}"),
                };
                let value = |Status { instance, generation }: &Status| {
                    json!({
                        "state": instance.state,
                        "trace": instance.trace,
                        "worker_id": instance.worker_id,
                        "generation": generation,
                        "version": instance.version,
                    })
                };
                Entry::new(key, status.as_ref().map(value))
            }
            Self::Topic { connector, topic, discovery } => {
                let value = |Discovery { task, timestamp }| {
                    json!({
                        "topic": { "name": topic, "connector": connector, "task": task, "discoverTimestamp": timestamp }
                    })
                };
                Entry::new(format!("status-topic-{topic}:connector-{connector}"), discovery.map(value))
            }
        }
    }

    pub fn decode(entry: &Entry) -> Result<Self, Malformed> {
        let key = entry.text_key()?;
        let fields = entry.fields()?;
        let job = if let Some(name) = key.strip_prefix("status-connector-") {
            Job::Connector(name.to_owned())
        } else if let Some(task) = key.strip_prefix("status-task-") {
            let (name, index) = split_task(task)?;
            Job::Task(name, index)
        } else {
            let names = key.strip_prefix("status-topic-").and_then(|names| names.split_once(":connector-"));
            let (topic, connector) = names.ok_or_else(|| Malformed("its key is of no known kind".to_owned()))?;
            let discovery = fields.as_ref().map(discovery).transpose()?;
            return Ok(Self::Topic { connector: connector.to_owned(), topic: topic.to_owned(), discovery });
        };
        Ok(Self::Job { job, status: fields.as_ref().map(status).transpose()? })
    }
}

fn status(fields: &Fields) -> Result<Status, Malformed> {
    let instance = InstanceStatus {
        state: fields.get("state")?,
        worker_id: fields.get("worker_id")?,
        trace: fields.find::<String>("trace")?.filter(|trace| !trace.is_empty()),
        version: fields.find("version")?,
    };
    Ok(Status { instance, generation: fields.get("generation")? })
}

fn discovery(fields: &Fields) -> Result<Discovery, Malformed> {
    let topic = Fields(fields.get("topic")?);
    Ok(Discovery { task: topic.get("task")?, timestamp: topic.get("discoverTimestamp")? })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tain_rest_api::types::State;

    use super::*;

    fn running(trace: Option<String>, generation: i32) -> Option<Status> {
        let instance =
            InstanceStatus { state: State::Running, worker_id: "host:8083".to_owned(), trace, version: None };
        Some(Status { instance, generation })
    }

    #[test]
    fn each_record_has_javas_bytes() {
        let discovery = Some(Discovery { task: 0, timestamp: 5 });
        let cases = [
            (
                StatusRecord::Job { job: Job::Task("a-b".to_owned(), 2), status: running(None, 7) },
                "status-task-a-b-2",
                Some(r#"{"state":"RUNNING","trace":null,"worker_id":"host:8083","generation":7,"version":null}"#),
            ),
            (StatusRecord::Job { job: Job::Connector("a-1".to_owned()), status: None }, "status-connector-a-1", None),
            (
                StatusRecord::Topic { connector: "c:d".to_owned(), topic: "t".to_owned(), discovery },
                "status-topic-t:connector-c:d",
                Some(r#"{"topic":{"name":"t","connector":"c:d","task":0,"discoverTimestamp":5}}"#),
            ),
        ];
        for (record, key, value) in cases {
            assert_eq!(record.encode(), Entry::text(key, value));
            assert_eq!(StatusRecord::decode(&Entry::text(key, value)), Ok(record));
        }
    }

    #[test]
    fn a_status_needs_a_known_state_and_a_generation() {
        let decode = |value| StatusRecord::decode(&Entry::text("status-connector-c", Some(value)));
        assert!(decode(r#"{"state":"RUNNING","trace":null,"worker_id":"w","generation":1}"#).is_ok());
        assert!(decode(r#"{"state":"RUNNING","trace":null,"worker_id":"w"}"#).is_err());
        assert!(decode(r#"{"state":"DOZING","trace":null,"worker_id":"w","generation":1}"#).is_err());
    }

    #[test]
    fn fuzz_status_records() {
        let log = r#"status-task-c-2 {"state":"FAILED","trace":"x","worker_id":"w","generation":7,"version":"1"}
status-topic-t:connector-c {"topic":{"task":0,"discoverTimestamp":5}}
status-connector-c"#;
        Entry::fuzz(log, |entries| {
            for record in entries.iter().flat_map(StatusRecord::decode) {
                assert_eq!(StatusRecord::decode(&record.encode()), Ok(record));
            }
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_status_survives_the_topic(name in ".*", index: u32, trace in prop::option::of(".+"), generation: i32) {
            let record = StatusRecord::Job { job: Job::Task(name, index), status: running(trace, generation) };
            prop_assert_eq!(StatusRecord::decode(&record.encode()), Ok(record));
        }
    }
}
