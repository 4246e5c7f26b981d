//! Keeps a task off the partitions that another connector copies, for as long as that one runs.
//!
//! A claim says nothing of whether its task is alive. So the task that waits asks through the map topic, and takes a
//! probe that stays unanswered for death. No clock is compared, and a connector with no rival writes nothing for this.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::{LogRecord, TopicPartition};
use tokio::sync::watch;
use uuid::Uuid;

use super::context::CopyContext;
use super::options::Share;
use crate::state::map::{Claim, Key, MapState};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Answers the probes of this task, and releases the claims that it still has on partitions that are no longer its own.
pub(super) async fn answer_probes(context: Arc<CopyContext>, share: watch::Receiver<Share>) -> Infallible {
    let mut leaving = BTreeSet::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if !context.map.state().probes().contains_key(&context.session) || context.lease.held().is_none() {
            continue;
        }
        let assigned = BTreeSet::from_iter(share.borrow().partitions.clone());
        let is_assigned = |partition: &TopicPartition| assigned.contains(partition);
        let mut records = releases(&context.map.state(), context.session, is_assigned, &mut leaving);
        records.push(Key::Probe(context.session).tombstone());
        if let Err(error) = context.map.write(&records).await {
            tracing::warn!("cannot tell a connector that waits for our partitions that we still run: {error}");
        }
    }
}

/// A partition that has just been taken away may still be draining, so it is only noted in `leaving` the first time.
fn releases(
    state: &MapState,
    session: Uuid,
    is_assigned: impl Fn(&TopicPartition) -> bool,
    leaving: &mut BTreeSet<Uuid>,
) -> Vec<LogRecord> {
    let ours = state.claims().filter(|(_, claim)| claim.ownership.session == Some(session) && !claim.released);
    let left = Vec::from_iter(ours.filter(|(route, _)| !is_assigned(&route.source)));
    let noted = std::mem::replace(leaving, left.iter().map(|(_, claim)| claim.token).collect());
    let overdue = left.into_iter().filter(|(_, claim)| noted.contains(&claim.token));
    overdue.map(|(route, claim)| Claim { released: true, ..claim.clone() }.record(route)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::copy::standby::tests::{SESSION, held, route};

    #[test]
    fn a_claim_on_a_partition_that_has_gone_is_released_at_the_second_probe() {
        let (mut state, mut leaving) = (held(), BTreeSet::new());
        let mut answer = |is_assigned: bool| releases(&state, SESSION, |_| is_assigned, &mut leaving);
        assert_eq!([true, false, true, false].map(|is_assigned| answer(is_assigned).len()), [0; 4]);
        let [release] = answer(false).try_into().unwrap();
        state.apply(&release).unwrap();
        assert!(state.claim(&route()).unwrap().released);
    }
}
