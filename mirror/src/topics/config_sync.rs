//! Keeps the configs of each copy in step with its source's, but for those that someone else has set on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::OptionFuture;
use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind, ProblemSet, Subject};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::configs::{self, Changes, ConfigDiff, TOPICS_PER_CALL, TopicConfigs};
use super::context::TopicContext;
use super::discovery::Copies;
use crate::flow::some_of;
use crate::state::map::MapError;

const EVERY_TOPIC: Subject = Subject::job("configs of topic *");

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
        let diff = ConfigDiff::new(&context.settings, &source, &target, context.applied_configs.get(copy).as_ref());
        if context.discovered.topics().two_way.contains_key(topic) {
            report_two_way(context, topic, &diff, problems);
        } else {
            diffs.push(((topic, copy), diff));
        }
    }
    let before = diffs.iter().map(|((_, copy), diff)| (Arc::clone(copy), diff.applied.clone()));
    context.applied_configs.put(before.collect()).await?;

    let due = diffs.iter().filter(|(_, diff)| !diff.changes.is_empty());
    let changes: BTreeMap<_, _> = due.map(|((_, copy), diff)| (Arc::clone(copy), diff.changes.clone())).collect();
    let outcomes = context.target.alter_topic_configs(&changes).await;
    let mut afterwards = Vec::new();
    for ((topic, copy), diff) in diffs {
        match outcomes.get(copy) {
            Some(Ok(())) => {
                tracing::info!("{copy} follows the configs of {topic}: {}", describe(&diff.changes));
                afterwards.push((copy.clone(), diff.applied_afterwards()));
            }
            Some(Err(error)) if !configs::is_gone(error) => problems
                .raise(Subject::TopicConfigs(Arc::clone(topic)), error.diagnosis().or_remedy(Some(configs::REMEDY))),
            _ => {}
        }
        report_kept((topic, copy), &diff, problems);
    }
    context.applied_configs.put(afterwards).await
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
