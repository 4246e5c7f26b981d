//! How complete each copy is, and what keeps it from being.

use std::sync::Arc;
use std::time::Duration;

use super::{Survey, first_of};
use crate::flow::{age, ago, differ};
use crate::lag::{EchoCounter, WATERMARK_INTERVAL};
use crate::operations::admin::{FlowAdmin, now};
use crate::operations::moves::{Finding, FindingKind, PartitionPair, TopicLoss, known_ends};
use crate::state::map::{Deletions, MapState, Watermarks};

/// A connector that has missed this many rounds counts as stopped.
const MISSED_ROUNDS: u32 = 4;

pub(super) async fn judge(
    mirror: &FlowAdmin,
    survey: &Survey<'_>,
    max_age: Duration,
    findings: &mut Vec<Finding>,
) -> Vec<TopicLoss> {
    let topics = owed(mirror, survey).await;
    let (state, is_alive, now) = (mirror.map.state(), survey.inventory.outage.is_none(), now());
    let (ends, mut losses, mut seen_at) = (known_ends(&state), Vec::new(), Vec::new());
    for pairs in topics {
        let topic = &pairs[0].source.topic;
        let stored = stored_watermarks(&state, pairs);
        let stored_at = stored.and_then(|stored| state.observations().time_of(&stored.seen));
        let missing = pairs.iter().filter_map(|pair| pair.not_arrived(ends.get(&pair.source).copied()));
        let mut loss = loss(pairs, survey.pairs_at, stored.zip(stored_at));
        loss.waiting =
            Some(missing.map(|gap| gap.to.abs_diff(gap.from)).sum()).filter(|it| loss.seen_at.is_some() || *it > 0);
        if !state.is_stopped(topic) {
            // The connector cannot read those ends either, which is no sign that it has stopped.
            seen_at.extend(pairs.iter().all(|pair| pair.source_log.is_ok()).then_some(stored_at));
            let blocked = stored.and_then(|stored| stored.blocked.as_ref()).filter(|_| is_alive).map(|blocked| {
                let partitions = first_of(blocked.partitions.iter()).unwrap_or_default();
                let finding = Finding::new(FindingKind::Blocked, format!("partition {partitions}: {}", blocked.cause));
                Finding { remedy: blocked.remedy.clone(), ..finding }
            });
            let paused = state
                .is_paused(topic)
                .then(|| Finding::new(FindingKind::Paused, "it is paused").remedy("`tain resume`"));
            let found = paused.or(blocked).or_else(|| unreadable(pairs, is_alive));
            let found = found.or_else(|| behind(&loss, now, max_age).filter(|_| is_alive));
            findings.extend(found.map(|finding| finding.of_topic(topic)));
        }
        losses.push(loss);
    }
    for topic in survey.topics.iter().filter(|it| !mirror.has_ended(it) && !mirror.flow().policy.is_heartbeats(it)) {
        if let Err(why) = mirror.target_topic(topic) {
            let finding = Finding::new(FindingKind::Behind, format!("how far it is copied is unknown, since {why}"));
            findings.push(
                finding.of_topic(topic).remedy("watch it with `tain lag`, and ask about the others with --topics"),
            );
            losses.push(TopicLoss {
                topic: topic.clone(),
                complete_at: None,
                seen_at: None,
                waiting: None,
                deleted: 0,
                offsets: None,
            });
        }
    }
    if losses.is_empty() && is_alive {
        let remedy = "see `topics` and `topics.exclude`, and what `tain check` says";
        findings.push(
            Finding::new(FindingKind::NothingMirrored, "the flow copies none of the topics in question").remedy(remedy),
        );
    }
    findings.extend(stopped_mirror(mirror, &seen_at, now).filter(|_| is_alive));
    losses
}

/// When the connectors of these topics last looked for new ones.
pub(super) fn listed_at(mirror: &FlowAdmin, losses: &[TopicLoss]) -> Option<u64> {
    let state = mirror.map.state();
    let observations = state.observations();
    losses.iter().filter_map(|loss| observations.listed_at(&observations.topics().get(&loss.topic)?.seen)).min()
}

/// By topic, the partitions that the target should have.
async fn owed<'a>(mirror: &FlowAdmin, Survey { inventory, pairs, .. }: &'a Survey<'_>) -> Vec<&'a [PartitionPair]> {
    let mut topics = Vec::from_iter(pairs.chunk_by(|one, next| one.source.topic == next.source.topic));
    {
        let state = mirror.map.state();
        let deletions = Deletions::new(&state, &inventory.listing, &mirror.flow().policy);
        let deleted = state.origins().lineages().filter(|(_, lineage)| deletions.is_deleted(&lineage.origin));
        let deleted = std::collections::BTreeSet::from_iter(deleted.map(|(feed, _)| feed.topic));
        topics.retain(|pairs| {
            let topic = &pairs[0].source.topic;
            let is_gone = deleted.contains(topic) && !inventory.listing.topics.contains_key(topic);
            !(is_gone
                || mirror.flow().policy.is_heartbeats(topic)
                || (mirror.has_ended(topic) && !state.is_stopped(topic)))
        });
    }
    // A topic that its name selects is left out all the same if it came from the target.
    if topics.iter().any(|pairs| pairs[0].map.is_none())
        && inventory.outage.is_none()
        && let Ok(mut echoes) = EchoCounter::new(&mirror.settings)
    {
        echoes.refresh(|topic| inventory.topics.contains(topic), &Arc::new(inventory.listing.clone())).await;
        topics.retain(|pairs| pairs[0].map.is_some() || !echoes.would_loop(&mirror.settings, &pairs[0].source.topic));
    }
    topics
}

/// Unless they are of another topic of that name.
fn stored_watermarks<'a>(state: &'a MapState, pairs: &[PartitionPair]) -> Option<&'a Watermarks> {
    let PartitionPair { source, source_log, map, .. } = &pairs[0];
    let ids = source_log.iter().map(|log| log.id).chain(map.iter().map(|map| map.source_id));
    state
        .observations()
        .topics()
        .get(&source.topic)
        .filter(|stored| ids.into_iter().all(|id| !differ(id, stored.topic_id)))
}

/// The latest of the source's ends that the target holds: those of `pairs`, read `at`, or those that were stored.
fn loss(pairs: &[PartitionPair], at: u64, stored: Option<(&Watermarks, u64)>) -> TopicLoss {
    let copied =
        |pair: &PartitionPair| pair.last_run().filter(|_| pair.target_log.is_ok()).map_or(0, |it| it.source_end());
    let holds = |ends: &[i64]| {
        let of = |number| pairs.iter().filter(move |pair| pair.source.partition == number).map(copied).min();
        (0..).zip(ends).all(|(number, end)| of(number).unwrap_or(0) >= *end)
    };
    let is_seen = pairs.iter().all(|pair| pair.source_log.is_ok());
    let is_complete =
        pairs.iter().all(|pair| pair.source_log.as_ref().is_ok_and(|log| copied(pair).max(log.start) >= log.end));
    let earlier = stored.into_iter().flat_map(|(stored, at)| {
        [(at, &stored.ends)].into_iter().chain(stored.reached.iter().map(|it| (it.at, &it.ends)))
    });
    TopicLoss {
        topic: pairs[0].source.topic.clone(),
        complete_at: is_complete
            .then_some(at)
            .or_else(|| earlier.filter(|(_, ends)| holds(ends)).map(|(at, _)| at).max()),
        seen_at: is_seen.then_some(at).or(stored.map(|(_, at)| at)),
        waiting: None,
        deleted: 0,
        offsets: None,
    }
}

fn unreadable(pairs: &[PartitionPair], is_alive: bool) -> Option<Finding> {
    if let Some(pair) = pairs.iter().find(|pair| pair.has_no_target() && pair.map.is_none()) {
        let finding = Finding::new(FindingKind::Blocked, format!("the target has no {} yet", pair.target));
        return Some(
            finding.remedy("it is made within `refresh.topics.interval.seconds`, or `tain status` says why not"),
        );
    }
    let mut errors = pairs.iter().flat_map(|pair| {
        let on_source = pair.source_log.as_ref().err().filter(|_| is_alive);
        on_source.into_iter().chain(pair.target_log.as_ref().err())
    });
    Some(Finding::new(FindingKind::Blocked, errors.next()?).remedy("see `tain status`"))
}

fn behind(loss: &TopicLoss, now: u64, max_age: Duration) -> Option<Finding> {
    let cause = match loss.complete_at {
        None => "its copy has never been seen to be complete".to_owned(),
        Some(then) if Duration::from_millis(now.saturating_sub(then)) <= max_age || loss.seen_at == Some(then) => {
            return None;
        }
        Some(then) => {
            format!("its copy was last complete {}, which is over {}", ago(then, now), age(max_age.as_secs()))
        }
    };
    Some(Finding::new(FindingKind::Behind, cause).remedy("see `tain lag`"))
}

/// `seen_at` says of each topic that should be copied when its connector last stored its ends.
fn stopped_mirror(mirror: &FlowAdmin, seen_at: &[Option<u64>], now: u64) -> Option<Finding> {
    let is_old = |at: u64| Duration::from_millis(now.saturating_sub(at)) > MISSED_ROUNDS * WATERMARK_INTERVAL;
    let cause = match seen_at.iter().flatten().min() {
        None if seen_at.is_empty() => return None,
        None => "no source connector of Tain's has reported on these topics".to_owned(),
        Some(&oldest) if is_old(oldest) => {
            format!("the source connector last looked at {} {}", mirror.source.alias(), ago(oldest, now))
        }
        Some(_) => return None,
    };
    Some(Finding::new(FindingKind::MirrorDown, cause).remedy("start or resume the mirror; see `tain status`"))
}
