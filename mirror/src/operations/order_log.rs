//! Keeps a flow's recent orders in its map topic, where they outlive the worker that took them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::admin::{CommandError, FlowAdmin, now};
use crate::state::map::{Key, MapTopic, OrderRecord, OrderState};

/// Of those that change something, and as many of the others, so that no dry run pushes a failover out.
const KEPT: usize = 20;
/// Every reader of the map holds what is stored.
const REPORT_BYTES: usize = 64 << 10;
/// A running order is written again this often.
pub const ORDER_RENEWAL: Duration = Duration::from_secs(2);
const ABANDONED_AFTER_MILLIS: u64 = 15_000;
/// A command renews its lock each second.
const LOCK_SILENCE_MILLIS: u64 = 10_000;

#[derive(Clone)]
pub struct OrderLog(Arc<MapTopic>);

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

    /// Also removes the oldest orders, and leaves out a report that is too large.
    pub async fn write(&self, id: &str, mut order: OrderRecord) -> Result<(), CommandError> {
        if let Some(error) = self.0.absence() {
            return Err(error.into());
        }
        order.report.take_if(|report| report.len() > REPORT_BYTES);
        let outdated = outdated(self.0.state().order_log(), id).into_iter().map(|id| Key::Order(id).tombstone());
        let records = Vec::from_iter(outdated.chain([Key::Order(id.to_owned()).with(&order)]));
        Ok(self.0.write(&records).await?)
    }

    /// The command that is changing the flow, as far as the map has been read.
    pub fn lock_holder(&self) -> Option<String> {
        let (_, holder) = self.0.state().commands().latest()?;
        (!holder.ended && now().saturating_sub(holder.at) < LOCK_SILENCE_MILLIS).then(|| holder.to_string())
    }
}

fn outdated(orders: &BTreeMap<String, OrderRecord>, newest: &str) -> Vec<String> {
    let is_over = |order: &OrderRecord| order.state != OrderState::Running || is_abandoned(order);
    let mut ended = Vec::from_iter(orders.iter().filter(|(id, order)| *id != newest && is_over(order)));
    ended.sort_by_key(|(_, order)| Reverse(order.at));
    let (harmless, others): (Vec<_>, Vec<_>) =
        ended.into_iter().partition(|(_, order)| order.only_reads || order.state == OrderState::Refused);
    [harmless, others].into_iter().flat_map(|all| all.into_iter().skip(KEPT)).map(|(id, _)| id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dry_runs_push_out_only_each_other() {
        let order = |at: u64| {
            let (command, options, caller, worker, summary, progress, report) = Default::default();
            let (only_reads, updated_at, state) = (at > 0, at, OrderState::Done);
            let order = OrderRecord {
                command,
                options,
                only_reads,
                caller,
                worker,
                at,
                updated_at,
                state,
                summary,
                progress,
                report,
            };
            (format!("o{at}"), order)
        };
        assert_eq!(outdated(&(0..=KEPT as u64 + 2).map(order).collect(), "new"), ["o2", "o1"]);
    }
}
