//! Which topics the source connector would mirror, worked out as it would but with no write.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Pipeline;
use tain_connector::problems::Diagnosis;
use tain_kafka::admin::NewTopic;
use tain_kafka::{Client, Metadata};

use super::creation::plan_copies;
use super::own_copies;
use super::selection::TopicSelection;
use crate::flow::SourceSettings;
use crate::state::loops::{LoopGuard, UnmarkedReason};
use crate::state::map::{MapError, MapState, MapTopic};
use crate::state::origins::{ClusterMaps, MapTopics};

#[derive(Debug, Default)]
pub struct Preview {
    /// By source topic.
    pub mirrored: BTreeMap<Arc<str>, PreviewedTopic>,
    /// Topics that the filters select, and that would be left out all the same.
    pub refused: BTreeMap<Arc<str>, Diagnosis>,
    /// The copies that the target lacks, but for those whose sources' configs cannot be read.
    pub to_create: Vec<NewTopic>,
}

#[derive(Debug)]
pub struct PreviewedTopic {
    /// `None` where a transform picks a topic for each record.
    pub target: Option<Arc<str>>,
    pub two_way: bool,
}

impl Preview {
    /// `worker` lists the topics of the worker that would run the connector.
    pub fn refuse_worker_topics(&mut self, worker: &Metadata, source: &Metadata) {
        let refusals = own_copies::worker_topics(worker, source).into_iter();
        self.refused.extend(refusals.filter(|(topic, _)| self.mirrored.remove(topic).is_some()));
    }
}

/// The listings are the source's and the target's, each of every topic. `map` is the flow's, as far as it can be read.
pub async fn preview(
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    (source, creator): (&Client, Option<&Client>),
    map: Option<&MapTopic>,
    [listing, target]: [&Metadata; 2],
    unmarked_reason: Option<UnmarkedReason>,
) -> Result<Preview, MapError> {
    let origins = ClusterMaps::new(source.clone(), MapTopics::default()).read_listed(Arc::new(listing.clone())).await?;
    let mut selection = TopicSelection::take(
        settings,
        pipeline,
        [listing, target],
        map.map(MapTopic::state).as_deref().unwrap_or(&MapState::default()),
    );
    let examined =
        selection.check_loops(&mut LoopGuard::new(settings, source), &origins, target, None, unmarked_reason).await?;
    let missing = Vec::from_iter(selection.shortfalls(target).into_iter().filter(|(_, shortfall)| !shortfall.exists));
    let planned = plan_copies(settings, source, creator, &missing).await.into_iter();
    let to_create = planned.filter_map(|(_, topic)| topic.ok()).collect();
    let two_way: BTreeMap<_, _> = examined.verdicts.into_iter().map(|(feed, it)| (feed.topic, it.two_way)).collect();
    let mirrored = selection.mirrored.into_iter().map(|(name, topic)| {
        let previewed = PreviewedTopic { target: topic.written, two_way: two_way.get(&name) == Some(&true) };
        (name, previewed)
    });
    Ok(Preview { mirrored: mirrored.collect(), refused: selection.refused, to_create })
}
