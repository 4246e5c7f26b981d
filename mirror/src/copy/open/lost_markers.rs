//! Under exactly-once, finds the copies that the target has lost with a transaction's marker.
//!
//! An election that cuts a log between a transaction's records and its marker opens that transaction again, unknown to
//! its coordinator. The producer's next marker there then decides it: a commit would show aborted records, and an abort
//! hides committed ones. So it is aborted before anything else is written, and the log counts as cut where it began.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::problems::ProblemKind;
use tain_kafka::admin::ProducerState;
use tain_kafka::batch::Batches;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, LogReader, Metadata, TopicPartition};

use super::facts::OpeningFacts;
use super::{NotOpened, OpenRequest};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::state::map::Landmark;

/// Each read takes a connection, and up to a megabyte.
const READS_AT_ONCE: usize = 16;
const READ_WAIT: Duration = Duration::from_secs(1);

type Gathered = (TopicPartition, Result<OpeningFacts, Blockage>);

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
        context.abort_at_next_start(partition.clone());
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

/// If the last copy that the map has below the cut is aborted, so is all of its transaction.
async fn cut_before_aborted(
    context: &CopyContext,
    partition: &TopicPartition,
    findings: &mut OpeningFacts,
) -> Result<(), Blockage> {
    let facts = &mut findings.facts;
    let Some(log) = facts.target else { return Ok(()) };
    let last = facts.map.runs.last_copy_before(facts.target_cut.map_or(log.end, |cut| cut.min(log.end)));
    let Some(last) = last.filter(|last| *last >= log.start) else { return Ok(()) };
    let mut reader = LogReader::new(context.target_reader.clone(), partition.clone(), last, Isolation::ReadCommitted);
    let reply = match reader.next_batches(READ_WAIT).await {
        Err(error) if error.code().is_some_and(|code| code.is_authorization()) => return Ok(()),
        outcome => outcome?,
    };
    let Some(Ok(batch)) = Batches::new(&reply.batches).next() else {
        let cause = format!("{partition} has a new leader, and is not stable as far as offset {last} yet");
        return Err(Blockage::new(ProblemKind::TargetUnavailable, cause));
    };
    let aborted =
        reply.aborted.iter().filter(|it| it.producer_id == batch.header.producer.id && it.first_offset <= last);
    facts.target_cut = aborted.map(|it| it.first_offset).chain(facts.target_cut).min();
    Ok(())
}
