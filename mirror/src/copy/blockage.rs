//! Why a partition is not being copied, in words that say what to change.

use std::ops::Range;

use tain_connector::Failure;
use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind};
use tain_kafka::batch::BatchError;
use tain_kafka::{Error, ErrorCode, TopicPartition};

use crate::flow::Side;
use crate::state::map::MapError;

const PASS_IT: &str = "pass it with `tain seek`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blockage {
    pub kind: ProblemKind,
    pub cause: String,
    pub remedy: Option<String>,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every partition has it, so it is reported once.
    Task,
    Partition,
    /// Only a change to the connector's config can mend it.
    ForGood,
}

impl Blockage {
    pub fn new(kind: ProblemKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), remedy: None, reach: Reach::Partition }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub fn corrupt(offset: i64, error: &BatchError) -> Self {
        if let BatchError::TooLarge { .. } = error {
            return Self::new(
                ProblemKind::RecordTooLarge,
                format!("cannot open the source batch at offset {offset}: {error}"),
            )
            .remedy(format!("raise tain.decompressed.batch.bytes and the memory limit with it, or {PASS_IT}"));
        }
        Self::new(ProblemKind::CorruptBatch, format!("the source batch at offset {offset} is corrupt: {error}"))
            .remedy(format!("repair the source's replica, or {PASS_IT}"))
    }

    pub fn transform(offset: i64, failure: &Failure) -> Self {
        Self::new(
            ProblemKind::Transform,
            format!("the record at offset {offset} fails in a transform or converter: {failure}"),
        )
        .remedy(format!("set errors.tolerance=all, or {PASS_IT}"))
        .reach(Reach::ForGood)
    }

    pub fn over_request_size(offset: i64, bytes: usize, limit: usize) -> Self {
        Self::new(ProblemKind::RecordTooLarge, format!("the record at offset {offset} takes {bytes} bytes"))
            .remedy(format!("raise the producer's max.request.size from {limit}, or {PASS_IT}"))
    }

    /// The source will not serve the partition.
    pub fn unreadable(offset: i64, code: ErrorCode) -> Self {
        let cause = format!("the source refuses to serve offset {offset}: {code}");
        match code {
            _ if code.is_authorization() => {
                Self::new(ProblemKind::NotAuthorized, cause).remedy("grant Tain's principal Read on the source topic")
            }
            ErrorCode::CORRUPT_MESSAGE => {
                Self::new(ProblemKind::CorruptBatch, cause).remedy(format!("repair the source's replica, or {PASS_IT}"))
            }
            _ => Self::new(ProblemKind::Refused, cause),
        }
    }

    /// The target refuses the batch that starts with the source's `offset`.
    pub fn rejected(target: &str, offset: i64, bytes: usize, code: ErrorCode, detail: Option<&str>) -> Self {
        let (kind, remedy) = match code {
            ErrorCode::MESSAGE_TOO_LARGE => (
                ProblemKind::RecordTooLarge,
                format!("raise max.message.bytes of {target} to {bytes} or more, or {PASS_IT}"),
            ),
            ErrorCode::RECORD_LIST_TOO_LARGE => (
                ProblemKind::RecordTooLarge,
                format!("raise segment.bytes of {target} to {bytes} or more, or {PASS_IT}"),
            ),
            ErrorCode::INVALID_TIMESTAMP => (
                ProblemKind::InvalidTimestamp,
                format!(
                    "raise message.timestamp.before.max.ms or message.timestamp.after.max.ms of {target} \
                     (message.timestamp.difference.max.ms before Kafka 3.6), or {PASS_IT}"
                ),
            ),
            ErrorCode::INVALID_RECORD | ErrorCode::CORRUPT_MESSAGE => (
                ProblemKind::InvalidRecord,
                format!("if it has no key, take compact out of cleanup.policy of {target}; or {PASS_IT}"),
            ),
            ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE => {
                (ProblemKind::Refused, format!("raise message.format.version of {target} to 0.11.0 or later"))
            }
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
                (ProblemKind::NotAuthorized, "grant Tain's principal IdempotentWrite on the target cluster".to_owned())
            }
            _ if code.is_authorization() => {
                (ProblemKind::NotAuthorized, format!("grant Tain's principal Write on {target}"))
            }
            _ => (ProblemKind::Refused, "see the target broker's log".to_owned()),
        };
        // The broker's words for a bad timestamp hold the current time, and would be logged at every retry.
        let detail = detail.filter(|_| code != ErrorCode::INVALID_TIMESTAMP);
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        Self::new(kind, format!("the target refuses the record at offset {offset}: {code}{detail}")).remedy(remedy)
    }

    /// A cluster's metadata gives `partition` no leader.
    pub fn leaderless(side: Side, alias: &str, partition: &TopicPartition, code: ErrorCode) -> Self {
        match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
                let remedy = match side {
                    Side::Source => "none, if it was deleted on purpose: the next look for topics drops it",
                    Side::Target => "create the topic, or add partitions to it",
                };
                Self::new(ProblemKind::MissingPartition, format!("{partition} does not exist on {alias}"))
                    .remedy(remedy)
            }
            _ if code.is_authorization() => {
                Self::new(ProblemKind::NotAuthorized, format!("{alias} hides {partition}: {code}"))
                    .remedy("grant Tain's principal Describe on the topic")
            }
            _ => Self::new(ProblemKind::OfflinePartition, format!("{partition} has no leader on {alias}: {code}"))
                .remedy("bring one of its replicas back"),
        }
    }

    pub fn stalled(trouble: Option<&str>) -> Self {
        let cause = trouble.unwrap_or("the broker has not answered yet");
        Self::new(ProblemKind::TargetUnavailable, format!("the target acknowledges nothing: {cause}"))
    }

    pub fn open_transaction(offset: i64, owner: &str) -> Self {
        Self::new(
            ProblemKind::OpenTransaction,
            format!("it waits for a transaction that {owner} has open from offset {offset}"),
        )
        .remedy("if it hangs, abort it with kafka-transactions.sh")
    }

    /// `comparing` are the target offsets that it is looking through.
    pub fn slow_opening(comparing: Option<&Range<i64>>) -> Self {
        let Some(Range { start, end }) = comparing else {
            return Self::new(ProblemKind::SlowOpening, "the clusters have not yet answered all that it asks")
                .reach(Reach::Task);
        };
        let cause = format!("it is looking for uncommitted copies among the target's offsets {start} to {}", end - 1);
        Self::new(ProblemKind::SlowOpening, cause)
    }

    pub fn is_of_mark(&self) -> bool {
        matches!(self.kind, ProblemKind::FailedOver | ProblemKind::ProducerLeftBehind | ProblemKind::Paused)
    }

    pub fn paused() -> Self {
        Self::new(ProblemKind::Paused, "its topic is paused").remedy("`tain resume` resumes it")
    }

    pub fn failed_over(grows: bool) -> Self {
        const CAUSE: &str = "it has been failed over, so copying is stopped";
        if grows {
            return Self::new(ProblemKind::ProducerLeftBehind, format!("{CAUSE}, and it still grows on the source"))
                .remedy("move its producers to the target; `tain failback` resumes copying");
        }
        Self::new(ProblemKind::FailedOver, CAUSE).remedy("`tain failback` resumes it")
    }
}

impl From<Diagnosis> for Blockage {
    fn from(Diagnosis { kind, cause, remedy }: Diagnosis) -> Self {
        Self { kind, cause, remedy, reach: Reach::Partition }
    }
}

impl From<Blockage> for Diagnosis {
    fn from(Blockage { kind, cause, remedy, .. }: Blockage) -> Self {
        Self { kind, cause, remedy }
    }
}

impl From<Error> for Blockage {
    fn from(error: Error) -> Self {
        error.diagnosis().into()
    }
}

impl From<MapError> for Blockage {
    fn from(error: MapError) -> Self {
        error.diagnosis().into()
    }
}

/// What the offset store and the worker fail with.
impl From<Failure> for Blockage {
    fn from(failure: Failure) -> Self {
        Self::new(ProblemKind::Worker, failure.to_string())
    }
}
