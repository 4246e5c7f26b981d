//! Makes room on the source and runs the copy engine towards it, for one restore.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join;
use tain_connector::problems::Reporter;
use tain_connector::{AssignmentStamp, Failure, Lease, OffsetStore, Pipeline};
use tain_kafka::Budget;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::purpose::Restoring;
use crate::copy::{CopyControls, CopyEngine, CopyOptions, Share};
use crate::flow::{ClientKind, Side, SourceSettings};
use crate::schemas::Gate;
use crate::state::origins::MapTopics;
use crate::topics::{ReadyPartitions, TopicOptions, keep_topics};

/// Progress shows in the stored map, so it is stored often.
const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct RestoreRunner {
    /// Of the flow from the target to the source.
    pub settings: SourceSettings,
    pub pipeline: Arc<dyn Pipeline>,
    pub purpose: Restoring,
    pub assignment: AssignmentStamp,
    pub offsets: Arc<dyn OffsetStore>,
    pub buffer_bytes: usize,
    pub reporter: Reporter,
}

impl RestoreRunner {
    /// Copies until `stop`, and then drains, commits and releases its claims.
    pub async fn run(self, gate: Option<Arc<dyn Gate>>, stop: CancellationToken) -> Result<(), Failure> {
        let Self { settings, pipeline, purpose, assignment, offsets, buffer_bytes, reporter } = self;
        // No leader gives this work to another. Claims alone keep two writers apart.
        let (lease, maps) = (Lease::permanent(assignment), MapTopics::default());
        let topics = TopicOptions {
            settings: settings.clone(),
            pipeline: pipeline.clone(),
            worker_topics: Arc::default(),
            assigned: Vec::new(),
            lineages: Restoring::lineages,
            lease: lease.clone(),
            reporter: reporter.clone(),
        };
        let options = CopyOptions {
            producer: settings.flow.client(Side::Target, ClientKind::Producer, "restore")?,
            settings,
            purpose: Arc::new(purpose),
            owner: None,
            task: 0,
            lease,
            offsets,
            commit_interval: COMMIT_INTERVAL,
            exactly_once: None,
            pipeline,
            destinations: None,
            budget: Budget::new(buffer_bytes),
            reporter,
        };
        let (share, (ready, mut ready_seen)) = (watch::Sender::new(Share::default()), watch::channel(None));
        let controls = CopyControls { share: share.subscribe(), paused: watch::channel(false).1, stop: stop.clone() };
        // The engine starts with no partition, and gets each once the source has room for it.
        let passing_on = async {
            while ready_seen.changed().await.is_ok() {
                let partitions = ready_seen
                    .borrow_and_update()
                    .iter()
                    .flat_map(|ready: &ReadyPartitions| &ready.partitions)
                    .cloned()
                    .collect();
                share.send_replace(Share { partitions, bytes_per_second: None });
            }
        };
        let overdue = stop.cancelled().then(|()| tokio::time::sleep(STOP_TIMEOUT));
        let mut engine = CopyEngine::new(options, &maps)?;
        gate.into_iter().for_each(|gate| engine.wait_at(gate));
        tokio::select! {
            outcome = engine.run(controls) => outcome,
            (Err(error), ()) = join(keep_topics(topics, &maps, ready), passing_on) => Err(error.into()),
            () = overdue => Err(Failure::new(format!("its last position was not stored within {STOP_TIMEOUT:?}"))),
        }
    }
}
