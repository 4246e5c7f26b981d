//! How large a partition's batches may be and in which codec, and what a refusal teaches about that.

use std::sync::Arc;

use tain_kafka::ErrorCode;
use tain_kafka::batch::Codec;

use super::PartitionCopy;
use crate::copy::batches::{BatchRules, Bisection, RefusedCodecs, SourceOffsets};
use crate::copy::task::TaskState;
use crate::state::origins::Echoes;

/// A broker's default `message.max.bytes`, for a target that will not tell us its own.
const DEFAULT_MAX_BYTES: usize = 1_048_588;
/// Five of these in flight fill 500 Mbit/s over an 80 ms round trip.
pub(super) const MERGED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BatchLimits {
    /// The target topic's `max.message.bytes`.
    described: Option<usize>,
    /// From the target's refusals, which also count what it adds by recompressing.
    learned: Option<usize>,
    bisection: Option<Bisection>,
    refused_codecs: RefusedCodecs,
}

impl BatchLimits {
    pub fn on_described(&mut self, max_bytes: Option<usize>) {
        if self.described != max_bytes {
            (self.described, self.learned) = (max_bytes, None);
        }
    }

    /// The largest batch that the target is thought to take.
    pub fn max_bytes(&self, task: &TaskState) -> usize {
        let lower = [self.learned, task.settings.producer.max_request_size, task.writer.request_limit()];
        lower.into_iter().flatten().fold(self.described.unwrap_or(DEFAULT_MAX_BYTES), usize::min)
    }

    /// Whether the batch is worth sending again: in another codec, or in halves, since one of its records may be at fault.
    pub fn on_rejected(&mut self, source_offsets: &SourceOffsets, bytes: usize, codec: Codec, code: ErrorCode) -> bool {
        if matches!(code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT) {
            return self.refused_codecs.add(codec);
        }
        let too_large = matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE);
        if too_large {
            let lower = bytes / 4 * 3;
            self.learned = Some(self.learned.map_or(lower, |learned| learned.min(lower)));
        }
        let is_invalid =
            matches!(code, ErrorCode::INVALID_RECORD | ErrorCode::CORRUPT_MESSAGE | ErrorCode::INVALID_TIMESTAMP);
        let records = source_offsets.records() as usize;
        let bisects = (too_large || is_invalid) && records > 1;
        if bisects {
            self.bisection = Some(Bisection { max_records: records / 2, until: source_offsets.end.offset });
        }
        bisects
    }
}

impl PartitionCopy {
    /// `step_bytes` is the most that a rate limit lets it prepare at once.
    pub(super) fn rules(&self, task: &TaskState, step_bytes: usize) -> BatchRules {
        let (BatchLimits { bisection, refused_codecs, .. }, settings) = (self.limits, &task.settings);
        let producer = &settings.producer;
        BatchRules {
            remote: Arc::clone(&self.remote),
            partition: self.route.source.partition,
            pipeline: Arc::clone(&settings.pipeline),
            plan: Arc::clone(&self.plan),
            codec: producer.compression,
            level: producer.compression_level,
            refused_codecs,
            max_bytes: self.limits.max_bytes(task),
            hard_max_bytes: producer.max_request_size,
            merged_bytes: MERGED_BYTES,
            step_bytes,
            merge_all: self.phase.open().is_some_and(|state| state.merging),
            bisection,
            // Where offsets are kept, all that lies past the target's end belongs there.
            echoes: if self.keeps_offsets() { Echoes::default() } else { self.echo_filter.echoes().clone() },
            budget: settings.budget.clone(),
        }
    }
}
