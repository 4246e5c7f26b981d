//! Writes fillers, beside the writer and on connections of their own, so that they hold up no batch.

use tain_connector::problems::ProblemKind;
use tain_kafka::admin::{Markers, OffsetAt, Outcomes};
use tain_kafka::batch::{BatchError, NewBatch};
use tain_kafka::settings::Isolation;
use tain_kafka::{BrokerId, Client, Error, ErrorCode, TopicPartition};

use super::fillers::{Fill, Filler};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::copy::spawn::off_the_io_threads;
use crate::flow::GIVE_UP_EQUAL_OFFSETS;

/// Gives each step with where its target ends afterwards, which is the gap's end only if all went well.
pub async fn fill(context: &CopyContext, leader: BrokerId, fills: Vec<Fill>) -> Vec<(Fill, Result<i64, Blockage>)> {
    let ends = match &fills[..] {
        [fill] if fill.gap.filler != Filler::Markers => {
            Ok([(fill.destination.partition.clone(), pad(&context.target_padder, leader, fill).await)].into())
        }
        _ => mark(&context.target, leader, &fills).await,
    };
    let outcome = |fill: Fill| {
        let end = match &ends {
            Ok(ends) => ends.get(&fill.destination.partition).cloned().unwrap_or(Ok(-1)),
            Err(error) => Err(error.clone()),
        };
        let end = end.map_err(|error| refused(&fill, error));
        (fill, end)
    };
    fills.into_iter().map(outcome).collect()
}

async fn mark(target: &Client, leader: BrokerId, fills: &[Fill]) -> Result<Outcomes<TopicPartition, i64>, Error> {
    let mut fills = Vec::from_iter(fills);
    fills.sort_unstable_by_key(|fill| &fill.destination.partition);
    let unsure = Vec::from_iter(fills.iter().filter(|it| it.looks_first).map(|it| it.destination.partition.clone()));
    let listed = target.list_offsets_on(leader, &unsure, OffsetAt::Latest, Isolation::ReadUncommitted).await?;
    let mut ends = Outcomes::from_iter(listed.into_iter().map(|(partition, end)| (partition, end.map(|it| it.offset))));
    // No sequence guards a marker, so it is not sent to a log that has moved.
    fills.retain(|it| !it.looks_first || ends.get(&it.destination.partition) == Some(&Ok(it.gap.offsets.start)));
    ends.values_mut().flatten().for_each(|end| *end = -1);
    let markers = Vec::from_iter(fills.into_iter().map(|Fill { destination, gap, producer, round, .. }| Markers {
        partition: destination.partition.clone(),
        producer: *producer,
        coordinator_epoch: i32::try_from(*round).unwrap_or(i32::MAX),
        count: gap.offsets.clone().count(),
    }));
    if !markers.is_empty() {
        ends.extend(target.write_markers(leader, &markers).await?);
    }
    Ok(ends)
}

async fn pad(target: &Client, leader: BrokerId, fill: &Fill) -> Result<i64, Error> {
    let Fill { destination, gap, producer, sequence, .. } = fill;
    let (partition, deletes) = (&destination.partition, gap.filler == Filler::Padding);
    if deletes && fill.looks_first {
        target.delete_records(partition, gap.offsets.start).await?;
    }
    let owned = fill.clone();
    let batches = off_the_io_threads(move || batches_of(&owned)).await;
    let batches = batches.map_err(|error| target.damaged(partition, gap.offsets.start, &error))?;
    let end = target.append_in_sequence(leader, destination, (*producer, *sequence), &batches).await?;
    // Anywhere else, somebody's records would go with it.
    if deletes && end == Some(gap.offsets.end) {
        target.delete_records(partition, gap.offsets.end).await?;
    }
    Ok(end.unwrap_or(gap.offsets.start))
}

/// All but the last are one and the same.
pub fn batches_of(Fill { gap, max_bytes, .. }: &Fill) -> Result<Vec<NewBatch>, BatchError> {
    let (records, each) = (gap.offsets.end - gap.offsets.start, gap.filler.records_per_batch(*max_bytes));
    let mut batches = Vec::new();
    for (size, times) in [(each, records / each), (records % each, 1)] {
        if size > 0 && times > 0 {
            batches.extend(std::iter::repeat_n(gap.filler.batch(size)?, times as usize));
        }
    }
    Ok(batches)
}

fn refused(fill: &Fill, error: Error) -> Blockage {
    let remedy = match (&fill.gap.filler, error.code()) {
        (Filler::Markers, Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)) => {
            "grant Tain's principal Alter on the target cluster, or ClusterAction before Kafka 3.8".to_owned()
        }
        (Filler::Padding, Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)) => {
            format!("grant Tain's principal Write and Delete on {}", fill.destination.partition.topic)
        }
        _ if matches!(error, Error::Unsupported { .. }) => GIVE_UP_EQUAL_OFFSETS.to_owned(),
        _ => return error.into(),
    };
    let kind = if error.code().is_some() { ProblemKind::NotAuthorized } else { ProblemKind::UnequalOffsets };
    Blockage::new(kind, format!("offset {} cannot be filled: {error}", fill.gap.offsets.start)).remedy(remedy)
}
