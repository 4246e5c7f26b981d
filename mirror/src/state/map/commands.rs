//! The records by which the commands that change a flow keep out of each other's way.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::contents::put;

/// Wide enough for two hosts' clocks to disagree.
const ABANDONED_AFTER_MILLIS: u64 = 60_000;

/// The highest id holds the flow, in whatever order the records were written or compacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommandId {
    pub round: u64,
    /// Random, to decide between two that begin at once.
    pub token: Uuid,
}

/// Written again every second while the command runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandRecord {
    /// Such as `failover`.
    pub name: String,
    pub host: String,
    pub pid: u32,
    /// When it was written, in milliseconds since 1970.
    pub at: u64,
    pub ended: bool,
}

impl CommandRecord {
    pub fn may_be_running(&self, now: u64) -> bool {
        !self.ended && now.saturating_sub(self.at) < ABANDONED_AFTER_MILLIS
    }
}

impl fmt::Display for CommandRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`tain {}` (process {} on {})", self.name, self.pid, self.host)
    }
}

#[derive(Debug, Default)]
pub struct CommandRecords(BTreeMap<CommandId, CommandRecord>);

impl CommandRecords {
    pub fn latest(&self) -> Option<(CommandId, CommandRecord)> {
        self.0.last_key_value().map(|(id, record)| (*id, record.clone()))
    }

    pub fn before(&self, id: CommandId) -> impl Iterator<Item = CommandId> {
        self.0.range(..id).map(|(id, _)| *id)
    }

    pub(super) fn put(&mut self, id: CommandId, record: Option<CommandRecord>) {
        put(&mut self.0, id, record);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::contents::MapState;
    use crate::state::map::records::Key;

    fn command(round: u64, token: u128) -> (CommandId, CommandRecord) {
        let record = CommandRecord { name: "failover".into(), host: "ops1".into(), pid: 7, at: 1000, ended: false };
        (CommandId { round, token: Uuid::from_u128(token) }, record)
    }

    #[test]
    fn a_command_keeps_its_bytes() {
        let stored = LogRecord::new(
            r#"{"command":{"round":3,"token":"00000000-0000-0000-0000-000000000001"}}"#,
            r#"{"version":1,"name":"failover","host":"ops1","pid":7,"at":1000,"ended":false}"#,
        );
        let (id, record) = command(3, 1);
        assert_eq!(Key::Command(id).with(&record), stored);
        let mut state = MapState::default();
        state.apply(&stored).unwrap();
        assert_eq!(state.commands().latest(), Some((id, record)));
    }

    #[test]
    fn a_record_from_a_clock_that_is_ahead_counts_as_running() {
        let running = [0, 60_999, 61_000].map(|now| command(1, 1).1.may_be_running(now));
        assert_eq!(running, [true, true, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_late_record_gives_the_flow_back_to_an_earlier_command(writes in vec((0..4_u64, 0..3_u128), 1..12)) {
            let mut state = MapState::default();
            for &(round, token) in &writes {
                let (id, record) = command(round, token);
                state.apply(&Key::Command(id).with(&record)).unwrap();
            }
            let highest = writes.iter().max().map(|&(round, token)| command(round, token));
            prop_assert_eq!(state.commands().latest(), highest);
        }
    }
}
