//! Finds the flow's map topic, which says when a failover has taken the target, and runs the rounds.

use async_trait::async_trait;
use tain_connector::{Failure, Task, TaskContext};
use tain_mirror::schemas::SchemaSettings;
use tain_mirror::state::MapLocator;
use tain_mirror::state::origins::MapTopics;

use super::rounds::SchemaRounds;

pub(super) struct SchemaTask(pub Option<SchemaSettings>);

#[async_trait]
impl Task for SchemaTask {
    async fn run(self: Box<Self>, context: TaskContext) -> Result<(), Failure> {
        if let Some(settings) = &self.0 {
            let (maps, context) = (&MapTopics::of_process(), &context);
            let locator = MapLocator::new(&settings.topics.flow, maps)?;
            let work = |flow| async move {
                SchemaRounds::new(settings, maps.map(&flow)?, context).run().await;
                Ok::<_, Failure>(())
            };
            let rounds = locator.follow(&settings.topics.flow, (&context.deployment, &context.reporter), work);
            context.stop.run_until_cancelled(rounds).await.transpose()?;
        }
        context.stop.cancelled().await;
        Ok(())
    }
}
