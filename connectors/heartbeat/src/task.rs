//! Writes a heartbeat at each interval.

use std::time::Duration;

use async_trait::async_trait;
use tain_connector::problems::{Diagnosis, ProblemKind, Subject};
use tain_connector::{Failure, StoredOffset, Task, TaskContext};
use tain_kafka::epoch_millis;
use tain_mirror::flow::formats::{self, Heartbeat, positions};
use tain_mirror::flow::{FlowSettings, HEARTBEATS_TOPIC};
use tokio::time::MissedTickBehavior;

use super::metrics::HeartbeatMetrics;
use super::settings::HeartbeatSettings;

pub(super) struct HeartbeatTask(pub HeartbeatSettings);

#[async_trait]
impl Task for HeartbeatTask {
    async fn run(self: Box<Self>, context: TaskContext) -> Result<(), Failure> {
        if let Some(interval) = self.0.interval {
            context.stop.run_until_cancelled(keep_beating(&self.0.flow, interval, &context)).await;
        }
        context.stop.cancelled().await;
        Ok(())
    }
}

async fn keep_beating(flow: &FlowSettings, interval: Duration, context: &TaskContext) {
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let metrics = HeartbeatMetrics::register(flow, context);
    let mut offset_is_stored = false;
    loop {
        ticks.tick().await;
        if *context.paused.borrow() || context.lease.held().is_none() {
            continue;
        }
        let mut outcome = beat(flow, context).await.inspect(|()| metrics.emitted());
        if outcome.is_ok() && !offset_is_stored {
            outcome = store_offset(flow, context).await;
            offset_is_stored = outcome.is_ok();
        }
        let unwritten = outcome.err().map(|failure| Diagnosis::new(ProblemKind::NotWritten, failure));
        context.reporter.update(Subject::job("heartbeats"), unwritten);
    }
}

async fn beat(flow: &FlowSettings, context: &TaskContext) -> Result<(), Failure> {
    let (source_alias, target_alias) = (flow.source_alias.clone(), flow.target_alias.clone());
    let beat = Heartbeat { source_alias, target_alias, timestamp: epoch_millis() };
    context.sink.send(vec![formats::record(HEARTBEATS_TOPIC, beat.timestamp, beat.key(), beat.value())]).await
}

/// Nothing reads this offset back, but tools expect the offsets API to list it.
async fn store_offset(flow: &FlowSettings, context: &TaskContext) -> Result<(), Failure> {
    let partition = positions::heartbeat_partition(&flow.source_alias, &flow.target_alias);
    let offset = StoredOffset { fields: positions::offset(0), provenance: None };
    context.offsets.commit(vec![(partition, Some(offset))]).await
}
