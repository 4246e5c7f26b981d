//! Waits, in a planned move, until the applications have stopped and the copy has caught up.

use std::collections::BTreeMap;
use std::time::Duration;

use tain_kafka::{Client, TopicPartition};
use tokio::time::{Instant, sleep, timeout_at};

use crate::command::{CommandError, Mirror, POLL};
use crate::rounds::some_of;

/// How long a log must stay as it is before its producers count as stopped.
const QUIET: Duration = Duration::from_secs(5);
/// A look that is under way at the deadline gets this long to say what it sees.
const LAST_LOOK: Duration = Duration::from_secs(30);
const SHOWN: usize = 20;

/// Calls `look` until it finds nothing to wait for. Each thing that it finds completes "waiting for".
pub(super) async fn drain(
    mirror: &Mirror,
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
pub(super) async fn active(cluster: &Client, groups: &[String]) -> BTreeMap<String, String> {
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

pub(super) async fn yet_to_leave(cluster: &Client, groups: &[String]) -> Vec<String> {
    let awaited = |(group, members)| format!("group {group} to leave {} ({members})", cluster.alias());
    active(cluster, groups).await.into_iter().map(awaited).collect()
}

/// Each log's end, and since when it has been there.
#[derive(Default)]
pub(super) struct Growth(BTreeMap<TopicPartition, (i64, Instant)>);

impl Growth {
    /// What to wait for, unless the log has been quiet.
    pub fn watch(&mut self, partition: &TopicPartition, end: i64, now: Instant) -> Option<String> {
        let seen = self.0.entry(partition.clone()).or_insert((end, now));
        if seen.0 != end {
            *seen = (end, now);
        }
        (now - seen.1 < QUIET).then(|| format!("{partition} to get no record for {QUIET:?}"))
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
}
