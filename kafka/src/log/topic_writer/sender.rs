//! Takes each partition's next batch to its leader, and again while that moves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::queue::{BATCH_BYTES, Call, Queue};
use super::{NewRecord, WriterIdentity};
use crate::batch::{BatchBuilder, Codec, Producer, sequence_after};
use crate::connection::Pool;
use crate::log::{LEAST_PAUSE, Leader};
use crate::writer::{Destination, Produce, ProduceReply, SealedBatch};
use crate::{BrokerId, Client, Error, ErrorCode, Metadata, Result, TopicPartition};

pub(super) struct Sender {
    client: Client,
    identity: WriterIdentity,
    /// Not the client's, where a write that waits for replicas would hold up every other request.
    connections: Arc<Pool>,
    partitions: BTreeMap<TopicPartition, PartitionState>,
    requests: FuturesUnordered<BoxFuture<'static, Reply>>,
}

#[derive(Default)]
struct PartitionState {
    queue: Queue,
    /// Whether one of the requests is about it.
    is_busy: bool,
    leader: Option<Leader>,
    /// With the next batch's sequence.
    producer: Option<(Producer, i32)>,
    /// In a row, and the latest.
    failures: u32,
    error: Option<Error>,
}

/// `None` says that a deadline came first.
enum Reply {
    Located(Vec<TopicPartition>, Option<Result<(Metadata, Producer)>>),
    Produced(Vec<TopicPartition>, Option<Result<ProduceReply>>),
}

impl Sender {
    pub fn new(client: Client, identity: WriterIdentity) -> Self {
        let (connections, partitions, requests) = Default::default();
        Self { client, identity, connections, partitions, requests }
    }

    pub async fn run(mut self, mut calls: mpsc::UnboundedReceiver<(Arc<Call>, Vec<NewRecord>)>) {
        let mut received = Vec::new();
        loop {
            tokio::select! {
                count = calls.recv_many(&mut received, usize::MAX) => {
                    if count == 0 {
                        return;
                    }
                    received.drain(..).for_each(|(call, records)| self.accept(&call, records));
                }
                Some(reply) = self.requests.next() => self.take(reply),
            }
            self.dispatch();
        }
    }

    fn accept(&mut self, call: &Arc<Call>, records: Vec<NewRecord>) {
        for record in records {
            self.partitions.entry(record.partition.clone()).or_default().queue.push(call.clone(), record);
        }
    }

    fn dispatch(&mut self) {
        let (mut lost, mut shares) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let mut builder = BatchBuilder::default();
        let is_transactional = matches!(self.identity, WriterIdentity::Transactional(..));
        for (partition, state) in &mut self.partitions {
            let Some(deadline) = state.queue.deadline().filter(|_| !state.is_busy) else { continue };
            state.is_busy = true;
            let (Some(Leader { broker, topic_id }), Some((producer, sequence))) = (&state.leader, state.producer)
            else {
                lost.push((partition.clone(), deadline, state.failures));
                continue;
            };
            state.queue.build(&mut builder);
            let batch = builder.build(Codec::None, None).expect("only a codec can fail");
            let sealed = SealedBatch {
                destination: Destination { partition: partition.clone(), topic_id: *topic_id },
                codec: batch.codec,
                header: batch.seal(producer, sequence, is_transactional),
                payload: batch.payload,
            };
            shares.entry(*broker).or_default().push((sealed, deadline));
        }
        // A partition that keeps failing must not make a new one sit out its backoff.
        let (fresh, failed) = lost.into_iter().partition(|(.., failures)| *failures == 0);
        [fresh, failed].into_iter().for_each(|lost| self.locate(lost));
        for (broker, mut share) in shares {
            while !share.is_empty() {
                let mut bytes = 0;
                let fits = |(batch, _): &&(SealedBatch, _)| {
                    bytes += batch.size();
                    bytes < 2 * BATCH_BYTES
                };
                let count = share.iter().take_while(fits).count().max(1);
                self.produce(broker, share.drain(..count).collect());
            }
        }
    }

    /// `lost` has each partition's deadline and its count of failures.
    fn locate(&mut self, lost: Vec<(TopicPartition, Instant, u32)>) {
        let Some(deadline) = lost.iter().map(|(_, deadline, _)| *deadline).min() else { return };
        let pause = match lost.iter().map(|(.., failures)| *failures).min() {
            None | Some(0) => Duration::ZERO,
            Some(failures) => self.client.settings().retry_backoff.after(failures).max(LEAST_PAUSE),
        };
        let partitions = Vec::from_iter(lost.into_iter().map(|(partition, ..)| partition));
        let topics = Vec::from_iter(BTreeSet::from_iter(partitions.iter().map(|it| it.topic.clone())));
        let known = match &self.identity {
            WriterIdentity::Anonymous => Some(Producer::ANONYMOUS),
            WriterIdentity::Transactional(_, producer) => Some(*producer),
            // A partition that lacks one needs an id under which it has never written.
            WriterIdentity::Idempotent => {
                let producers = partitions.iter().map(|it| self.partitions.get(it)?.producer.map(|(known, _)| known));
                producers.reduce(Option::and).flatten()
            }
        };
        let (client, due) = (self.client.clone(), Instant::now() + pause);
        let asking = async move {
            sleep_until(due).await;
            let producer = match known {
                Some(producer) => producer,
                None => client.init_producer_id().await.map(|(id, epoch)| Producer { id, epoch })?,
            };
            Ok((client.metadata(Some(&topics)).await?, producer))
        };
        self.requests.push(timeout_at(deadline, asking).map(|found| Reply::Located(partitions, found.ok())).boxed());
    }

    fn produce(&mut self, broker: BrokerId, batches: Vec<(SealedBatch, Instant)>) {
        let Some(deadline) = batches.iter().map(|(_, deadline)| *deadline).min() else { return };
        let batches = Vec::from_iter(batches.into_iter().map(|(batch, _)| batch));
        let partitions = Vec::from_iter(batches.iter().map(|batch| batch.destination.partition.clone()));
        let transactional_id = match &self.identity {
            WriterIdentity::Transactional(id, _) => Some(id.clone()),
            _ => None,
        };
        let produce = Produce { broker, id: 0, acks: -1, transactional_id, batches };
        let (client, connections) = (self.client.clone(), self.connections.clone());
        let sending = async move {
            let connection = connections.get(&broker.to_string(), client.connect(broker)).await?;
            produce.send(&connection, client.settings().request_timeout).await
        };
        self.requests.push(timeout_at(deadline, sending).map(|reply| Reply::Produced(partitions, reply.ok())).boxed());
    }

    fn take(&mut self, reply: Reply) {
        match reply {
            Reply::Located(partitions, Some(Ok((metadata, producer)))) => {
                partitions.iter().for_each(|partition| self.take_leader(partition, &metadata, producer));
            }
            Reply::Produced(partitions, Some(Ok(reply))) => {
                for (partition, answer) in partitions.iter().zip(reply.batches) {
                    match answer.error.filter(|code| *code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
                        None => self.acknowledge(partition),
                        Some(code) => {
                            let (place, action) = (self.client.alias().into(), format!("write to {partition}"));
                            self.fail(partition, Some(Error::Refused { place, action, code, detail: answer.detail }));
                        }
                    }
                }
            }
            Reply::Located(partitions, Some(Err(error))) | Reply::Produced(partitions, Some(Err(error))) => {
                partitions.iter().for_each(|partition| self.fail(partition, Some(error.clone())));
            }
            Reply::Located(partitions, None) | Reply::Produced(partitions, None) => {
                partitions.iter().for_each(|partition| self.fail(partition, None));
            }
        }
    }

    fn take_leader(&mut self, partition: &TopicPartition, metadata: &Metadata, producer: Producer) {
        let broker = match metadata.leader(partition) {
            Ok(broker) => broker,
            Err(code) => return self.fail(partition, Some(self.client.refusal(format!("write to {partition}"), code))),
        };
        let Some(state) = self.partitions.get_mut(partition) else { return };
        (state.is_busy, state.leader) = (false, Some(Leader { broker, topic_id: metadata.topic_id(&partition.topic) }));
        state.producer.get_or_insert((producer, if producer == Producer::ANONYMOUS { -1 } else { 0 }));
    }

    fn acknowledge(&mut self, partition: &TopicPartition) {
        let Some(state) = self.partitions.get_mut(partition) else { return };
        let count = state.queue.acknowledge();
        if let Some((_, sequence)) = state.producer.as_mut().filter(|(_, sequence)| *sequence >= 0) {
            *sequence = sequence_after(*sequence, count as i32);
        }
        (state.is_busy, state.failures, state.error) = (false, 0, None);
    }

    /// With no `error`, a deadline has passed, which may be another partition's.
    fn fail(&mut self, partition: &TopicPartition, error: Option<Error>) {
        let Some(state) = self.partitions.get_mut(partition) else { return };
        state.is_busy = false;
        let code = error.as_ref().and_then(Error::code);
        if matches!(code, Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE)) && state.queue.split()
        {
            return;
        }
        let cause = error.or(state.error.take()).unwrap_or_else(|| Error::Disconnected {
            place: self.client.alias().into(),
            cause: format!("the write to {partition} was not acknowledged in time"),
        });
        let is_idempotent = matches!(self.identity, WriterIdentity::Idempotent);
        // Retention or an unclean election has taken what the broker knew of the producer.
        let is_forgotten = is_idempotent
            && matches!(code, Some(ErrorCode::UNKNOWN_PRODUCER_ID | ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        let is_final = code.is_some_and(|code| !code.is_retriable()) && !is_forgotten;
        let is_given_up = is_final || state.queue.deadline().is_some_and(|deadline| deadline <= Instant::now());
        if is_given_up {
            state.queue.fail(&cause);
        } else {
            self.client.trouble().report(state.failures, &cause);
        }
        // Under the old sequence, the next records would be taken for a repeat of those given up.
        if is_idempotent && (is_given_up || is_forgotten) {
            state.producer = None;
        }
        (state.leader, state.failures, state.error) = (None, state.failures + 1, Some(cause));
    }
}
