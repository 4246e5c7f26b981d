//! Creates a connector's own topic, for as long as that takes.

use tain_connector::ConnectorContext;
use tain_kafka::Client;
use tain_kafka::admin::NewTopic;

use crate::FlowSettings;
use crate::rounds::Job;

pub(crate) struct InternalTopic {
    client: Client,
    topic: NewTopic,
    job: Job,
}

impl InternalTopic {
    pub fn new(client: &Client, topic: NewTopic, flow: &FlowSettings, context: &ConnectorContext) -> Self {
        let job = Job::new(format!("topic {} on {}", topic.name, client.alias()), flow, &context.reporter);
        Self { client: client.clone(), topic, job }
    }

    /// Whether the topic exists now. If it does not, the reason has been reported.
    pub async fn try_to_create(&mut self, context: &ConnectorContext) -> bool {
        context.lease.clone().acquired().await;
        self.job.attempt(self.client.ensure_topic(&self.topic)).await.is_some()
    }

    pub async fn create(&mut self, context: &ConnectorContext) {
        while !self.try_to_create(context).await {}
    }
}
