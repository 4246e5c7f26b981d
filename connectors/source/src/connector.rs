//! Keeps the flow's topics, and deals their partitions out to tasks.

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::OptionFuture;
use tain_connector::{Connector, ConnectorContext, Failure, Props};
use tain_kafka::TopicPartition;
use tain_mirror::flow::{Dealing, ReplicationFactor, SourceSettings, Work, keep_dealt, log_warnings};
use tain_mirror::lag::WatermarkObserver;
use tain_mirror::state::origins::MapTopics;
use tain_mirror::state::{MapLocator, MapWriter};
use tain_mirror::topics::{DISCOVERY, TopicOptions, keep_topics, mirror_lineages};
use tokio::sync::watch;

use super::placement::Placement;

pub(super) struct SourceConnector {
    pub config: Props,
    pub settings: SourceSettings,
}

#[async_trait]
impl Connector for SourceConnector {
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure> {
        let Self { config, mut settings } = *self;
        if !settings.flow.enabled {
            context.tasks.send_replace(Some(Vec::new()));
            return Ok(());
        }
        log_warnings(&config, |key| !key.starts_with("groups"));
        settings.map_replication_factor = ReplicationFactor::up_to(context.offsets_replication_factor);
        let (maps, name) = (MapTopics::of_process(), settings.name.clone());
        let ConnectorContext { deployment, lease, reporter, .. } = &context;
        let writer =
            MapWriter { connector: &name, deployment, factor: settings.map_replication_factor, lease, reporter };
        let locator = MapLocator::new(&settings.flow, &maps)?;
        locator.register(&mut settings.flow, &writer, DISCOVERY).await;
        let (ready, ready_seen) = watch::channel(None);
        let placement = Placement::new(&settings, &context);
        let dealing = Dealing { with_count: settings.rate_limit.is_some(), by_load: placement.is_some() };
        let watermarks = WatermarkObserver::new(&settings, &maps)?;
        let options = TopicOptions {
            settings,
            pipeline: context.pipeline.clone(),
            worker_topics: context.worker_topics.clone(),
            assigned: context.previous_tasks.iter().flat_map(TopicPartition::listed_in).collect(),
            lineages: mirror_lineages,
            lease: context.lease.clone(),
            reporter: context.reporter.clone(),
        };
        tokio::try_join!(
            keep_topics(options, &maps, ready),
            watermarks.run(ready_seen.clone(), &*context.task_reports, lease).map(Ok),
            keep_dealt(ready_seen, &context, dealing).map(Ok),
            OptionFuture::from(placement.map(Placement::run)).map(Ok),
            locator.keep_registered(&writer).map(Ok)
        )?;
        Ok(())
    }
}
