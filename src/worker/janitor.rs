//! The leader's removal of statuses that have no config, which a dead worker leaves behind.

use std::time::Duration;

use tokio::time::sleep;

use super::runtime::{Runtime, exists};
use crate::store::{StatusRecord, StoreError};

/// On top of the time that a task may take to stop, within which its owner removes its status.
const GRACE: Duration = Duration::from_secs(3);

/// Never returns.
pub(super) async fn run(runtime: &Runtime) {
    let (mut configs, mut view) = (runtime.stores.configs.watch(), runtime.view.clone());
    let mut statuses = runtime.stores.statuses.watch();
    loop {
        let suspects = tombstones(runtime);
        if suspects.is_empty() {
            tokio::select! {
                Ok(()) = configs.changed() => continue,
                Ok(()) = statuses.changed() => continue,
                Ok(()) = view.changed() => continue,
            }
        }
        sleep(runtime.settings.stop_timeout.saturating_add(GRACE)).await;
        if let Err(error) = sweep(runtime, &suspects).await {
            tracing::warn!("old statuses stay for now: {error}");
        }
    }
}

async fn sweep(runtime: &Runtime, suspects: &[StatusRecord]) -> Result<(), StoreError> {
    runtime.stores.configs.read_to_end().await?;
    let mut confirmed = tombstones(runtime);
    confirmed.retain(|tombstone| suspects.contains(tombstone));
    runtime.stores.statuses.write(&confirmed).await
}

fn tombstones(runtime: &Runtime) -> Vec<StatusRecord> {
    if !runtime.view.borrow().leading {
        return Vec::new();
    }
    let (configs, statuses) = (runtime.stores.configs.state(), runtime.stores.statuses.state());
    let jobs = statuses.jobs().filter(|job| !exists(&configs, job));
    let deleted = statuses.topics().keys().filter(|connector| configs.connector(connector).is_none());
    jobs.map(|job| StatusRecord::Job { job: job.clone(), status: None })
        .chain(deleted.flat_map(|connector| statuses.topic_tombstones(connector)))
        .collect()
}
