//! Decides whether an order is new, a retry or a conflict. Two workers may still admit two at once, and the flow's lock
//! then lets only one of them change anything.

use tain_mirror::operations::order_log::{holds_lock, is_abandoned};
use tain_mirror::state::map::{CommandRecord, OrderRecord, OrderState};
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

/// `orders` has the newest first. `last_command` is the last that took the flow's lock, whoever ordered it.
pub(super) fn decide(
    id: Option<&str>,
    new: &OrderRecord,
    orders: &[(String, OrderRecord)],
    last_command: Option<&CommandRecord>,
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
    let is_same = |order: &OrderRecord| order.is_like(new);
    let is_running = |order: &OrderRecord| order.state == OrderState::Running && !is_abandoned(order);
    match orders.iter().find(|(known, order)| id.map_or(is_running(order) && is_same(order), |id| id == known)) {
        Some((_, order)) if order.state == OrderState::Refused && !is_same(order) => {}
        Some(known) if !is_same(&known.1) => {
            return Err(ApiError::Conflict(format!("The id is that of {}, which has other options", named(known))));
        }
        Some((id, order)) if is_running(order) || order.state == OrderState::Done => {
            return Ok(Admission::Retry(id.clone()));
        }
        Some((id, order)) => {
            if let Some(later) = overtaker(order, orders, last_command) {
                return Err(ApiError::Conflict(format!(
                    "Nothing was changed: order {id} did not finish, and {later} has come since. If it is still \
                     wanted, send it with a new id"
                )));
            }
        }
        None => {}
    }
    let lock_holder = last_command.filter(|command| holds_lock(command)).map(ToString::to_string);
    // One that only waits for a drain must not keep a failover out.
    let takes_lock = |order: &OrderRecord| !order.only_reads && Subject::of(&order.command) != Subject::Pauses;
    let mut others = orders.iter().filter(|(_, order)| is_running(order) && takes_lock(order));
    let other = others.clone().find(|(_, order)| !only_waits(order)).or_else(|| others.find(|_| lock_holder.is_some()));
    match other.map(named).or(lock_holder).filter(|_| takes_lock(new)) {
        Some(other) => Err(ApiError::Conflict(format!("Nothing was changed: {other} is at work on this flow"))),
        None => Ok(Admission::New),
    }
}

fn named((id, order): &(String, OrderRecord)) -> String {
    format!("order {id} ({} by {})", order.command, order.caller)
}

/// What a command changes. It can undo only one with the same subject.
#[derive(PartialEq, Eq)]
enum Subject {
    Positions,
    Pauses,
    StandIns,
}

impl Subject {
    /// Orders and the lock each have their own names for a drill.
    fn of(command: &str) -> Self {
        match command {
            "pause" | "resume" => Self::Pauses,
            "drill" | "failover --as-group" | "failover --clean-up" => Self::StandIns,
            _ => Self::Positions,
        }
    }
}

/// The latest order or command that running `unfinished` again might undo.
fn overtaker(
    unfinished: &OrderRecord,
    orders: &[(String, OrderRecord)],
    last_command: Option<&CommandRecord>,
) -> Option<String> {
    let is_rival = |command: &str| !unfinished.only_reads && Subject::of(command) == Subject::of(&unfinished.command);
    let later = orders.iter().find(|(_, it)| it.at > unfinished.at && it.changes_flow() && is_rival(&it.command));
    // A command that was given the file and cut short leaves only its lock. One of the order's own name may be its own.
    let own_name = match &*unfinished.command {
        "restore" => "failback",
        "drill" => "failover --",
        name => name,
    };
    let command =
        last_command.filter(|it| it.at > unfinished.at && is_rival(&it.name) && !it.name.starts_with(own_name));
    later.map(named).or(command.map(ToString::to_string))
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
        let holder = holder.map(|name| command(name, other.at));
        decide(id, &failover(|_| {}), &[("o".into(), other)], holder.as_ref()).map_err(|it| it.to_string())
    }

    fn command(name: &str, at: u64) -> CommandRecord {
        CommandRecord { name: name.into(), host: "ops1".into(), pid: 7, at, ended: false }
    }

    #[test]
    fn an_unfinished_order_is_refused_once_it_might_undo_a_later_one() {
        let done =
            |name: &str| OrderRecord { command: name.into(), at: 20, state: OrderState::Done, ..failover(|_| {}) };
        for state in [OrderState::Running, OrderState::Failed, OrderState::Incomplete] {
            let old = OrderRecord { at: 10, updated_at: 11, state, ..failover(|_| {}) };
            for old in [old.receipt(), old] {
                let resent = |other: OrderRecord, last: Option<CommandRecord>| {
                    let orders = [("new".into(), other), ("old".into(), old.clone())];
                    decide(Some("old"), &failover(|_| {}), &orders, last.as_ref()).map_err(|it| it.to_string())
                };
                assert!(resent(done("failback"), None).unwrap_err().contains("order new (failback by ops)"));
                assert!(resent(done("pause"), Some(command("failback", 20))).unwrap_err().contains("`tain failback`"));
                for harmless in [
                    done("pause"),
                    done("drill"),
                    OrderRecord { at: 5, ..done("failback") },
                    OrderRecord { only_reads: true, ..done("failback") },
                    OrderRecord { state: OrderState::Refused, ..done("failback") },
                ] {
                    assert_eq!(resent(harmless, Some(command("failover", 12))), Ok(Admission::New));
                }
            }
        }
    }

    #[test]
    fn a_receipt_tells_a_retry_from_another_order_with_its_id() {
        let receipt = |acls| OrderRecord { state: OrderState::Done, ..failover(|it| it.acls = acls) }.receipt();
        assert_eq!(admitted(Some("o"), receipt(false), None), Ok(Admission::Retry("o".into())));
        assert!(admitted(Some("o"), receipt(true), None).unwrap_err().contains("other options"));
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
