//! Stores the recovery points of a task's stateful applications, beside its rounds, which a slow sample must not hold up.

use std::time::Duration;

use tain_connector::TaskContext;
use tain_connector::problems::{Diagnose, ProblemSet, RetriedJob, Subject};
use tain_mirror::flow::{CheckpointSettings, formats};
use tain_mirror::groups::{Groups, PointKeeper};
use tain_mirror::state::map::MapError;

/// However seldom the rounds are.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn keep(groups: &Groups, context: &TaskContext) {
    let CheckpointSettings { flow, emit_checkpoints, sync_groups, .. } = &groups.context.settings;
    let interval = emit_checkpoints.iter().chain(sync_groups).copied().fold(LONGEST_INTERVAL, Duration::min);
    let mut job = RetriedJob::new(Subject::job("recovery points"), flow.admin_timeout, &context.reporter);
    let (map, mut keeper) = (&groups.context.map, PointKeeper::new(groups));
    let mut problems = ProblemSet::new(&context.reporter);
    let may_write = || !*context.paused.borrow() && context.lease.held().is_some() && map.is_present();
    loop {
        tokio::time::sleep(interval).await;
        let assigned = if may_write() { formats::assigned_groups(&context.config.borrow()) } else { continue };
        let round = async {
            let round = keeper.round(&assigned).await?;
            if may_write() {
                map.write(&round.records).await?;
            }
            Ok::<_, MapError>(round.failures)
        };
        if let Some(failures) = job.attempt(round).await {
            for (group, error) in failures {
                problems.raise(Subject::Job(format!("recovery points of {group}").into()), error.diagnosis());
            }
            problems.end_round(|_| true);
        }
    }
}
