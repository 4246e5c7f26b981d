//! Holds an operator's seek against the log as it is when the order is obeyed, which may be days later.

use std::collections::BTreeMap;

use tain_kafka::admin::Outcomes;
use tain_kafka::{Metadata, TopicPartition};

use super::OpenRequest;
use crate::copy::context::CopyContext;
use crate::flow::differ;
use crate::state::EpochEnds;
use crate::state::map::Seek;

/// Each partition's standing order. One that names an offset of a log that is gone goes back to where the logs part.
pub(super) async fn standing(
    context: &CopyContext,
    requests: &[OpenRequest],
    source: &Metadata,
) -> Outcomes<TopicPartition, Seek> {
    let order = |OpenRequest { route, .. }: &OpenRequest| {
        let state = context.map.state();
        let is_obeyed = |seek: &&Seek| state.map(route).is_some_and(|map| map.seek == Some(seek.id));
        Some((route.source.clone(), state.seek(&route.source).filter(|seek| !is_obeyed(seek))?.clone()))
    };
    let orders = BTreeMap::from_iter(requests.iter().filter_map(order));
    let epochs = orders.iter().filter_map(|(partition, seek)| Some((partition.clone(), seek.leader_epoch?)));
    let ends = EpochEnds::ask(&context.source, source, Vec::from_iter(epochs)).await;
    let held = |(partition, seek): (TopicPartition, Seek)| {
        let offset = match differ(seek.topic_id, source.topic_id(&partition.topic)) {
            true => Ok(0),
            false => ends.intact_to(&partition, seek.offset, seek.leader_epoch.unwrap_or(-1)),
        };
        if let Some(offset) = offset.as_ref().ok().filter(|offset| **offset < seek.offset) {
            let ordered = seek.offset;
            tracing::warn!(
                "partition {partition}: the source has lost its records from offset {offset} on since `tain seek` \
                 asked for {ordered}, so no later one is passed over"
            );
        }
        (partition, offset.map(|offset| Seek { offset, ..seek }))
    };
    orders.into_iter().map(held).collect()
}
