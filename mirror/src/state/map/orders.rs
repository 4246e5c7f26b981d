//! The orders that a flow has been given, and what became of them.

use crc_fast::CrcAlgorithm;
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
    /// Only in a receipt: the CRC-32C of the options that it no longer holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options_crc: Option<u64>,
}

impl OrderRecord {
    /// What is kept of an old order: enough to answer a retry.
    pub fn receipt(&self) -> Self {
        let (options, summary, progress, report) = Default::default();
        Self { options, summary, progress, report, options_crc: Some(self.crc()), ..self.clone() }
    }

    pub fn is_receipt(&self) -> bool {
        self.options_crc.is_some()
    }

    /// Whether both order the same thing.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_whole = !self.is_receipt() && !other.is_receipt();
        self.command == other.command
            && if is_whole { self.options == other.options } else { self.crc() == other.crc() }
    }

    /// Whether it may have changed the flow.
    pub fn changes_flow(&self) -> bool {
        !self.only_reads && self.state != OrderState::Refused
    }

    fn crc(&self) -> u64 {
        self.options_crc.unwrap_or_else(|| crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, self.options.as_bytes()))
    }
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
        let receipt = r#"{"version":1,"command":"failover","options":"","only_reads":false,"caller":"ops","worker":"a:8083","at":1,"updated_at":2,"state":"running","summary":"","options_crc":695980202}"#;
        assert_eq!(Key::Order("o1".into()).with(&order.receipt()), LogRecord::new(r#"{"order":"o1"}"#, receipt));
    }
}
