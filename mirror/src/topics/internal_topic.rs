//! Creates a connector's own topic, for as long as that takes.

use tain_connector::Lease;
use tain_connector::problems::{Reporter, RetriedJob, Subject};
use tain_kafka::Client;
use tain_kafka::admin::NewTopic;

use crate::flow::FlowSettings;

pub struct InternalTopic {
    client: Client,
    topic: NewTopic,
    job: RetriedJob,
}

impl InternalTopic {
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

    pub async fn create(&mut self, lease: &Lease) {
        while !self.try_to_create(lease).await {}
    }
}
