//! Which topics the source connector would mirror, worked out as it would but with no write.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Pipeline;
use tain_kafka::{Client, Metadata};

use super::SourceSettings;
use super::loops::{Handicap, LoopGuard};
use super::survey::{Refusal, Survey};
use crate::Shared;
use crate::offset_map::MapError;
use crate::origins::ClusterMaps;

#[derive(Debug, Default)]
pub struct Preview {
    /// By source topic.
    pub mirrored: BTreeMap<Arc<str>, Prospect>,
    /// Topics that the filters select, and that would be left out all the same.
    pub refused: BTreeMap<Arc<str>, Refusal>,
}

#[derive(Debug)]
pub struct Prospect {
    /// `None` where a transform picks a topic for each record.
    pub target: Option<Arc<str>>,
    pub two_way: bool,
}

/// `listings` are the source's and the target's, each of every topic.
pub async fn preview(
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    source: &Client,
    [listing, target]: [&Metadata; 2],
    handicap: Option<Handicap>,
) -> Result<Preview, MapError> {
    let origins = ClusterMaps::new(source.clone(), Shared::default()).read_listed(Arc::new(listing.clone())).await?;
    let mut survey = Survey::take(settings, pipeline, listing, target);
    let examined = LoopGuard::new(settings, source).examine(&mut survey, &origins, target, None, handicap).await?;
    let two_way: BTreeMap<_, _> = examined.verdicts.into_iter().map(|(feed, it)| (feed.topic, it.two_way)).collect();
    let mirrored = survey.mirrored.into_iter().map(|(name, topic)| {
        let prospect = Prospect { target: topic.written, two_way: two_way.get(&name) == Some(&true) };
        (name, prospect)
    });
    Ok(Preview { mirrored: mirrored.collect(), refused: survey.refused })
}
