//! The orders that a flow has been given, and what became of them.

use serde::{Deserialize, Serialize};

/// Written again every few seconds while it runs. Times are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderRecord {
    /// Such as `failover`.
    pub command: String,
    /// The options, as the text of a JSON object. Parsed, they would take ten times the memory in every reader.
    pub options: String,
    /// A dry run or a comparison.
    pub only_reads: bool,
    pub caller: String,
    /// The worker that runs it. A command that talks to Kafka itself has none.
    pub worker: Option<String>,
    pub at: u64,
    pub updated_at: u64,
    pub state: OrderState,
    /// The step that it is at, or how it ended.
    pub summary: String,
    /// The step's units that are done, and all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<(u64, u64)>,
    /// As JSON text, unless it is too large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderState {
    Running,
    Done,
    /// It has a report, which says what is left undone or differs.
    Incomplete,
    Failed,
    /// Its options are at fault, and nothing was changed.
    Refused,
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::contents::MapState;
    use crate::state::map::records::Key;

    #[test]
    fn the_stored_bytes_are_fixed() {
        let stored = LogRecord::new(
            r#"{"order":"o1"}"#,
            r#"{"version":1,"command":"failover","options":"{}","only_reads":false,"caller":"ops","worker":"a:8083","at":1,"updated_at":2,"state":"running","summary":"Moving groups","progress":[1,5],"report":"{}"}"#,
        );
        let mut state = MapState::default();

        state.apply(&stored).unwrap();

        let order = &state.order_log()["o1"];
        assert_eq!((order.state, order.progress), (OrderState::Running, Some((1, 5))));
        assert_eq!(Key::Order("o1".into()).with(order), stored);
    }
}
