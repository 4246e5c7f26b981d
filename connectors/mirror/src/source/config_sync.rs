//! Keeps the configs of each copy in step with its source's, but for those that someone else has set on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::configs::{self, Changes, ConfigDiff, TOPICS_PER_CALL, TopicConfigs};
use super::connector::Mirror;
use super::discovery::Copies;
use crate::offset_map::MapError;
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
            let described = describe_both(mirror, pairs, &mut problems).await;
            if let Err(error) = sync(mirror, described, &mut problems).await {
                problems.raise(EVERY_TOPIC, "offset_map", error, None);
            }
        }
        if is_full_round {
            problems.end_round(|topic| topic == EVERY_TOPIC || current.contains_key(topic));
            next_full_round = Some(Instant::now() + interval);
        }
        compared = current;
    }
}

/// A pair with the source's configs and the copy's.
type Described<'a> = (Pair<'a>, TopicConfigs, TopicConfigs);

async fn describe_both<'a>(mirror: &Mirror, pairs: &[Pair<'a>], problems: &mut Problems) -> Vec<Described<'a>> {
    let (topics, copies): (Vec<_>, Vec<_>) = pairs.iter().map(|&(topic, copy)| (topic.clone(), copy.clone())).unzip();
    let (mut on_source, mut on_target) =
        tokio::join!(mirror.source.describe_topic_configs(&topics), mirror.target.describe_topic_configs(&copies));
    let mut described = Vec::new();
    for &(topic, copy) in pairs {
        match (on_source.remove(topic), on_target.remove(copy)) {
            (Some(Ok(source)), Some(Ok(target))) => described.push(((topic, copy), source, target)),
            // A cluster that is down is reported once, rather than for each topic.
            (Some(Err(error)), _) | (_, Some(Err(error))) if error.code().is_none() => {
                problems.raise_error(EVERY_TOPIC, &error, None);
            }
            (Some(Err(error)), _) | (_, Some(Err(error))) if !configs::is_gone(&error) => {
                problems.raise_error(topic, &error, None);
            }
            _ => {}
        }
    }
    described
}

async fn sync(mirror: &Mirror, described: Vec<Described<'_>>, problems: &mut Problems) -> Result<(), MapError> {
    if described.is_empty() {
        return Ok(());
    }
    mirror.prepare_to_write().await?;
    let mut diffs = Vec::new();
    for ((topic, copy), source, target) in described.into_iter().filter(|((topic, _), ..)| !mirror.is_marked(topic)) {
        let diff = ConfigDiff::new(&mirror.settings, &source, &target, mirror.applied_configs.get(copy).as_ref());
        if mirror.board.topics().two_way.contains_key(topic) {
            report_two_way(mirror, topic, &diff, problems);
        } else {
            diffs.push(((topic, copy), diff));
        }
    }
    let before = diffs.iter().map(|((_, copy), diff)| (Arc::clone(copy), diff.applied.clone()));
    mirror.applied_configs.put(before.collect()).await?;

    let due = diffs.iter().filter(|(_, diff)| !diff.changes.is_empty());
    let changes: BTreeMap<_, _> = due.map(|((_, copy), diff)| (Arc::clone(copy), diff.changes.clone())).collect();
    let outcomes = mirror.target.alter_topic_configs(&changes).await;
    let mut afterwards = Vec::new();
    for ((topic, copy), diff) in diffs {
        match outcomes.get(copy) {
            Some(Ok(())) => {
                tracing::info!("{copy} follows the configs of {topic}: {}", describe(&diff.changes));
                afterwards.push((copy.clone(), diff.applied_afterwards()));
            }
            Some(Err(error)) if !configs::is_gone(error) => problems.raise_error(topic, error, Some(configs::REMEDY)),
            _ => {}
        }
        report_kept((topic, copy), &diff, problems);
    }
    mirror.applied_configs.put(afterwards).await
}

/// Two flows that each synced their way would swap the values for ever.
fn report_two_way(mirror: &Mirror, topic: &str, diff: &ConfigDiff, problems: &mut Problems) {
    let keys: BTreeSet<_> = diff.changes.keys().chain(diff.kept.keys()).collect();
    if !keys.is_empty() {
        let (keys, alias) = (some_of(keys), mirror.target.alias());
        let cause = format!("it is two-way, so its configs are not synced, and {alias} differs in {keys}");
        let remedy = "set them alike on both clusters, or add them to config.properties.exclude";
        problems.raise(topic, "configs_differ", cause, Some(remedy.to_owned()));
    }
}

fn report_kept((topic, copy): Pair<'_>, diff: &ConfigDiff, problems: &mut Problems) {
    if !diff.kept.is_empty() {
        let kept =
            diff.kept.iter().map(|(key, (value, of_source))| format!("{key}={value} (the source has {of_source})"));
        let cause = format!("{copy} keeps what Tain did not set on it: {}", some_of(kept));
        let remedy = "to follow the source, delete the config from the copy; to keep it with no report, add its key \
                      to config.properties.exclude";
        problems.raise(topic, "configs_differ", cause, Some(remedy.to_owned()));
    }
}

fn describe(changes: &Changes) -> String {
    let one = |(key, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{key}={value}"),
        None => format!("{key} back to its default"),
    };
    changes.iter().map(one).collect::<Vec<_>>().join(", ")
}
