//! Finds what the target keeps after the source has deleted it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, ErrorCode, Metadata};

use super::{FlowAdmin, describe_logs};

/// Copies whose originals are gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orphan {
    pub topic: Arc<str>,
    pub target_topic: Arc<str>,
    /// Otherwise the source has deleted only the start of its logs.
    pub is_topic_deleted: bool,
    /// Fewer are left where the copy is compacted.
    pub records: u64,
}

/// Among the mapped topics that `takes` picks. `listing` has every topic of the source.
pub(crate) async fn find_orphans(
    mirror: &FlowAdmin,
    listing: &Metadata,
    takes: impl Fn(&Arc<str>) -> bool,
) -> Result<Vec<Orphan>, Error> {
    let routes = Vec::from_iter(mirror.map.state().maps().map(|(route, _)| route.clone()));
    let routes = routes.into_iter().filter(|route| {
        !route.target.is_empty()
            && takes(&route.source.topic)
            && !mirror.flow().policy.is_heartbeats(&route.source.topic)
    });
    let (listed, unlisted): (Vec<_>, Vec<_>) = routes.partition(|it| listing.topics.contains_key(&it.source.topic));
    let mut names = Vec::from_iter(unlisted.iter().map(|route| route.source.topic.clone()));
    names.dedup();
    let (originals, by_name, copies) = tokio::try_join!(
        describe_logs(&mirror.source, listed.iter().map(|route| route.source.clone()), Isolation::ReadUncommitted),
        // A listing also leaves out what we may not describe.
        mirror.source.metadata(Some(&names)),
        describe_logs(
            &mirror.target,
            listed.iter().chain(&unlisted).map(|it| it.target_partition()),
            Isolation::ReadUncommitted
        ),
    )?;
    let is_deleted =
        |topic| by_name.topics.get(topic).is_some_and(|it| it.error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    let (state, mut orphans) = (mirror.map.state(), BTreeMap::new());
    for route in listed.iter().chain(&unlisted) {
        let (Some(map), Ok(copy)) = (state.map(route), &copies[&route.target_partition()]) else { continue };
        let (topic, is_topic_deleted) = (&route.source.topic, is_deleted(&route.source.topic));
        let original =
            originals.get(&route.source).and_then(|log| log.as_ref().ok().filter(|it| it.is_of(map.source_id)));
        let kept_from = original.and_then(|log| map.runs.translate(log.start)).map_or(copy.start, |it| it.offset);
        let with_original = if is_topic_deleted { 0 } else { map.copies_from(kept_from.max(copy.start)) };
        let records = map.copies_from(copy.start).abs_diff(with_original);
        if copy.is_of(map.target_id) && (is_topic_deleted || records > 0) {
            let none =
                Orphan { topic: topic.clone(), target_topic: route.target.clone(), is_topic_deleted, records: 0 };
            orphans.entry((topic, &route.target)).or_insert(none).records += records;
        }
    }
    Ok(orphans.into_values().collect())
}
