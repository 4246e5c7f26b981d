//! Runs the copy engine on the partitions that the task's config lists.

use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::{Deployment, Failure, Props, Task, TaskContext};
use tain_mirror::copy::{CopyControls, CopyEngine, CopyOptions, Mirroring, Share};
use tain_mirror::flow::formats::assigned_partitions;
use tain_mirror::flow::{ReplicationFactor, SourceSettings};
use tain_mirror::schemas::{SchemaGate, SchemaSettings};
use tain_mirror::state::map::Owner;
use tain_mirror::state::origins::MapTopics;
use tain_mirror::state::{FINDING_THE_MAP, MapLocator, MapWriter};
use tokio::sync::watch;

use super::metrics::SourceMetrics;
use super::placement::rate_limit;

pub(super) struct SourceTask(SourceSettings);

impl SourceTask {
    pub fn new(config: &Props) -> Result<Self, Failure> {
        assigned_partitions(config)?;
        Ok(Self(SourceSettings::parse(config)?))
    }

    fn share(&self, config: &Props) -> Result<Share, Failure> {
        Ok(Share {
            partitions: assigned_partitions(config)?,
            bytes_per_second: self.0.rate_limit.map(|limit| rate_limit::of_task(limit, config)),
        })
    }

    fn options(&self, context: &TaskContext) -> CopyOptions {
        let Deployment { group, offsets_topic, kafka_cluster_id } = &context.deployment;
        let mut settings = self.0.clone();
        settings.map_replication_factor = ReplicationFactor::up_to(context.offsets_replication_factor);
        CopyOptions {
            settings,
            purpose: Arc::new(Mirroring),
            owner: Some(Owner {
                connector: context.connector.as_str().into(),
                group: group.as_str().into(),
                offsets_topic: Arc::clone(offsets_topic),
                cluster: kafka_cluster_id.as_str().into(),
            }),
            task: context.index,
            lease: context.lease.clone(),
            offsets: Arc::clone(&context.offsets),
            commit_interval: context.commit_interval,
            producer: context.producer.clone(),
            exactly_once: context.exactly_once.clone(),
            pipeline: Arc::clone(&context.pipeline),
            destinations: Some(Arc::clone(&context.destinations)),
            budget: context.budget.clone(),
            reporter: context.reporter.clone(),
        }
    }

    async fn follow_config(
        &self,
        mut config: watch::Receiver<Props>,
        share: &watch::Sender<Share>,
    ) -> Result<(), Failure> {
        while config.changed().await.is_ok() {
            share.send_replace(self.share(&config.borrow_and_update())?);
        }
        Ok(())
    }
}

#[async_trait]
impl Task for SourceTask {
    async fn run(self: Box<Self>, mut context: TaskContext) -> Result<(), Failure> {
        let (mut options, maps) = (self.options(&context), MapTopics::of_process());
        let TaskContext { connector, deployment, lease, reporter, stop, .. } = &context;
        let writer =
            MapWriter { connector, deployment, factor: options.settings.map_replication_factor, lease, reporter };
        let locator = MapLocator::new(&self.0.flow, &maps)?;
        if stop
            .run_until_cancelled(locator.register(&mut options.settings.flow, &writer, FINDING_THE_MAP))
            .await
            .is_none()
        {
            return Ok(());
        }
        let mut engine = CopyEngine::new(options, &maps)?;
        if let Some(schemas) = SchemaSettings::parse(&context.config.borrow())?.filter(|it| it.is_ordered) {
            engine.wait_at(SchemaGate::of_process(&schemas, &context.pipeline));
        }
        drop(locator);
        context.reporter.set_metrics(Arc::new(SourceMetrics::new(&self.0.flow, &context, engine.status())));
        context.reporter.set_inspector(engine.status());
        let share = watch::Sender::new(self.share(&context.config.borrow_and_update())?);
        let controls = CopyControls { share: share.subscribe(), paused: context.paused, stop: context.stop };
        tokio::select! {
            outcome = engine.run(controls) => outcome,
            Err(failure) = self.follow_config(context.config, &share) => Err(failure),
        }
    }
}
