//! Decides whether an order is new, a retry or a conflict. Two workers may still admit two at once, and the flow's lock
//! then lets only one of them change anything.

use tain_mirror::operations::order_log::is_abandoned;
use tain_mirror::state::map::{OrderRecord, OrderState};
use tain_rest_api::{ApiError, ApiResult};

const LONGEST_ID: usize = 64;
/// A running order's record is written again and again.
const OPTIONS_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Admission {
    New,
    /// The order with this id is the answer.
    Retry(String),
}

/// `lock_holder` is the command that is changing the flow, whoever ordered it.
pub(super) fn decide(
    id: Option<&str>,
    new: &OrderRecord,
    orders: &[(String, OrderRecord)],
    lock_holder: Option<String>,
) -> ApiResult<Admission> {
    let is_plain = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if id.is_some_and(|id| !(1..=LONGEST_ID).contains(&id.len()) || !is_plain(id)) {
        return Err(ApiError::BadRequest(format!("An id has 1 to {LONGEST_ID} letters, digits, '-' and '_'")));
    }
    if new.options.len() > OPTIONS_BYTES {
        return Err(ApiError::BadRequest(format!(
            "The options are over the limit of {OPTIONS_BYTES} bytes; use patterns"
        )));
    }
    let is_same = |order: &OrderRecord| (&order.command, &order.options) == (&new.command, &new.options);
    let is_running = |order: &OrderRecord| order.state == OrderState::Running && !is_abandoned(order);
    let named = |(id, order): &(String, OrderRecord)| format!("order {id} ({} by {})", order.command, order.caller);
    match orders.iter().find(|(known, order)| id.map_or(is_running(order) && is_same(order), |id| id == known)) {
        Some((_, order)) if order.state == OrderState::Refused => {}
        Some(known) if !is_same(&known.1) => {
            return Err(ApiError::Conflict(format!("The id is that of {}, which has other options", named(known))));
        }
        Some((id, order)) if is_running(order) || order.state == OrderState::Done => {
            return Ok(Admission::Retry(id.clone()));
        }
        _ => {}
    }
    // One that only waits for a drain must not keep a failover out.
    let takes_lock = |order: &OrderRecord| !order.only_reads && !["pause", "resume"].contains(&&*order.command);
    let mut others = orders.iter().filter(|(_, order)| is_running(order) && takes_lock(order));
    let other = others.clone().find(|(_, order)| !only_waits(order)).or_else(|| others.find(|_| lock_holder.is_some()));
    match other.map(named).or(lock_holder).filter(|_| takes_lock(new)) {
        Some(other) => Err(ApiError::Conflict(format!("Nothing was changed: {other} is at work on this flow"))),
        None => Ok(Admission::New),
    }
}

/// Whether it spends most of its time without the flow's lock.
fn only_waits(order: &OrderRecord) -> bool {
    let options = serde_json::from_str::<serde_json::Value>(&order.options).unwrap_or_default();
    order.command == "seek" || options["drain"] == true
}

#[cfg(test)]
mod tests {
    use tain_rest_api::types::{FailoverOrder, OrderRequest};

    use super::*;
    use crate::operations::record_of;

    fn failover(change: impl FnOnce(&mut FailoverOrder)) -> OrderRecord {
        let mut order = FailoverOrder::default();
        change(&mut order);
        record_of(&OrderRequest::Failover(order), "ops".into(), None)
    }

    /// Of a plain failover, beside the order `o`.
    fn admitted(id: Option<&str>, other: OrderRecord, holder: Option<&str>) -> Result<Admission, String> {
        decide(id, &failover(|_| {}), &[("o".into(), other)], holder.map(str::to_owned)).map_err(|it| it.to_string())
    }

    #[test]
    fn a_retry_finds_an_order_that_runs_or_is_done_and_runs_any_other_again() {
        let same = |state| OrderRecord { state, ..failover(|_| {}) };
        for (id, state) in
            [(None, OrderState::Running), (Some("o"), OrderState::Running), (Some("o"), OrderState::Done)]
        {
            assert_eq!(admitted(id, same(state), None), Ok(Admission::Retry("o".into())));
        }
        let abandoned = OrderRecord { updated_at: 0, ..same(OrderState::Running) };
        for order in [same(OrderState::Failed), same(OrderState::Incomplete), abandoned] {
            assert_eq!(admitted(Some("o"), order, None), Ok(Admission::New));
        }
        assert!(admitted(Some("o"), failover(|it| it.acls = true), None).unwrap_err().contains("other options"));
    }

    #[test]
    fn only_an_order_that_changes_the_flow_keeps_another_out() {
        assert!(admitted(None, failover(|it| it.acls = true), None).unwrap_err().contains("order o (failover by ops)"));
        assert_eq!(admitted(None, failover(|it| it.dry_run = true), None), Ok(Admission::New));
        assert_eq!(admitted(None, failover(|it| it.drain = true), None), Ok(Admission::New));
        assert!(admitted(None, failover(|it| it.drain = true), Some("x")).unwrap_err().contains("order o"));
        assert!(admitted(None, failover(|it| it.dry_run = true), Some("a command")).unwrap_err().contains("a command"));
    }
}
