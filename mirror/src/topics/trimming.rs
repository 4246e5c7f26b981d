//! Keeps a map topic small where its cluster would not.

use std::time::Duration;

use tain_connector::config::split_list;
use tain_connector::problems::{RetriedJob, Subject};
use tain_kafka::Error;

use super::context::TopicContext;

/// About as many as fill the 16 MiB segment that a map topic has elsewhere.
const SPARE_RECORDS: i64 = 50_000;
/// A trim may have a gigabyte to read.
const PATIENCE: Duration = Duration::from_mins(30);

pub(super) async fn run(context: &TopicContext) {
    let Some(interval) = context.settings.refresh_topics else { return };
    let subject = Subject::Job(format!("trimming {}", context.map.name()).into());
    let mut job = RetriedJob::new(subject, PATIENCE, &context.reporter).every(interval);
    let mut keys = 0;
    loop {
        tokio::time::sleep(interval).await;
        if context.map.is_fresh() && context.map.is_present() && context.map.records_held() > SPARE_RECORDS + 2 * keys {
            match job.attempt(trim(context)).await {
                Some(Some(left)) => keys = left.try_into().unwrap_or(i64::MAX / 4),
                Some(None) => return,
                None => {}
            }
        }
    }
}

/// Gives how many keys are left, or `None` for a topic that its brokers are to compact.
async fn trim(TopicContext { map, lease, .. }: &TopicContext) -> Result<Option<usize>, Error> {
    let (client, topic) = (map.client(), &map.partition().topic);
    let configs = match client.describe_topic_configs(std::slice::from_ref(topic)).await.remove(topic).transpose() {
        Err(error) if !error.is_retriable() => None,
        outcome => outcome?,
    };
    let policy = configs.and_then(|mut configs| configs.remove("cleanup.policy")?.value).unwrap_or_default();
    if !split_list(&policy).any(|it| it == "delete") {
        return Ok(None);
    }
    lease.clone().acquired().await;
    let keys = client.trim(map.partition()).await?;
    tracing::debug!("trimmed {topic} to {keys} keys");
    Ok(Some(keys))
}
