//! Deletes topics and groups.

use std::sync::Arc;

use kafka_protocol::messages::{DeleteGroupsRequest, DeleteTopicsRequest};

use super::Outcomes;
use super::routing::{Controller, Coordinator};
use crate::connection::text;
use crate::{Client, ErrorCode};

impl Client {
    /// One that does not exist counts as deleted. Brokers may list it for a moment longer.
    pub async fn delete_topics(&self, topics: &[Arc<str>]) -> Outcomes<Arc<str>, ()> {
        self.routed(Controller, topics.iter().cloned(), |controller, names| async move {
            let request = DeleteTopicsRequest::default()
                .with_topic_names(names.iter().map(|name| text(name)).collect())
                .with_timeout_ms(self.broker_timeout_ms());
            let outcomes = controller.call(request).await?.responses.into_iter().filter_map(|topic| {
                let name = Arc::<str>::from(topic.name?.as_str());
                let code = unless(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, topic.error_code);
                let checked = controller.check(code, topic.error_message.as_deref(), || format!("delete {name}"));
                Some((name, checked))
            });
            Ok(outcomes.collect())
        })
        .await
    }

    /// One that does not exist counts as deleted, and one with members is refused.
    pub async fn delete_groups(&self, groups: &[String]) -> Outcomes<String, ()> {
        self.routed(Coordinator::Group, groups.iter().cloned(), |coordinator, names| async move {
            let request = DeleteGroupsRequest::default().with_groups_names(names.iter().map(|it| text(it)).collect());
            let outcomes = coordinator.call(request).await?.results.into_iter().map(|group| {
                let (name, code) =
                    (group.group_id.to_string(), unless(ErrorCode::GROUP_ID_NOT_FOUND, group.error_code));
                let checked = coordinator.check(code, None, || format!("delete group {name}"));
                (name, checked)
            });
            Ok(outcomes.collect())
        })
        .await
    }
}

fn unless(harmless: ErrorCode, code: i16) -> i16 {
    if ErrorCode::from_wire(code) == Some(harmless) { 0 } else { code }
}
