//! Keeps the heartbeats topic, and asks for the one task that writes it.

use async_trait::async_trait;
use tain_connector::{Connector, ConnectorContext, Failure, Props};
use tain_mirror::flow::{HEARTBEATS_TOPIC, Side};
use tain_mirror::topics::InternalTopic;

use super::settings::HeartbeatSettings;

pub(super) struct HeartbeatConnector(pub HeartbeatSettings);

#[async_trait]
impl Connector for HeartbeatConnector {
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure> {
        let HeartbeatSettings { flow, interval, replication_factor } = self.0;
        let run_tasks = |count| context.tasks.send_replace(Some(vec![Props::new(); count]));
        if interval.is_none() {
            run_tasks(0);
            return Ok(());
        }
        // The task writes through the worker, so it can work without the admin client, as in Java.
        match flow.admin(Side::Target, "heartbeats-target-admin") {
            Ok(target) => {
                let topic = InternalTopic::as_routed(
                    replication_factor.internal_topic(HEARTBEATS_TOPIC),
                    &flow,
                    &*context.pipeline,
                );
                let mut topic = InternalTopic::new(&target, topic, &flow, &context.reporter);
                // Before the first write, or a broker that creates topics by itself would choose the shape.
                topic.try_to_create(&context.lease).await;
                run_tasks(1);
                topic.keep(&context.lease).await;
            }
            Err(error) => {
                tracing::warn!("not creating the topic {HEARTBEATS_TOPIC}: {error}");
                run_tasks(1);
            }
        }
        Ok(())
    }
}
