//! A partition's side of waiting for schemas.

use std::time::Instant;

use tain_connector::problems::Diagnosis;
use tain_kafka::TopicPartition;

use super::{CopyState, PartitionCopy, Phase};
use crate::copy::blockage::Blockage;
use crate::copy::task::{SchemaVerdict, TaskState};

impl CopyState {
    /// Whether the target has the schemas of the next input. If that is not known, the partition waits to hear.
    pub(super) fn has_schemas(&self, partition: &TopicPartition, task: &mut TaskState) -> bool {
        let (Some(order), Some(next)) = (&mut task.schema_order, self.input.front()) else { return true };
        let is_cleared = next.headers().all(|header| header.end_offset() <= self.schemas_cleared_to);
        if !is_cleared {
            order.wait(partition);
        }
        is_cleared
    }
}

impl PartitionCopy {
    /// Where the source's log ended at the last fetch.
    pub fn known_end(&self) -> i64 {
        self.bounds.map_or(0, |bounds| bounds.end)
    }

    pub fn on_schema_verdict(&mut self, verdict: SchemaVerdict, task: &mut TaskState, now: Instant) {
        let Phase::Copying(state) = &mut self.phase else { return };
        match verdict {
            SchemaVerdict::ClearedTo(offset) => {
                state.schemas_cleared_to = offset;
                self.advance(task, now);
            }
            SchemaVerdict::Blocked(Diagnosis { kind, cause, remedy }) => {
                self.run_dry(Some(Blockage { remedy, ..Blockage::new(kind, cause) }), task, now);
            }
        }
    }
}
