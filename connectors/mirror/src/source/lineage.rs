//! Records in the map topic where each target topic's records come from, before that topic is made.

use std::collections::BTreeMap;

use tain_kafka::Metadata;

use super::LeftOut;
use super::connector::Mirror;
use super::loops::{Handicap, Verdict};
use super::survey::Survey;
use crate::offset_map::{Deletions, Feed, Key, Lineage, MapError};
use crate::origins;

/// Reads the map topic to its end, creating it if there is anything to record. The tasks report a refusal.
pub(super) async fn open_map(mirror: &Mirror, survey: &Survey) -> Result<Option<Handicap>, MapError> {
    let Mirror { map, settings, context, .. } = mirror;
    if !map.is_present() && !survey.mirrored.is_empty() {
        context.lease.clone().acquired().await;
        match map.create(settings.map_replication_factor).await {
            Err(error) if error.code().is_some() && !error.is_retriable() => {}
            outcome => outcome?,
        }
    }
    map.catch_up().await?;
    Ok((!map.is_present()).then_some(Handicap::NoMap))
}

/// Writes what has changed, and ends the connector's lineages of topics that it no longer copies there.
pub(super) async fn record(mirror: &Mirror, verdicts: &[(Feed, Verdict)], source: &Metadata) -> Result<(), MapError> {
    let Mirror { map, settings, context, .. } = mirror;
    let targets: BTreeMap<_, _> = verdicts.iter().map(|(feed, _)| (&feed.topic, &feed.target)).collect();
    let is_over = |feed: &Feed, lineage: &Lineage| match targets.get(&feed.topic) {
        _ if lineage.connector != settings.name || settings.restoring => false,
        Some(target) => **target != feed.target,
        None => settings.select(&feed.topic) == Err(LeftOut::Filtered),
    };
    let unmarked: Vec<_> = verdicts.iter().filter(|(feed, _)| !mirror.is_marked(&feed.topic)).collect();
    let records = {
        let state = map.state();
        // Of two connectors that select a topic, the one whose task opens it puts its name there.
        let is_recorded = |feed, ours: &Lineage| {
            state
                .origins()
                .lineage(feed)
                .is_some_and(|it| *it == Lineage { connector: it.connector.clone(), ..ours.clone() })
        };
        let changed = unmarked.into_iter().filter(|(feed, verdict)| !is_recorded(feed, &verdict.lineage));
        let changed = changed.map(|(feed, verdict)| Key::Origin(feed.clone()).with(&verdict.lineage));
        let is_ours = |connector: &str| connector == settings.name && !settings.restoring;
        // First, since a new topic's lineage could make a rebuilt source look healthy.
        let deletions = Deletions::new(&state, source, &settings.flow.policy).changes(is_ours);
        deletions.into_iter().chain(changed).chain(origins::endings(&state, is_over)).collect::<Vec<_>>()
    };
    if !records.is_empty() {
        context.lease.clone().acquired().await;
    }
    match map.write(&records).await {
        // The tasks then go without the map, and say so.
        Err(MapError::Kafka(error)) if error.code().is_some_and(|code| code.is_authorization()) => Ok(()),
        outcome => outcome,
    }
}
