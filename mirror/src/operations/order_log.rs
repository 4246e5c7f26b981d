//! Keeps a flow's recent orders in its map topic, where they outlive the worker that took them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::LogRecord;

use super::admin::{CommandError, FlowAdmin, now};
use crate::state::map::{CommandId, CommandRecord, Key, MapTopic, OrderRecord, OrderState};

/// Of those that change something, and as many of the others, so that no dry run pushes a failover out.
const KEPT: usize = 20;
/// Of the older ones that changed something. At some 300 bytes each, they take 1.5 MB in every reader of the map.
const RECEIPTS_KEPT: usize = 5000;
/// Every reader of the map holds what is stored.
const REPORT_BYTES: usize = 64 << 10;
/// A running order is written again this often.
pub const ORDER_RENEWAL: Duration = Duration::from_secs(2);
const ABANDONED_AFTER_MILLIS: u64 = 15_000;
/// A command renews its lock each second.
const LOCK_SILENCE_MILLIS: u64 = 10_000;

#[derive(Clone)]
pub struct OrderLog(Arc<MapTopic>);

/// Differs once an order or a command has changed the flow, whichever process ran it.
#[derive(Clone, PartialEq, Eq)]
pub struct FlowRevision {
    /// With whether it has ended.
    command: Option<(CommandId, bool)>,
    marks: usize,
    paused: Vec<Arc<str>>,
}

impl FlowAdmin {
    pub fn order_log(&self) -> OrderLog {
        OrderLog(self.map.clone())
    }
}

/// Whether the worker that ran it has fallen silent.
pub fn is_abandoned(order: &OrderRecord) -> bool {
    order.state == OrderState::Running && now().saturating_sub(order.updated_at) > ABANDONED_AFTER_MILLIS
}

impl OrderLog {
    /// Not where the flow has no map topic.
    pub fn is_kept(&self) -> bool {
        self.0.absence().is_none()
    }

    /// With their ids, the newest first.
    pub async fn read(&self) -> Result<Vec<(String, OrderRecord)>, CommandError> {
        self.0.catch_up().await?;
        let mut orders = Vec::from_iter(self.0.state().order_log().clone());
        orders.sort_by_key(|(_, order)| Reverse(order.at));
        Ok(orders)
    }

    /// Also cuts the oldest orders down to receipts, and leaves out a report that is too large.
    pub async fn write(&self, id: &str, mut order: OrderRecord) -> Result<(), CommandError> {
        if let Some(error) = self.0.absence() {
            return Err(error.into());
        }
        order.report.take_if(|report| report.len() > REPORT_BYTES);
        let mut records = retirements(self.0.state().order_log(), id);
        records.push(Key::Order(id.to_owned()).with(&order));
        Ok(self.0.write(&records).await?)
    }

    /// The last command that took the flow's lock, as far as the map has been read.
    pub fn last_command(&self) -> Option<CommandRecord> {
        self.0.state().commands().latest().map(|(_, command)| command)
    }

    /// As far as the map has been read.
    pub fn revision(&self) -> FlowRevision {
        let state = self.0.state();
        FlowRevision {
            command: state.commands().latest().map(|(id, command)| (id, command.ended)),
            marks: state.marks().len(),
            paused: state.paused_topics().cloned().collect(),
        }
    }
}

/// Whether the command is changing the flow now.
pub fn holds_lock(command: &CommandRecord) -> bool {
    !command.ended && now().saturating_sub(command.at) < LOCK_SILENCE_MILLIS
}

/// The records that keep the log within its limits.
fn retirements(orders: &BTreeMap<String, OrderRecord>, newest: &str) -> Vec<LogRecord> {
    let is_over = |order: &OrderRecord| order.state != OrderState::Running || is_abandoned(order);
    let mut ended = Vec::from_iter(orders.iter().filter(|(id, order)| *id != newest && is_over(order)));
    ended.sort_by_key(|(_, order)| Reverse(order.at));
    let (changes, harmless): (Vec<_>, Vec<_>) = ended.into_iter().partition(|(_, order)| order.changes_flow());
    let to_shorten = changes.iter().skip(KEPT).take(RECEIPTS_KEPT).filter(|(_, order)| !order.is_receipt());
    let to_remove = changes.iter().skip(KEPT + RECEIPTS_KEPT).chain(harmless.iter().skip(KEPT));
    let receipts = to_shorten.map(|&(id, order)| Key::Order(id.clone()).with(&order.receipt()));
    receipts.chain(to_remove.map(|&(id, _)| Key::Order(id.clone()).tombstone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(at: usize, only_reads: bool) -> (String, OrderRecord) {
        let order = serde_json::json!({
            "command": "seek", "options": "{}", "only_reads": only_reads, "caller": "ops", "worker": null,
            "at": at, "updated_at": at, "state": "done", "summary": "Done",
        });
        (format!("o{at}"), serde_json::from_value(order).unwrap())
    }

    fn key(id: &str) -> Key {
        Key::Order(id.to_owned())
    }

    #[test]
    fn dry_runs_push_out_only_each_other() {
        let orders = (0..=KEPT + 2).map(|at| order(at, at > 0)).collect();
        assert_eq!(retirements(&orders, "new"), [key("o2").tombstone(), key("o1").tombstone()]);
    }

    #[test]
    fn an_old_order_leaves_a_receipt_and_only_the_oldest_receipt_goes() {
        let mut orders = BTreeMap::from_iter((0..=KEPT + RECEIPTS_KEPT).map(|at| order(at, false)));
        orders.values_mut().filter(|it| it.at < RECEIPTS_KEPT as u64).for_each(|it| *it = it.receipt());
        let (id, pushed_out) = order(RECEIPTS_KEPT, false);
        assert_eq!(retirements(&orders, "new"), [key(&id).with(&pushed_out.receipt()), key("o0").tombstone()]);
    }
}
