//! Creates a connector's own topic, and again if it is deleted.

use std::time::Duration;

use tain_connector::problems::{Reporter, RetriedJob, Subject};
use tain_connector::{Lease, Pipeline};
use tain_kafka::Client;
use tain_kafka::admin::NewTopic;

use crate::flow::FlowSettings;

const LOOK_EVERY: Duration = Duration::from_secs(10);

pub struct InternalTopic {
    client: Client,
    topic: NewTopic,
    job: RetriedJob,
}

impl InternalTopic {
    /// `topic` under the name that the connector's transforms give its records' topic, unless that is the worker's to make.
    pub fn as_routed(topic: NewTopic, flow: &FlowSettings, pipeline: &dyn Pipeline) -> NewTopic {
        let plan = pipeline.plan(&topic.name).ok().filter(|_| !flow.worker_creates_topics);
        let routed = plan.and_then(|plan| plan.topic().map(Into::into));
        NewTopic { name: routed.unwrap_or_else(|| topic.name.clone()), ..topic }
    }

    pub fn new(client: &Client, topic: NewTopic, flow: &FlowSettings, reporter: &Reporter) -> Self {
        let job = RetriedJob::new(
            Subject::Job(format!("topic {} on {}", topic.name, client.alias()).into()),
            flow.admin_timeout,
            reporter,
        );
        Self { client: client.clone(), topic, job }
    }

    /// Whether the topic exists now. If it does not, the reason has been reported.
    pub async fn try_to_create(&mut self, lease: &Lease) -> bool {
        lease.clone().acquired().await;
        self.job.attempt(self.client.ensure_topic(&self.topic)).await.is_some()
    }

    /// Never returns.
    pub async fn keep(&mut self, lease: &Lease) {
        loop {
            if self.try_to_create(lease).await {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }
}
