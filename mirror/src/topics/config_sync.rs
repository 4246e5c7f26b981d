//! Keeps the configs of each copy in step with its source's, but for those that someone else has set on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind, ProblemSet, Subject};
use tain_kafka::admin::{ConfigSource, RefusedConfig};
use tain_kafka::{Error, ErrorCode};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::configs::{self, Changes, ConfigDiff, TOPICS_PER_CALL, TopicConfigs};
use super::context::TopicContext;
use super::discovery::Copies;
use super::{changelogs, retention};
use crate::flow::some_of;
use crate::state::map::MapError;

const EVERY_TOPIC: Subject = Subject::job("syncing topic configs");

/// The pauses before each look at whether a change has reached the brokers.
const PROPAGATION: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(2), Duration::from_secs(8)];

/// A source topic and its copy.
type TopicPair<'a> = (&'a Arc<str>, &'a Arc<str>);

/// Compares all topics at each interval, and a new one as soon as it is found.
pub(super) async fn run(context: &TopicContext, mut copies: watch::Receiver<Option<Copies>>) {
    let Some(interval) = context.settings.sync_configs else { return };
    let mut problems = ProblemSet::new(&context.reporter);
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
            let described = describe_both(context, pairs, &mut problems).await;
            if let Err(error) = sync(context, described, &mut problems).await {
                problems.raise(EVERY_TOPIC, Diagnosis::new(ProblemKind::OffsetMap, error));
            }
        }
        if is_full_round {
            problems.end_round(|subject| subject.topic().is_none_or(|topic| current.contains_key(topic)));
            next_full_round = Some(Instant::now() + interval);
        }
        compared = current;
    }
}

/// A pair with the source's configs and the copy's.
type Described<'a> = (TopicPair<'a>, TopicConfigs, TopicConfigs);

async fn describe_both<'a>(
    context: &TopicContext,
    pairs: &[TopicPair<'a>],
    problems: &mut ProblemSet,
) -> Vec<Described<'a>> {
    let (topics, copies): (Vec<_>, Vec<_>) = pairs.iter().map(|&(topic, copy)| (topic.clone(), copy.clone())).unzip();
    let (mut on_source, mut on_target) =
        tokio::join!(context.source.describe_topic_configs(&topics), context.target.describe_topic_configs(&copies));
    let mut described = Vec::new();
    for &(topic, copy) in pairs {
        match (on_source.remove(topic), on_target.remove(copy)) {
            (Some(Ok(source)), Some(Ok(target))) => described.push(((topic, copy), source, target)),
            // A cluster that is down is reported once, rather than for each topic.
            (Some(Err(error)), _) | (_, Some(Err(error))) if error.code().is_none() => {
                problems.raise(EVERY_TOPIC, error.diagnosis());
            }
            (Some(Err(error)), _) | (_, Some(Err(error))) if !configs::is_gone(&error) => {
                problems.raise(Subject::TopicConfigs(Arc::clone(topic)), error.diagnosis());
            }
            _ => {}
        }
    }
    described
}

async fn sync(
    context: &TopicContext,
    described: Vec<Described<'_>>,
    problems: &mut ProblemSet,
) -> Result<(), MapError> {
    if described.is_empty() {
        return Ok(());
    }
    context.prepare_to_write().await?;
    let mut diffs = Vec::new();
    for ((topic, copy), source, target) in described.into_iter().filter(|((topic, _), ..)| !context.is_marked(topic)) {
        let source = changelogs::for_copy(copy, &source).into_owned();
        let mut diff = ConfigDiff::new(&context.settings, &source, &target, context.applied_configs.get(copy).as_ref());
        if context.discovered.topics().two_way.contains_key(topic) {
            report_two_way(context, topic, &diff, problems);
        } else {
            context.discovered.refused_configs.sift(copy, &mut diff.changes);
            diffs.push(((topic, copy), diff, [source, target]));
        }
    }
    let before = diffs.iter().map(|((_, copy), diff, _)| (Arc::clone(copy), diff.applied.clone()));
    context.applied_configs.put(before.collect()).await?;

    let due = diffs.iter().filter(|(_, diff, _)| !diff.changes.is_empty());
    let changes = due.map(|((_, copy), diff, _)| (Arc::clone(copy), diff.changes.clone())).collect();
    let mut failures = alter(context, &changes).await;
    let mut afterwards = Vec::new();
    for ((topic, copy), mut diff, [source, target]) in diffs {
        for (key, error) in failures.remove(copy).into_iter().flatten() {
            let value = diff.changes.remove(&key).flatten().unwrap_or_default();
            let present = target.get(&key).and_then(|entry| entry.value.as_deref());
            if is_objection(&error) && !retention::is_needed(&source, &key, &value, present) {
                let refused = RefusedConfig::new(&key, &value, &error);
                context.discovered.refused_configs.note(context.target.alias(), copy, refused);
            } else if !configs::is_gone(&error) {
                let remedy = is_objection(&error).then_some(configs::REMEDY);
                problems.raise(Subject::TopicConfigs(Arc::clone(topic)), error.diagnosis().or_remedy(remedy));
            }
        }
        if !diff.changes.is_empty() {
            tracing::info!("{copy} follows the configs of {topic}: {}", describe(&diff.changes));
            afterwards.push((copy.clone(), diff.applied_afterwards()));
        }
        report_kept((topic, copy), &diff, problems);
    }
    context.applied_configs.put(afterwards).await
}

fn is_objection(error: &Error) -> bool {
    matches!(error, Error::Unsupported { .. }) || error.code().is_some_and(ErrorCode::is_objection)
}

/// By copy and key, why a change was not made. One refused config must not hold up the others of its topic.
async fn alter(
    context: &TopicContext,
    all: &BTreeMap<Arc<str>, Changes>,
) -> BTreeMap<Arc<str>, BTreeMap<String, Error>> {
    let (mut failures, mut singly) = (BTreeMap::<_, BTreeMap<_, _>>::new(), BTreeMap::new());
    for (copy, error) in failed(context, all).await {
        if is_objection(&error) && all[&copy].len() > 1 {
            singly.insert(copy.clone(), all[&copy].clone());
        } else {
            failures.insert(copy.clone(), all[&copy].keys().map(|key| (key.clone(), error.clone())).collect());
        }
    }
    while !singly.is_empty() {
        let next = singly.iter_mut().map(|(copy, changes)| (copy.clone(), Changes::from_iter(changes.pop_first())));
        let next = BTreeMap::from_iter(next);
        singly.retain(|_, changes| !changes.is_empty());
        for (copy, error) in failed(context, &next).await {
            failures
                .entry(copy.clone())
                .or_default()
                .extend(next[&copy].keys().map(|key| (key.clone(), error.clone())));
        }
    }
    for (copy, key) in ignored(context, all, &failures).await {
        let (place, action) = (context.target.alias().to_owned(), format!("change {key} of {copy}"));
        let detail = Some("it accepts the change, and does not make it".to_owned());
        failures
            .entry(copy)
            .or_default()
            .insert(key, Error::Refused { place, action, code: ErrorCode::INVALID_CONFIG, detail });
    }
    failures
}

async fn failed(context: &TopicContext, changes: &BTreeMap<Arc<str>, Changes>) -> Vec<(Arc<str>, Error)> {
    let outcomes = context.target.alter_topic_configs(changes).await;
    outcomes.into_iter().filter_map(|(copy, outcome)| Some((copy, outcome.err()?))).collect()
}

/// The values that were accepted and have not appeared. Confluent Cloud, Redpanda and WarpStream pass some over in silence.
async fn ignored(
    context: &TopicContext,
    all: &BTreeMap<Arc<str>, Changes>,
    failures: &BTreeMap<Arc<str>, BTreeMap<String, Error>>,
) -> Vec<(Arc<str>, String)> {
    let set =
        all.iter().flat_map(|(copy, it)| it.iter().filter_map(move |(key, value)| Some((copy, key, value.as_ref()?))));
    let mut awaited =
        Vec::from_iter(set.filter(|(copy, key, _)| failures.get(*copy).is_none_or(|it| !it.contains_key(*key))));
    for pause in PROPAGATION {
        if awaited.is_empty() {
            break;
        }
        tokio::time::sleep(pause).await;
        let copies = Vec::from_iter(BTreeSet::from_iter(awaited.iter().map(|(copy, ..)| Arc::clone(copy))));
        let described = context.target.describe_topic_configs(&copies).await;
        awaited.retain(|(copy, key, value)| {
            let entry = described.get(*copy).and_then(|configs| configs.as_ref().ok()?.get(*key));
            entry.is_some_and(|entry| entry.source != ConfigSource::Topic && entry.value.as_ref() != Some(value))
        });
    }
    awaited.into_iter().map(|(copy, key, _)| (copy.clone(), key.clone())).collect()
}

/// Two flows that each synced their way would swap the values for ever.
fn report_two_way(context: &TopicContext, topic: &Arc<str>, diff: &ConfigDiff, problems: &mut ProblemSet) {
    let keys: BTreeSet<_> = diff.changes.keys().chain(diff.kept.keys()).collect();
    if !keys.is_empty() {
        let (keys, alias) = (some_of(keys), context.target.alias());
        let cause = format!("it is two-way, so its configs are not synced, and {alias} differs in {keys}");
        let remedy = "set them alike on both clusters, or add them to config.properties.exclude";
        problems.raise(
            Subject::TopicConfigs(Arc::clone(topic)),
            Diagnosis::new(ProblemKind::ConfigsDiffer, cause).remedy(remedy),
        );
    }
}

fn report_kept((topic, copy): TopicPair<'_>, diff: &ConfigDiff, problems: &mut ProblemSet) {
    if !diff.kept.is_empty() {
        let kept =
            diff.kept.iter().map(|(key, (value, of_source))| format!("{key}={value} (the source has {of_source})"));
        let cause = format!("{copy} keeps what Tain did not set on it: {}", some_of(kept));
        let remedy = "to follow the source, delete the config from the copy; to keep it with no report, add its key \
                      to config.properties.exclude";
        problems.raise(
            Subject::TopicConfigs(Arc::clone(topic)),
            Diagnosis::new(ProblemKind::ConfigsDiffer, cause).remedy(remedy),
        );
    }
}

fn describe(changes: &Changes) -> String {
    let one = |(key, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{key}={value}"),
        None => format!("{key} back to its default"),
    };
    changes.iter().map(one).collect::<Vec<_>>().join(", ")
}
