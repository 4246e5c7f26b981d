//! Keeps the configs of each copy in step with its source's.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::configs::{self, Changes, TOPICS_PER_CALL};
use super::connector::Mirror;
use super::discovery::Copies;
use crate::rounds::Problems;
use crate::wording::some_of;

const EVERY_TOPIC: &str = "*";

/// A source topic and its copy.
type Pair<'a> = (&'a Arc<str>, &'a Arc<str>);

/// Compares all topics at each interval, and a new one as soon as it is found.
pub(super) async fn run(mirror: &Mirror, mut copies: watch::Receiver<Option<Copies>>) {
    let Some(interval) = mirror.settings.sync_configs else { return };
    let mut problems = Problems::new("configs of topic", &mirror.context.reporter);
    let mut compared = Copies::default();
    let mut next_full_round = None;
    loop {
        let is_full_round = tokio::select! {
            Ok(()) = copies.changed() => next_full_round.is_none(),
            Some(()) = OptionFuture::from(next_full_round.map(sleep_until)) => true,
            else => return,
        };
        let Some(current) = copies.borrow_and_update().clone() else { continue };
        let due: Vec<_> = current.iter().filter(|(topic, _)| is_full_round || !compared.contains_key(*topic)).collect();
        for pairs in due.chunks(TOPICS_PER_CALL) {
            let changes = compare(mirror, pairs, &mut problems).await;
            apply(mirror, pairs, changes, &mut problems).await;
        }
        if is_full_round {
            problems.end_round(|topic| topic == EVERY_TOPIC || current.contains_key(topic));
            next_full_round = Some(Instant::now() + interval);
        }
        compared = current;
    }
}

/// The changes that are due, by the copies' names.
async fn compare(mirror: &Mirror, pairs: &[Pair<'_>], problems: &mut Problems) -> BTreeMap<Arc<str>, Changes> {
    let (topics, copies): (Vec<_>, Vec<_>) = pairs.iter().map(|&(topic, copy)| (topic.clone(), copy.clone())).unzip();
    let (on_source, on_target) =
        tokio::join!(mirror.source.describe_topic_configs(&topics), mirror.target.describe_topic_configs(&copies));
    let mut changes = BTreeMap::new();
    for &(topic, copy) in pairs {
        match (on_source.get(topic), on_target.get(copy)) {
            (Some(Ok(source)), Some(Ok(target))) => {
                let due = configs::changes(&mirror.settings, source, target);
                if !mirror.board.topics().two_way.contains_key(topic) {
                    changes.insert(copy.clone(), due);
                } else if !due.is_empty() {
                    // Two flows that each synced their way would swap the values for ever.
                    let (keys, alias) = (some_of(due.keys()), mirror.target.alias());
                    let cause = format!("it is two-way, so its configs are not synced, and {alias} differs in {keys}");
                    let remedy = "set them alike on both clusters, or add them to config.properties.exclude";
                    problems.raise(topic, "configs_differ", cause, Some(remedy.to_owned()));
                }
            }
            // A cluster that is down is reported once, rather than for each topic.
            (Some(Err(error)), _) | (_, Some(Err(error))) if error.code().is_none() => {
                problems.raise_error(EVERY_TOPIC, error, None);
            }
            (Some(Err(error)), _) | (_, Some(Err(error))) if !configs::is_gone(error) => {
                problems.raise_error(topic, error, None);
            }
            _ => {}
        }
    }
    changes.retain(|_, changes| !changes.is_empty());
    changes
}

async fn apply(mirror: &Mirror, pairs: &[Pair<'_>], mut changes: BTreeMap<Arc<str>, Changes>, problems: &mut Problems) {
    if changes.is_empty() {
        return;
    }
    let prepared = mirror.prepare_to_write().await;
    for &(topic, copy) in pairs.iter().filter(|(topic, _)| prepared.is_err() || mirror.is_marked(topic)) {
        if let (Some(_), Err(error)) = (changes.remove(copy), &prepared) {
            problems.raise(topic, "offset_map", error, None);
        }
    }
    let outcomes = mirror.target.alter_topic_configs(&changes).await;
    for &(topic, copy) in pairs {
        match outcomes.get(copy).zip(changes.get(copy)) {
            Some((Ok(()), changes)) => tracing::info!("{copy} follows the configs of {topic}: {}", describe(changes)),
            Some((Err(error), _)) if !configs::is_gone(error) => {
                problems.raise_error(topic, error, Some(configs::REMEDY))
            }
            _ => {}
        }
    }
}

fn describe(changes: &Changes) -> String {
    let one = |(key, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{key}={value}"),
        None => format!("{key} back to its default"),
    };
    changes.iter().map(one).collect::<Vec<_>>().join(", ")
}
