//! Under exactly-once, finds the copies that the target has lost with a transaction's marker.
//!
//! An election may cut a log between a transaction's records and its marker, and a coordinator may skip a partition that
//! has no leader (KAFKA-20734). The transaction is then open there, unknown to its coordinator, and the producer's next
//! marker decides it: a commit would show aborted records, and an abort hides committed ones. So it is aborted before
//! anything else is written, and the log counts as cut where it began.
//!
//! The map and the offsets can lose their marker too. Opening then compares the committed copies that they lack.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::problems::ProblemKind;
use tain_kafka::admin::ProducerState;
use tain_kafka::batch::{Batch, Batches};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, LogReader, Metadata, TopicPartition};
use tokio::join;
use tokio::time::sleep;

use super::facts::OpeningFacts;
use super::{NotOpened, OpenRequest};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::state::map::Landmark;

/// Each read takes a connection, and up to a megabyte.
const READS_AT_ONCE: usize = 16;
const READ_WAIT: Duration = Duration::from_secs(1);
/// The map and the offsets are written last, so a transaction that is open there for this long counts as hanging.
const LONGEST_COMMIT: Duration = Duration::from_secs(5);

type Gathered = (TopicPartition, Result<OpeningFacts, Blockage>);

/// Returns only if a transaction of ours hangs in the map or the offsets topic, which opening would wait for in vain.
pub(super) async fn await_hanging_progress(context: &CopyContext) {
    let Some((exactly_once, transactions)) = context.exactly_once.as_ref().zip(context.transactions()) else {
        return std::future::pending().await;
    };
    let (ours, mut earlier) = (transactions.producer().id, BTreeMap::new());
    loop {
        sleep(LONGEST_COMMIT).await;
        let map = Vec::from_iter(context.map.is_present().then(|| context.map.partition().clone()));
        let looks =
            join!(context.map.client().transaction_starts(&map, ours), exactly_once.worker.transaction_starts(ours));
        let told = |look: Result<_, Error>| look.inspect_err(|error| tracing::debug!("{error}")).unwrap_or_default();
        let starts = BTreeMap::from_iter([looks.0, looks.1].into_iter().flat_map(told));
        if !starts.is_empty() && starts == earlier {
            return starts.into_keys().for_each(|partition| context.hanging.note_progress(partition));
        }
        earlier = starts;
    }
}

/// Lowers the target's cut in `all`, and takes out the partitions that cannot open yet.
pub(super) async fn settle(
    context: &CopyContext,
    requests: &[OpenRequest],
    target: &Metadata,
    all: &mut Vec<Gathered>,
) -> BTreeMap<TopicPartition, NotOpened> {
    let Some(ours) = context.transactions().map(|it| it.producer().id) else { return BTreeMap::new() };
    let targets =
        BTreeMap::from_iter(requests.iter().filter_map(|it| Some((&it.route.source, (it.target()?, it.routed)))));
    let elected = all.iter_mut().filter_map(|(source, findings)| {
        let (findings, (partition, routed)) = (findings.as_mut().ok()?, targets.get(source)?);
        let stored = findings.facts.stored.and_then(|stored| stored.provenance);
        let landmark = stored.filter(|it| it.target_id == target.topic_id(&partition.topic)).and_then(|it| it.landmark);
        // With no committed copy there is no landmark, and the marker of an abort may be lost all the same.
        let was_elected = target.partition(partition)?.leader_epoch != landmark.map_or(0, |it| it.leader_epoch);
        was_elected.then(|| (source.clone(), partition.clone(), *routed, landmark, findings))
    });
    let elected = Vec::from_iter(elected);
    let producers =
        context.target_reader.describe_producers(&Vec::from_iter(elected.iter().map(|it| it.1.clone()))).await;
    let checks = elected.into_iter().map(|(source, partition, routed, landmark, findings)| {
        // Another route may be writing the partition in the same transaction.
        let producers = if routed { Ok(Vec::new()) } else { producers[&partition].clone() };
        async move {
            let checked = async {
                refuse_if_hanging(context, &partition, producers, ours, landmark)?;
                Ok(cut_before_aborted(context, &partition, findings).await?)
            };
            checked.await.err().map(|refusal: NotOpened| (source, refusal))
        }
    });
    let refusals: Vec<_> = stream::iter(Vec::from_iter(checks)).buffer_unordered(READS_AT_ONCE).collect().await;
    let refusals = BTreeMap::from_iter(refusals.into_iter().flatten());
    all.retain(|(source, _)| !refusals.contains_key(source));
    refusals
}

/// A partition is opened between its transactions, so an open one of its producer is left over.
fn refuse_if_hanging(
    context: &CopyContext,
    partition: &TopicPartition,
    producers: Result<Vec<ProducerState>, Error>,
    ours: i64,
    landmark: Option<Landmark>,
) -> Result<(), NotOpened> {
    let producers = match producers {
        Err(error) if error.is_retriable() => return Err(Blockage::from(error).into()),
        // Most elections lose nothing, so without the right or the means to look, copying goes on.
        outcome => outcome.unwrap_or_default(),
    };
    let start_of = |id| producers.iter().find(|it| it.producer_id == id)?.transaction_start;
    if start_of(ours).is_some() {
        context.hanging.note(partition.clone());
        return Err(NotOpened::HangingTransaction);
    }
    let Some(start) = landmark.and_then(|it| start_of(it.producer_id)) else { return Ok(()) };
    let TopicPartition { topic, partition: number } = partition;
    let cause = format!("a transaction of its former task is open on {partition} from offset {start}");
    let remedy = format!(
        "if this outlasts transaction.timeout.ms, the target has lost its marker: run `kafka-transactions.sh abort \
         --topic {topic} --partition {number} --start-offset {start}` there"
    );
    Err(Blockage::new(ProblemKind::OpenTransaction, cause).remedy(remedy).into())
}

/// If the last copy below the cut is aborted, so is all of its transaction.
async fn cut_before_aborted(
    context: &CopyContext,
    partition: &TopicPartition,
    OpeningFacts { facts, .. }: &mut OpeningFacts,
) -> Result<(), Blockage> {
    let Some(log) = facts.target else { return Ok(()) };
    let cut = facts.target_cut.map_or(log.end, |cut| cut.min(log.end));
    let mapped = facts.map.runs.last_copy_before(cut).map(|last| (last, None));
    // The map may have lost the same marker. The offset before a stored one need not be a copy, so its writer counts.
    let stored = facts.stored.and_then(|it| it.provenance).filter(|it| it.target_id == log.id);
    let unmapped = stored
        .and_then(|it| Some((it.target_offset?.min(cut) - 1, Some(it.landmark?.producer_id))))
        .filter(|(last, _)| mapped.is_none_or(|(mapped, _)| mapped < *last));
    for (last, writer) in mapped.into_iter().chain(unmapped).filter(|(last, _)| *last >= log.start) {
        let start = aborted_from(context, partition, last, writer).await?;
        facts.target_cut = start.into_iter().chain(facts.target_cut).min();
    }
    Ok(())
}

/// Where the transaction of the record at `offset` starts, if it is aborted and of `writer`, or of anyone for `None`.
async fn aborted_from(
    context: &CopyContext,
    partition: &TopicPartition,
    offset: i64,
    writer: Option<i64>,
) -> Result<Option<i64>, Blockage> {
    let mut reader = LogReader::new(context.target_reader.clone(), partition.clone(), offset, Isolation::ReadCommitted);
    let reply = match reader.next_batches(READ_WAIT).await {
        Err(error) if error.code().is_some_and(|code| code.is_authorization()) => return Ok(None),
        outcome => outcome?,
    };
    let Some(Ok(Batch { header, .. })) = Batches::new(&reply.batches).next() else {
        let cause = format!("{partition} has a new leader, and is not stable as far as offset {offset} yet");
        return Err(Blockage::new(ProblemKind::TargetUnavailable, cause));
    };
    if writer.is_some_and(|writer| writer != header.producer.id || header.is_control()) {
        return Ok(None);
    }
    let aborted = reply.aborted.iter().filter(|it| it.producer_id == header.producer.id && it.first_offset <= offset);
    Ok(aborted.map(|it| it.first_offset).min())
}
