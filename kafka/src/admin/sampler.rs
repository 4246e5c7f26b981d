//! Reads a group's commits and some partitions' ends at a moment when none of some transactions is ending.
//!
//! The moment must be short, so the brokers in charge are found once and each step is one round trip.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use futures::future::try_join_all;
use kafka_protocol::messages::DescribeTransactionsRequest;

use super::commits::fetch_stable;
use super::offsets::list;
use super::routing::{Coordinator, Key, Leader, Route};
use super::{Commit, OffsetAt};
use crate::connection::text;
use crate::settings::Isolation;
use crate::{Client, Connection, ErrorCode, Result, TopicPartition};

type Shares<K> = Vec<(Connection, Vec<K>)>;

pub struct CommitSampler {
    group: String,
    coordinator: Connection,
    transactional_ids: Shares<String>,
    partitions: Shares<TopicPartition>,
}

pub struct CommitSample {
    pub commits: BTreeMap<TopicPartition, Commit>,
    /// High watermarks.
    pub ends: BTreeMap<TopicPartition, i64>,
}

/// What tells one transaction of a producer from the next.
#[derive(PartialEq, Eq)]
struct Transaction {
    state: String,
    producer: (i64, i16),
    started_at: i64,
}

impl Transaction {
    fn is_ending(&self) -> bool {
        self.state.starts_with("Prepare")
    }
}

impl Client {
    /// Unsupported before Kafka 3.0, if there is a transactional id.
    pub async fn commit_sampler(
        &self,
        group: &str,
        transactional_ids: Vec<String>,
        partitions: Vec<TopicPartition>,
    ) -> Result<CommitSampler> {
        let found = |connection| std::future::ready(Ok(connection));
        Ok(CommitSampler {
            group: group.to_owned(),
            coordinator: self.routed_once(Coordinator::Group, group.to_owned(), found).await?,
            transactional_ids: self.shares(Coordinator::Transaction, transactional_ids).await?,
            partitions: self.shares(Leader, partitions).await?,
        })
    }

    async fn shares<K: Key>(&self, route: impl Route<K>, keys: Vec<K>) -> Result<Shares<K>> {
        let shares = Mutex::new(Vec::new());
        let note = |connection, keys: Vec<K>| {
            let outcomes = keys.iter().map(|key| (key.clone(), Ok(()))).collect();
            shares.lock().unwrap_or_else(PoisonError::into_inner).push((connection, keys));
            std::future::ready(Ok(outcomes))
        };
        self.routed(route, keys, note).await.into_values().collect::<Result<()>>()?;
        Ok(shares.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl CommitSampler {
    /// `None` if a transaction was ending meanwhile. Otherwise each is either in the commits with all its markers before
    /// the ends, or not in the commits with none.
    pub async fn sample(&self) -> Result<Option<CommitSample>> {
        let before = self.transactions().await?;
        if before.iter().any(Transaction::is_ending) {
            return Ok(None);
        }
        let (commits, ends) = match tokio::try_join!(fetch_stable(&self.coordinator, &self.group), self.ends()) {
            Err(error) if error.code() == Some(ErrorCode::UNSTABLE_OFFSET_COMMIT) => return Ok(None),
            outcome => outcome?,
        };
        Ok((self.transactions().await? == before).then_some(CommitSample { commits, ends }))
    }

    async fn ends(&self) -> Result<BTreeMap<TopicPartition, i64>> {
        let ask = |(leader, share): &(Connection, Vec<_>)| {
            list(leader.clone(), share.clone(), OffsetAt::Latest, Isolation::ReadUncommitted)
        };
        let listed = try_join_all(Vec::from_iter(self.partitions.iter().map(ask))).await?;
        listed.into_iter().flatten().map(|(partition, end)| Ok((partition, end?.offset))).collect()
    }

    async fn transactions(&self) -> Result<Vec<Transaction>> {
        let calls = Vec::from_iter(self.transactional_ids.iter().map(|(coordinator, ids)| describe(coordinator, ids)));
        Ok(try_join_all(calls).await?.into_iter().flatten().collect())
    }
}

async fn describe(coordinator: &Connection, ids: &[String]) -> Result<Vec<Transaction>> {
    let request =
        DescribeTransactionsRequest::default().with_transactional_ids(ids.iter().map(|id| text(id)).collect());
    let found = coordinator.call(request).await?.transaction_states.into_iter().map(|it| {
        coordinator.check(it.error_code, None, || format!("describe the transactional id {}", *it.transactional_id))?;
        Ok(Transaction {
            state: it.transaction_state.to_string(),
            producer: (it.producer_id.0, it.producer_epoch),
            started_at: it.transaction_start_time_ms,
        })
    });
    found.collect()
}
