//! Waits, in a planned move, until the applications have stopped and the copy has caught up.

use std::collections::BTreeMap;
use std::time::Duration;

use tain_kafka::{Client, TopicPartition};
use tokio::time::{Instant, sleep, timeout_at};

use crate::flow::some_of;
use crate::operations::admin::{CommandError, FlowAdmin, POLL};

/// How long a log must stay as it is before its producers count as stopped.
pub const QUIET: Duration = Duration::from_secs(5);
/// A look that is under way at the deadline gets this long to say what it sees.
const LAST_LOOK: Duration = Duration::from_secs(30);
const SHOWN: usize = 20;

/// Calls `look` until it finds nothing to wait for. Each thing that it finds completes "waiting for".
pub async fn drain(
    mirror: &FlowAdmin,
    timeout: Duration,
    mut look: impl AsyncFnMut() -> Result<Vec<String>, CommandError>,
) -> Result<(), CommandError> {
    let (deadline, mut shown) = (Instant::now() + timeout, String::new());
    loop {
        let awaited = match timeout_at(deadline + LAST_LOOK, look()).await {
            Ok(Err(CommandError::Kafka(error))) if error.is_retriable() => vec![format!("an answer: {error}")],
            Ok(awaited) => awaited?,
            Err(_) => vec!["the clusters to answer".to_owned()],
        };
        if awaited.is_empty() {
            return Ok(());
        }
        if Instant::now() >= deadline {
            return Err(CommandError::Failed(gave_up(timeout, &awaited)));
        }
        let step = format!("Waiting for {}", some_of(&awaited));
        if step != shown {
            mirror.progress.begin(&step, None);
            shown = step;
        }
        sleep(POLL).await;
    }
}

fn gave_up(timeout: Duration, awaited: &[String]) -> String {
    let mut items = awaited[..awaited.len().min(SHOWN)].to_vec();
    items.extend(awaited.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1)));
    format!("nothing was changed: after {timeout:?} the drain was still waiting for {}", items.join("; "))
}

/// Each of `groups` that has members on `cluster`, with the hosts that they run on. One that cannot be
/// described may have some too.
pub async fn active(cluster: &Client, groups: &[String]) -> BTreeMap<String, String> {
    let mut active = BTreeMap::new();
    for (name, group) in cluster.describe_groups(groups).await {
        let who = match group {
            Ok(group) if group.members.is_empty() => continue,
            Ok(group) => some_of(group.members.iter().map(|it| format!("{} at {}", it.client_id, it.host))),
            Err(error) => format!("for all that is known: {error}"),
        };
        active.insert(name, who);
    }
    active
}

pub async fn yet_to_leave(cluster: &Client, groups: &[String]) -> Vec<String> {
    let awaited = |(group, members)| format!("group {group} to leave {} ({members})", cluster.alias());
    active(cluster, groups).await.into_iter().map(awaited).collect()
}

#[derive(Default)]
pub struct Growth {
    /// Each log's size, and since when it has had that.
    sizes: BTreeMap<TopicPartition, (i64, Instant)>,
    /// Where a log that gets echoes ended once it seemed quiet.
    goals: BTreeMap<TopicPartition, i64>,
}

/// How far a flow has got in its source's log.
#[derive(Clone, Copy)]
pub struct DrainProgress {
    pub copies: i64,
    pub scanned_to: i64,
    pub end: i64,
}

impl Growth {
    /// What to wait for, unless the log has been quiet.
    pub fn watch(&mut self, partition: &TopicPartition, end: i64, now: Instant) -> Option<String> {
        let seen = self.sizes.entry(partition.clone()).or_insert((end, now));
        if seen.0 != end {
            *seen = (end, now);
        }
        (now - seen.1 < QUIET).then(|| format!("{partition} to get no record for {QUIET:?}"))
    }

    /// Echoes keep such a log growing. It is quiet once the flow has scanned a quiet spell and copied none of it.
    pub fn watch_among_echoes(
        &mut self,
        partition: &TopicPartition,
        progress: DrainProgress,
        now: Instant,
    ) -> Option<String> {
        if let Some(awaited) = self.watch(partition, progress.copies, now) {
            self.goals.remove(partition);
            return Some(awaited);
        }
        let goal = *self.goals.entry(partition.clone()).or_insert(progress.end);
        (progress.scanned_to < goal).then(|| format!("the copy of {partition} to reach {goal}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_quiet_only_after_a_spell_without_growth() {
        let (mut growth, partition, start) = (Growth::default(), TopicPartition::new("t", 0), Instant::now());
        let looks = [(0, 7), (4, 8), (8, 8), (9, 8), (10, 9)];
        let quiet = looks.map(|(at, end)| growth.watch(&partition, end, start + Duration::from_secs(at)).is_none());
        assert_eq!(quiet, [false, false, false, true, false]);
    }

    #[test]
    fn echoes_alone_do_not_keep_a_log_from_being_quiet() {
        let (mut growth, partition, start) = (Growth::default(), TopicPartition::new("t", 0), Instant::now());
        let looks = [(0, 7, 5, 10), (5, 7, 15, 20), (6, 8, 21, 22), (11, 8, 25, 30), (12, 8, 30, 35)];
        let quiet = looks.map(|(at, copies, scanned_to, end)| {
            let now = start + Duration::from_secs(at);
            growth.watch_among_echoes(&partition, DrainProgress { copies, scanned_to, end }, now).is_none()
        });
        assert_eq!(quiet, [false, false, false, false, true]);
    }
}
