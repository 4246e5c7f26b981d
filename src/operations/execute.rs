//! Runs one order.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tain_kafka::epoch_millis;
use tain_mirror::operations::admin::CommandError;
use tain_mirror::operations::failback::fail_back;
use tain_mirror::operations::failover::{clean_up, drill, fail_over};
use tain_mirror::operations::moves::{MoveReport, MoveRequest};
use tain_mirror::operations::pause::set_paused;
use tain_mirror::operations::restore::{self, FailbackOptions, RestoreOptions};
use tain_mirror::operations::seek::{self, SeekRequest, SeekState};
use tain_mirror::operations::verify::{VerifyRequest, verify};
use tain_mirror::state::map::{Direction, OrderRecord, OrderState};
use tain_rest_api::types::*;
use uuid::Uuid;

use super::restore_offsets::RestoreOffsets;
use super::{OpenFlow, summary, values};
use crate::worker::{ProcessSettings, WorkerSettings};

const MOVE_TIMEOUT: Duration = Duration::from_mins(5);
const SEEK_TIMEOUT: Duration = Duration::from_secs(60);
const VERIFY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Outcome {
    /// A [`Printed`](super::Printed) report.
    pub report: Value,
    pub is_complete: bool,
    pub summary: String,
}

#[derive(Serialize, Deserialize)]
pub struct SeekReport {
    pub partitions: Vec<seek::SeekOrder>,
}

pub fn new_id() -> String {
    Uuid::new_v4().simple().to_string()[..12].to_owned()
}

/// As it begins.
pub fn record_of(request: &OrderRequest, caller: String, worker: Option<String>) -> OrderRecord {
    let (mut options, at) = (json!(request), epoch_millis().unsigned_abs());
    if let Some(options) = options.as_object_mut() {
        let is_unset = |value: &Value| matches!(value, Value::Null | Value::Bool(false));
        options.retain(|name, value| !["flow", "id"].contains(&name.as_str()) && !is_unset(value));
    }
    OrderRecord {
        command: request.command(),
        only_reads: options["dry_run"] == true || matches!(request, OrderRequest::Verify(_)),
        options: options.to_string(),
        caller,
        worker,
        at,
        updated_at: at,
        state: OrderState::Running,
        summary: "Starting".to_owned(),
        progress: None,
        report: None,
        options_crc: None,
    }
}

impl Outcome {
    pub fn end(&self, record: OrderRecord) -> OrderRecord {
        OrderRecord {
            state: if self.is_complete { OrderState::Done } else { OrderState::Incomplete },
            summary: self.summary.clone(),
            report: Some(self.report.to_string()),
            updated_at: epoch_millis().unsigned_abs(),
            progress: None,
            ..record
        }
    }
}

impl OpenFlow {
    pub async fn execute(&self, request: OrderRequest) -> Result<Outcome, CommandError> {
        match request {
            OrderRequest::Failover(FailoverOrder {
                groups,
                topics,
                drain,
                timeout,
                ignore_local,
                acls,
                dry_run,
                ..
            }) => {
                let drain = drain.then_some(time(timeout, MOVE_TIMEOUT)?);
                let request = MoveRequest { groups, topics, drain, ignore_local, acls, dry_run };
                Ok(self.moved(fail_over(&self.mirror, &request).await?))
            }
            OrderRequest::Drill(DrillOrder {
                groups,
                topics,
                as_group,
                clean_up: is_over,
                ignore_local,
                dry_run,
                ..
            }) => {
                if as_group.is_empty() {
                    return Err(CommandError::BadRequest("as_group must give the stand-ins' prefix".to_owned()));
                }
                if is_over && !topics.is_empty() {
                    return Err(CommandError::BadRequest("clean_up goes by groups, and takes no topics".to_owned()));
                }
                let request = MoveRequest { groups, topics, ignore_local, dry_run, ..MoveRequest::default() };
                Ok(self.moved(match is_over {
                    true => clean_up(&self.mirror, &request, &as_group).await?,
                    false => drill(&self.mirror, &request, &as_group).await?,
                }))
            }
            OrderRequest::Failback(order) => self.fail_back(order, false).await,
            OrderRequest::Restore(RestoreOrder { groups, topics, stranded, timeout, dry_run, .. }) => {
                if stranded == Some(Stranded::Skip) {
                    return Err(CommandError::BadRequest(
                        "stranded records can be skipped only as copying resumes".to_owned(),
                    ));
                }
                let order = FailbackOrder {
                    groups,
                    topics,
                    stranded,
                    timeout,
                    dry_run,
                    restore: true,
                    ..FailbackOrder::default()
                };
                self.fail_back(order, true).await
            }
            OrderRequest::Seek(order) => self.seek(order).await,
            OrderRequest::Verify(VerifyOrder { topics, timeout, .. }) => {
                let request = VerifyRequest { topics, timeout: time(timeout, VERIFY_TIMEOUT)? };
                let report = verify(self.mirror.clone(), &request).await?;
                Ok(self.outcome(report.clean, summary::of_verify(&report), report))
            }
            OrderRequest::Pause(PauseOrder { topics, .. }) => self.set_paused(&topics, true).await,
            OrderRequest::Resume(ResumeOrder { topics, .. }) => self.set_paused(&topics, false).await,
        }
    }

    async fn fail_back(&self, order: FailbackOrder, copy_only: bool) -> Result<Outcome, CommandError> {
        let FailbackOrder {
            groups, topics, drain, timeout, ignore_local, restore, no_restore, stranded, dry_run, ..
        } = order;
        if restore && no_restore {
            return Err(CommandError::BadRequest("restore and no_restore rule each other out".to_owned()));
        }
        let timeout = time(timeout, MOVE_TIMEOUT)?;
        let restore = restore.then(|| self.reverse_flow(timeout, copy_only)).transpose();
        let restore = restore.map_err(|error| CommandError::BadRequest(format!("{error:#}")))?;
        let stranded = stranded.map(|choice| match choice {
            Stranded::Copy => restore::Stranded::Copy,
            Stranded::Skip => restore::Stranded::Skip,
        });
        let request =
            MoveRequest { groups, topics, drain: drain.then_some(timeout), ignore_local, acls: false, dry_run };
        Ok(self.moved(fail_back(&self.mirror, &request, &FailbackOptions { restore, no_restore, stranded }).await?))
    }

    fn reverse_flow(&self, patience: Duration, copy_only: bool) -> anyhow::Result<RestoreOptions> {
        let props = (self.opposite_worker)(self.mirror.flow());
        let worker = WorkerSettings::parse(&props).map_err(|mut errors| errors.remove(0))?;
        let offsets = Arc::new(RestoreOffsets::new(self.mirror.flow(), &worker)?);
        Ok(RestoreOptions { offsets, buffer_bytes: ProcessSettings::parse(&props)?.buffer_bytes, patience, copy_only })
    }

    async fn seek(
        &self,
        SeekOrder { topic, partition, to, timeout, dry_run, .. }: SeekOrder,
    ) -> Result<Outcome, CommandError> {
        let to = values::place(&to.0).map_err(|fault| CommandError::BadRequest(format!("to: {fault}")))?;
        let request = SeekRequest { topic, partition, to, dry_run, timeout: time(timeout, SEEK_TIMEOUT)? };
        let partitions = seek::seek(&self.mirror, &request).await?;
        let is_done = partitions.iter().all(|order| match order.state {
            SeekState::Planned | SeekState::Obeyed => true,
            SeekState::Recorded | SeekState::FailedOver => request.timeout.is_zero(),
            SeekState::Replaced => false,
        });
        Ok(self.outcome(is_done, summary::of_seek(&request.topic, &partitions), SeekReport { partitions }))
    }

    async fn set_paused(&self, topics: &[String], paused: bool) -> Result<Outcome, CommandError> {
        let report = set_paused(&self.mirror, topics, paused).await?;
        Ok(self.outcome(true, summary::of_pause(&report, if paused { "Paused" } else { "Resumed" }), report))
    }

    fn moved(&self, report: MoveReport) -> Outcome {
        let flow = self.mirror.flow();
        let to = if report.direction == Direction::Failover { &flow.target_alias } else { &flow.source_alias };
        let unfinished = report.unlisted.as_ref().map(|why| format!(" INCOMPLETE: {why}")).unwrap_or_default();
        self.outcome(report.is_complete(), summary::of_move(&report, to) + &unfinished, report)
    }

    fn outcome(&self, is_complete: bool, summary: String, report: impl Serialize) -> Outcome {
        Outcome { report: json!(self.printed(report)), is_complete, summary }
    }
}

fn time(given: Option<Text>, default: Duration) -> Result<Duration, CommandError> {
    let time = given.map_or(Ok(default), |text| values::duration(&text.0));
    time.map_err(|fault| CommandError::BadRequest(format!("timeout: {fault}")))
}
