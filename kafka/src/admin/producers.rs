//! Gets producer ids, and looks into other producers' transactions (KIP-664).

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, InitProducerIdRequest, ListTransactionsRequest};

use super::Outcomes;
use super::routing::{AnyBroker, Coordinator, Leader};
use crate::connection::text;
use crate::partition::by_topic;
use crate::{Client, Connection, Result, TopicPartition};

/// What a partition's leader remembers of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerState {
    pub producer_id: i64,
    pub producer_epoch: i16,
    /// Of the last record that it wrote.
    pub last_sequence: i32,
    /// The first offset of its open transaction, if it has one.
    pub transaction_start: Option<i64>,
}

impl Client {
    /// A new producer id and its epoch, for a producer without transactions.
    pub async fn init_producer_id(&self) -> Result<(i64, i16)> {
        self.routed_once(AnyBroker, (), |broker| init(broker, None, Duration::ZERO)).await
    }

    /// The transactional id's producer id at a new epoch, which fences its earlier holder and aborts what
    /// that one left open.
    pub async fn init_transactional_producer(&self, transactional_id: &str) -> Result<(i64, i16)> {
        let timeout = self.settings().producer.transaction_timeout;
        let ask = |coordinator| init(coordinator, Some(transactional_id), timeout);
        self.routed_once(Coordinator::Transaction, transactional_id.to_owned(), ask).await
    }

    pub(crate) async fn transaction_coordinator(&self, transactional_id: &str) -> Result<Connection> {
        self.routed_once(Coordinator::Transaction, transactional_id.to_owned(), |found| std::future::ready(Ok(found)))
            .await
    }

    /// Unsupported before Kafka 2.8.
    pub async fn describe_producers(
        &self,
        partitions: &[TopicPartition],
    ) -> Outcomes<TopicPartition, Vec<ProducerState>> {
        self.routed(Leader, partitions.iter().cloned(), producers).await
    }

    /// Where the producer's open transaction starts, in those of `partitions` that have one.
    pub async fn transaction_starts(
        &self,
        partitions: &[TopicPartition],
        producer_id: i64,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let mut starts = BTreeMap::new();
        for (partition, producers) in self.describe_producers(partitions).await {
            let start = producers?.iter().find(|it| it.producer_id == producer_id).and_then(|it| it.transaction_start);
            starts.extend(start.map(|start| (partition, start)));
        }
        Ok(starts)
    }

    /// The transactional ids that hold these producer ids, among those we may describe. Unsupported before
    /// Kafka 3.0.
    pub async fn list_transactions(&self, producer_ids: &[i64]) -> Result<BTreeMap<i64, String>> {
        let shares = self.ask_every_broker(|broker| holders(broker, producer_ids)).await?;
        Ok(shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

async fn init(broker: Connection, transactional_id: Option<&str>, timeout: Duration) -> Result<(i64, i16)> {
    let request = InitProducerIdRequest::default()
        .with_transactional_id(transactional_id.map(text))
        .with_transaction_timeout_ms(timeout.as_millis().try_into().unwrap_or(i32::MAX));
    let reply = broker.call(request).await?;
    broker.check(reply.error_code, None, || match transactional_id {
        Some(id) => format!("start the transactional producer {id}"),
        None => "give out a producer id".into(),
    })?;
    Ok((reply.producer_id.0, reply.producer_epoch))
}

async fn producers(
    leader: Connection,
    partitions: Vec<TopicPartition>,
) -> Result<Outcomes<TopicPartition, Vec<ProducerState>>> {
    let topics = by_topic(&partitions).map(|(topic, keys)| {
        TopicRequest::default()
            .with_name(text(topic))
            .with_partition_indexes(keys.iter().map(|key| key.partition).collect())
    });
    let mut outcomes = Outcomes::new();
    for topic in leader.call(DescribeProducersRequest::default().with_topics(topics.collect())).await?.topics {
        for found in topic.partitions {
            let key = TopicPartition::new(topic.name.as_str(), found.partition_index);
            let states = found.active_producers.iter().map(|state| ProducerState {
                producer_id: state.producer_id.0,
                producer_epoch: state.producer_epoch.try_into().unwrap_or(-1),
                last_sequence: state.last_sequence,
                transaction_start: Some(state.current_txn_start_offset).filter(|offset| *offset >= 0),
            });
            let action = || format!("describe the producers of {key}");
            let checked = leader.check(found.error_code, found.error_message.as_deref(), action);
            outcomes.insert(key, checked.map(|()| states.collect()));
        }
    }
    Ok(outcomes)
}

async fn holders(broker: Connection, producer_ids: &[i64]) -> Result<Vec<(i64, String)>> {
    let filters = producer_ids.iter().map(|id| (*id).into()).collect();
    let reply = broker.call(ListTransactionsRequest::default().with_producer_id_filters(filters)).await?;
    broker.check(reply.error_code, None, || "list its transactions".into())?;
    Ok(reply.transaction_states.iter().map(|found| (found.producer_id.0, found.transactional_id.to_string())).collect())
}
