//! Notes the deletion of a source topic that has no id, since nothing else tells it from the next one of its name.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_kafka::{Metadata, epoch_millis};
use uuid::Uuid;

use super::context::TopicContext;
use super::retirement::missing;
use crate::state::map::{Key, MapError, Seek};

/// The topics that the last round found missing. A broker that has just started may not know of every topic.
#[derive(Default)]
pub(super) struct DeletionWatch(BTreeSet<Arc<str>>);

impl DeletionWatch {
    /// `source` lists every topic.
    pub async fn look(&mut self, context: &TopicContext, source: &Metadata) -> Result<(), MapError> {
        let unlisted = {
            let state = context.map.state();
            let unlisted = state.maps().filter(|(route, map)| {
                let is_noted =
                    state.seek(&route.source).is_some_and(|seek| seek.is_new_topic && map.seek != Some(seek.id));
                map.source_id.is_none() && !source.topics.contains_key(&route.source.topic) && !is_noted
            });
            BTreeSet::from_iter(unlisted.map(|(route, _)| route.source.clone()))
        };
        let topics = BTreeSet::from_iter(unlisted.iter().map(|partition| partition.topic.clone()));
        let now = if topics.is_empty() { topics } else { missing(&context.source, Vec::from_iter(topics)).await? };
        let before = std::mem::replace(&mut self.0, now);
        let deleted = unlisted.into_iter().filter(|it| before.contains(&it.topic) && self.0.contains(&it.topic));
        let order =
            || Seek { id: Uuid::new_v4(), at: epoch_millis().unsigned_abs(), is_new_topic: true, ..Seek::default() };
        let orders = Vec::from_iter(deleted.map(|partition| Key::Seek(partition).with(&order())));
        if !orders.is_empty() {
            context.prepare_to_write().await?;
        }
        context.map.write(&orders).await
    }
}
