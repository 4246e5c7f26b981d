//! What only the logs can tell of an application's inputs. For a plain group a record read twice is cheap, and the maps will do.

use std::ops::Range;

use tain_kafka::Error;
use tain_kafka::settings::Isolation;

use crate::groups::OppositeMap;
use crate::operations::admin::{FlowAdmin, RecordCursor, RecordSource, describe_logs};
use crate::operations::moves::PartitionPair;
use crate::state::map::Run;

pub(super) struct KnownInput {
    /// Its map also has the copies of a worker that died.
    pub pair: PartitionPair,
    /// Source offsets before restored records that hold none, as those of a transaction that the disaster aborted.
    pub blanks: Vec<Range<i64>>,
}

impl KnownInput {
    pub async fn read(
        mirror: &FlowAdmin,
        pair: &PartitionPair,
        unmapped: Option<&Vec<Run>>,
        back: Option<&OppositeMap>,
    ) -> Result<Self, Error> {
        let (mut pair, mut blanks) = (pair.clone(), Vec::new());
        if let Some((map, runs)) = pair.map.as_mut().zip(unmapped) {
            runs.iter().for_each(|run| map.runs.copy(*run));
            pair.is_final = true;
        }
        let back = back.filter(|it| it.origin == pair.target).and_then(|it| Some((&it.map, it.map.runs.first()?)));
        let (Some((back, first)), Some(copied_to)) = (back, pair.last_run().map(|last| last.source_end())) else {
            return Ok(Self { pair, blanks });
        };
        for (source, log) in describe_logs(&mirror.source, [pair.source.clone()], Isolation::ReadCommitted).await? {
            let log = log?;
            let gaps = std::iter::once(copied_to..first.target).chain(back.foreign_gaps(copied_to.max(first.target)));
            for gap in Vec::from_iter(gaps.map(|it| it.start.max(log.start)..it.end.min(log.end))) {
                let mut cursor = RecordCursor::new(&mirror.source_reader, &source, Isolation::ReadCommitted, log.start);
                let record = cursor.first_in(gap.clone()).await?.map(|record| record.offset);
                blanks.extend(Some(gap.start..record.unwrap_or(gap.end)).filter(|blank| !blank.is_empty()));
                if record.is_some() {
                    break;
                }
            }
        }
        Ok(Self { pair, blanks })
    }
}
