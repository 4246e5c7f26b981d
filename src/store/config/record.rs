//! The records of the config topic, in Java's bytes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tain_connector::Props;
use tain_rest_api::types::{Level, RestartScope};

use crate::store::entry::{Entry, Fields, Malformed, split_task};

/// What a user asks a connector to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Target {
    #[default]
    Started,
    Paused,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigRecord {
    /// No config deletes the connector.
    Connector {
        name: String,
        config: Option<Props>,
    },
    /// Counts only once a commit follows.
    Task {
        connector: String,
        index: u32,
        config: Props,
    },
    Commit {
        connector: String,
        tasks: u32,
    },
    Target {
        connector: String,
        target: Option<Target>,
    },
    /// The tasks before the last commit are fenced, and this many may now hold transactional ids.
    Fenced {
        connector: String,
        tasks: u32,
    },
    Command(Command),
}

/// Acted on by the workers that are running when it is written, and never on replay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Restart { connector: String, scope: RestartScope },
    SetLevel { logger: String, level: Level },
}

impl ConfigRecord {
    pub fn encode(&self) -> Entry {
        let properties = |config| json!({ "properties": config });
        let (key, value) = match self {
            Self::Connector { name, config } => (format!("connector-{name}"), config.as_ref().map(properties)),
            Self::Task { connector, index, config } => (format!("task-{connector}-{index}"), Some(properties(config))),
            Self::Commit { connector, tasks } => (format!("commit-{connector}"), Some(json!({ "tasks": tasks }))),
            Self::Target { connector, target } => (format!("target-state-{connector}"), target.map(target_value)),
            Self::Fenced { connector, tasks } => {
                (format!("tasks-fencing-{connector}"), Some(json!({ "task-count": tasks })))
            }
            Self::Command(Command::Restart { connector, scope }) => (
                format!("restart-connector-{connector}"),
                Some(json!({ "include-tasks": scope.include_tasks, "only-failed": scope.only_failed })),
            ),
            Self::Command(Command::SetLevel { logger, level }) => {
                (format!("logger-cluster-{logger}"), Some(json!({ "level": level })))
            }
        };
        Entry::new(key, value)
    }

    /// `None` is a well-formed record that asks nothing of us.
    pub fn decode(entry: &Entry) -> Result<Option<Self>, Malformed> {
        let key = entry.text_key()?;
        let named = |prefix| key.strip_prefix(prefix).map(str::to_owned);
        let fields = entry.fields()?;
        if let Some(name) = named("connector-") {
            return Ok(Some(Self::Connector { name, config: fields.as_ref().map(properties).transpose()? }));
        }
        if let Some(connector) = named("target-state-") {
            return Ok(Some(Self::Target { connector, target: fields.as_ref().map(target).transpose()? }));
        }
        let Some(fields) = fields else { return Ok(None) };
        Ok(Some(if let Some(task) = named("task-") {
            let (connector, index) = split_task(&task)?;
            Self::Task { connector, index, config: properties(&fields)? }
        } else if let Some(connector) = named("commit-") {
            Self::Commit { connector, tasks: fields.get("tasks")? }
        } else if let Some(connector) = named("restart-connector-") {
            let flag = |name| fields.find(name).map(Option::unwrap_or_default);
            let scope = RestartScope { include_tasks: flag("include-tasks")?, only_failed: flag("only-failed")? };
            Self::Command(Command::Restart { connector, scope })
        } else if let Some(logger) = named("logger-cluster-") {
            let level = Level::named(&fields.get::<String>("level")?);
            let level = level.ok_or_else(|| Malformed("its log level is unknown".to_owned()))?;
            Self::Command(Command::SetLevel { logger, level })
        } else if let Some(connector) = named("tasks-fencing-") {
            Self::Fenced { connector, tasks: fields.get("task-count")? }
        } else if key == "session-key" {
            return Ok(None);
        } else {
            return Err(Malformed("its key is of no known kind".to_owned()));
        }))
    }
}

/// Workers before 3.5 know no STOPPED and read only `state` (KIP-875).
fn target_value(target: Target) -> serde_json::Value {
    json!({ "state": if target == Target::Stopped { Target::Paused } else { target }, "state.v2": target })
}

fn target(fields: &Fields) -> Result<Target, Malformed> {
    fields.find("state.v2")?.map_or_else(|| fields.get("state"), Ok)
}

/// Old workers stored null values, which mean the same as no value.
fn properties(fields: &Fields) -> Result<Props, Malformed> {
    let properties: BTreeMap<String, Option<String>> = fields.get("properties")?;
    Ok(properties.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_record_has_javas_bytes() {
        let (connector, config) = (|| "a-b".to_owned(), || Props::from([("k".to_owned(), "v".to_owned())]));
        let scope = RestartScope { include_tasks: true, only_failed: false };
        let stopped = Some(Target::Stopped);
        let properties = Some(r#"{"properties":{"k":"v"}}"#);
        let cases = [
            (ConfigRecord::Connector { name: connector(), config: Some(config()) }, "connector-a-b", properties),
            (ConfigRecord::Connector { name: connector(), config: None }, "connector-a-b", None),
            (ConfigRecord::Task { connector: connector(), index: 3, config: config() }, "task-a-b-3", properties),
            (ConfigRecord::Commit { connector: connector(), tasks: 2 }, "commit-a-b", Some(r#"{"tasks":2}"#)),
            (
                ConfigRecord::Target { connector: connector(), target: stopped },
                "target-state-a-b",
                Some(r#"{"state":"PAUSED","state.v2":"STOPPED"}"#),
            ),
            (
                ConfigRecord::Fenced { connector: connector(), tasks: 2 },
                "tasks-fencing-a-b",
                Some(r#"{"task-count":2}"#),
            ),
            (ConfigRecord::Target { connector: connector(), target: None }, "target-state-a-b", None),
            (
                ConfigRecord::Command(Command::Restart { connector: connector(), scope }),
                "restart-connector-a-b",
                Some(r#"{"include-tasks":true,"only-failed":false}"#),
            ),
            (
                ConfigRecord::Command(Command::SetLevel { logger: "root".to_owned(), level: Level::Debug }),
                "logger-cluster-root",
                Some(r#"{"level":"DEBUG"}"#),
            ),
        ];
        for (record, key, value) in cases {
            assert_eq!(record.encode(), Entry::text(key, value));
            assert_eq!(ConfigRecord::decode(&Entry::text(key, value)), Ok(Some(record)));
        }
    }

    #[test]
    fn records_of_older_workers_are_read() {
        let decode = |key, value| ConfigRecord::decode(&Entry::text(key, Some(value))).unwrap();
        assert_eq!(
            decode("target-state-c", r#"{"state":"PAUSED"}"#),
            Some(ConfigRecord::Target { connector: "c".to_owned(), target: Some(Target::Paused) })
        );
        assert_eq!(
            decode("connector-c", r#"{"properties":{"k":null}}"#),
            Some(ConfigRecord::Connector { name: "c".to_owned(), config: Some(Props::new()) })
        );
        assert_eq!(decode("session-key", r#"{"key":"AA=="}"#), None);
    }

    #[test]
    fn a_malformed_value_is_never_quoted() {
        for value in [r#"{"properties":"hunter2"}"#, r#""hunter2""#, "hunter2", r#"{"properties":{"k":["hunter2"]}}"#] {
            let error = ConfigRecord::decode(&Entry::text("connector-c", Some(value))).unwrap_err();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn fuzz_config_records() {
        let log = r#"connector-c {"properties":{"k":"v"}}
task-c-0 {"properties":{"k":null}}
commit-c {"tasks":1}
tasks-fencing-c {"task-count":1}
target-state-c {"state":"PAUSED","state.v2":"STOPPED"}
restart-connector-c {"include-tasks":true}
logger-cluster-root {"level":"WARN"}
connector-c"#;
        Entry::fuzz(log, |entries| {
            let mut state = crate::store::ConfigState::default();
            for record in entries.iter().filter_map(|entry| ConfigRecord::decode(entry).ok()?) {
                assert_eq!(ConfigRecord::decode(&record.encode()), Ok(Some(record.clone())));
                state.apply(0, record);
            }
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_task_survives_the_topic(connector in ".*", index: u32, config: Props) {
            let record = ConfigRecord::Task { connector, index, config };
            prop_assert_eq!(ConfigRecord::decode(&record.encode()), Ok(Some(record)));
        }

        #[test]
        fn what_is_read_can_be_written_back(
            key in "(connector|task|commit|target-state|restart-connector|logger-cluster)-[a-]{0,2}[0-9]{0,11}",
            value in r#"\{"(properties|tasks|state|level|only-failed)":(-?[0-9]{1,11}|"PAUSED"|"warn"|\{\}|true)\}?"#,
        ) {
            if let Ok(Some(record)) = ConfigRecord::decode(&Entry::text(&key, Some(&value))) {
                prop_assert_eq!(ConfigRecord::decode(&record.encode()), Ok(Some(record)));
            }
        }
    }
}
