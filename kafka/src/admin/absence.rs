//! Makes sure that a topic is missing. A broker that was cut off from its controller answers from what it knew before.

use std::slice;
use std::sync::Arc;

use futures::future::try_join_all;

use crate::{Client, Error, ErrorCode, Metadata, Result};

impl Client {
    /// Fails, for now, unless every broker answers that it has no such topic for us.
    pub async fn confirm_absence(&self, topic: &Arc<str>) -> Result<()> {
        let brokers = self.metadata(Some(&[])).await?.brokers;
        let ask = async |broker| Metadata::request(&self.connection(broker).await?, Some(slice::from_ref(topic))).await;
        let is_missing = |answer: &Metadata| {
            let code = answer.topics.get(topic).map_or(Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), |it| it.error);
            code.is_some_and(|code| code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION || code.is_authorization())
        };
        if try_join_all(Vec::from_iter(brokers.into_keys().map(ask))).await?.iter().all(is_missing) {
            return Ok(());
        }
        let cause = format!("its brokers disagree on whether {topic} exists");
        Err(Error::Unreachable { place: self.alias().to_owned(), cause })
    }
}
