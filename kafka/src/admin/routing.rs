//! Sends items to the brokers in charge of them, and again while those move.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use kafka_protocol::messages::FindCoordinatorRequest;
use tokio::time::Instant;

use super::Outcomes;
use crate::connection::text;
use crate::{BrokerId, Client, Connection, Error, ErrorCode, Result, TopicPartition};

/// Finds the broker in charge of each item.
pub(super) trait Route<K>: Send + Sync {
    /// Bounds one request's work and its reply.
    const ITEMS_PER_REQUEST: usize = 200;

    /// `None` stands for any broker.
    fn locate(&self, client: &Client, keys: &[K])
    -> impl Future<Output = Result<Outcomes<K, Option<BrokerId>>>> + Send;
}

/// What a route needs of an item.
pub(super) trait Key: Clone + Ord + Send + Sync {}

impl<K: Clone + Ord + Send + Sync> Key for K {}

pub(super) struct AnyBroker;
pub(super) struct Controller;
pub(super) struct Leader;

/// The values are the protocol's key types.
#[derive(Clone, Copy)]
pub(super) enum Coordinator {
    Group = 0,
    Transaction = 1,
}

/// Like [`Coordinator::Group`], with all of a coordinator's groups in one share.
pub(super) struct WholeCoordinator;

impl Client {
    /// Calls `ask` with each broker's share of `keys`, in order, and retries those that may yet succeed.
    pub(super) fn routed<'a, K: Key + 'a, T: Send + 'a, Reply>(
        &'a self,
        route: impl Route<K> + 'a,
        keys: impl IntoIterator<Item = K>,
        ask: impl Fn(Connection, Vec<K>) -> Reply + Send + Sync + 'a,
    ) -> BoxFuture<'a, Outcomes<K, T>>
    where
        Reply: Future<Output = Result<Outcomes<K, T>>> + Send + 'a,
    {
        let mut open = Vec::from_iter(BTreeSet::from_iter(keys));
        async move {
            let deadline = Instant::now() + self.settings().api_timeout;
            let mut outcomes = Outcomes::new();
            let mut attempts = 0;
            while !open.is_empty() {
                if attempts > 0 {
                    tokio::time::sleep(self.settings().retry_backoff.after(attempts)).await;
                }
                outcomes.extend(self.attempt(&route, &open, &ask).await);
                attempts += 1;
                let in_time = Instant::now() < deadline;
                open.retain(|key| matches!(&outcomes[key], Err(error) if in_time && attempts < attempts_for(error)));
            }
            outcomes
        }
        .boxed()
    }

    /// [`Self::routed`] for a call about one thing.
    pub(super) async fn routed_once<K: Key, T: Send, Reply: Future<Output = Result<T>> + Send>(
        &self,
        route: impl Route<K>,
        key: K,
        ask: impl Fn(Connection) -> Reply + Send + Sync,
    ) -> Result<T> {
        let ask_one =
            |connection, keys: Vec<K>| ask(connection).map(|outcome| Ok(keys.into_iter().zip([outcome]).collect()));
        let outcome = self.routed(route, [key], ask_one).await.into_values().next();
        outcome.unwrap_or_else(|| Err(self.left_out()))
    }

    /// Asks every live broker, for what each knows only a share of.
    pub(super) async fn ask_every_broker<T: Send, Reply: Future<Output = Result<T>> + Send>(
        &self,
        ask: impl Fn(Connection) -> Reply + Send + Sync,
    ) -> Result<Vec<Result<T>>> {
        let brokers = self.metadata(Some(&[])).await?.brokers;
        Ok(join_all(brokers.into_keys().map(|broker| self.routed_once(broker, (), &ask))).await)
    }

    async fn attempt<K: Key, T, R: Route<K>, Reply: Future<Output = Result<Outcomes<K, T>>>>(
        &self,
        route: &R,
        keys: &[K],
        ask: &impl Fn(Connection, Vec<K>) -> Reply,
    ) -> Outcomes<K, T> {
        let mut outcomes = Outcomes::new();
        let mut shares = BTreeMap::<_, Vec<K>>::new();
        for (key, broker) in self.for_each_key(keys, route.locate(self, keys).await) {
            match broker {
                Ok(broker) => shares.entry(broker).or_default().push(key),
                Err(error) => drop(outcomes.insert(key, Err(error))),
            }
        }
        let mut requests = Vec::new();
        for (broker, share) in &shares {
            for keys in share.chunks(R::ITEMS_PER_REQUEST) {
                let reply = async move { ask(self.connection_to(*broker).await?, keys.to_vec()).await };
                requests.push(async move { self.for_each_key(keys, reply.await) });
            }
        }
        outcomes.extend(join_all(requests).await.into_iter().flatten());
        outcomes
    }

    async fn connection_to(&self, broker: Option<BrokerId>) -> Result<Connection> {
        match broker {
            Some(broker) => self.connection(broker).await,
            None => self.any_connection().await,
        }
    }

    /// Exactly one outcome per key, whatever the reply held.
    fn for_each_key<K: Key, T>(&self, keys: &[K], mut reply: Result<Outcomes<K, T>>) -> Outcomes<K, T> {
        let mut outcome = |key| match &mut reply {
            Ok(outcomes) => outcomes.remove(key).unwrap_or_else(|| Err(self.left_out())),
            Err(error) => Err(error.clone()),
        };
        keys.iter().map(|key| (key.clone(), outcome(key))).collect()
    }

    fn left_out(&self) -> Error {
        Error::Malformed { place: self.alias().into(), cause: "it leaves out something that was asked for".into() }
    }
}

/// One item's retries delay the results of the others, so only what mends quickly gets many. With the
/// default backoff 3 attempts take 0.3 s, 5 take 1.5 s and 30 take 27 s.
fn attempts_for(error: &Error) -> u32 {
    match error.code() {
        _ if !error.is_retriable() => 1,
        None | Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => 3,
        // A new cluster first has to create and load its coordinators' topic.
        Some(code) if code.is_coordinator_change() => 30,
        Some(_) => 5,
    }
}

fn all_to<K: Key>(keys: &[K], broker: Option<BrokerId>) -> Result<Outcomes<K, Option<BrokerId>>> {
    Ok(keys.iter().map(|key| (key.clone(), Ok(broker))).collect())
}

impl<K: Key> Route<K> for BrokerId {
    async fn locate(&self, _: &Client, keys: &[K]) -> Result<Outcomes<K, Option<BrokerId>>> {
        all_to(keys, Some(*self))
    }
}

impl<K: Key> Route<K> for AnyBroker {
    async fn locate(&self, client: &Client, keys: &[K]) -> Result<Outcomes<K, Option<BrokerId>>> {
        // Catches a remembered address that now belongs to another cluster, before we change anything there.
        client.metadata(Some(&[])).await?;
        all_to(keys, None)
    }
}

impl<K: Key> Route<K> for Controller {
    async fn locate(&self, client: &Client, keys: &[K]) -> Result<Outcomes<K, Option<BrokerId>>> {
        all_to(keys, client.metadata(Some(&[])).await?.controller)
    }
}

impl Route<TopicPartition> for Leader {
    const ITEMS_PER_REQUEST: usize = 5000;

    async fn locate(
        &self,
        client: &Client,
        keys: &[TopicPartition],
    ) -> Result<Outcomes<TopicPartition, Option<BrokerId>>> {
        let mut topics: Vec<Arc<str>> = keys.iter().map(|key| key.topic.clone()).collect();
        topics.dedup();
        let metadata = client.metadata(Some(&topics)).await?;
        let located = |key: &TopicPartition| {
            metadata.leader(key).map(Some).map_err(|code| client.refusal(format!("name the leader of {key}"), code))
        };
        Ok(keys.iter().map(|key| (key.clone(), located(key))).collect())
    }
}

impl Route<String> for WholeCoordinator {
    const ITEMS_PER_REQUEST: usize = usize::MAX;

    async fn locate(&self, client: &Client, keys: &[String]) -> Result<Outcomes<String, Option<BrokerId>>> {
        let mut located = Outcomes::new();
        let shares = keys.chunks(Coordinator::ITEMS_PER_REQUEST).map(|keys| Coordinator::Group.locate(client, keys));
        for share in join_all(Vec::from_iter(shares)).await {
            located.append(&mut share?);
        }
        Ok(located)
    }
}

impl Route<String> for Coordinator {
    async fn locate(&self, client: &Client, keys: &[String]) -> Result<Outcomes<String, Option<BrokerId>>> {
        // Keeps the brokers' addresses current.
        client.metadata(Some(&[])).await?;
        let connection = client.any_connection().await?;
        let request = || FindCoordinatorRequest::default().with_key_type(*self as i8);
        let located = |key: &str, code, detail: Option<&str>, broker| {
            let checked = connection.check(code, detail, || format!("name the coordinator of {key}"));
            (key.to_owned(), checked.map(|()| Some(broker)))
        };
        // Many keys fit in one request from v4 on (KIP-699).
        if connection.version_of::<FindCoordinatorRequest>()? >= 4 {
            let keys = keys.iter().map(|key| text(key)).collect();
            let found = connection.call(request().with_coordinator_keys(keys)).await?.coordinators;
            return Ok(found
                .iter()
                .map(|it| located(&it.key, it.error_code, it.error_message.as_deref(), it.node_id.0))
                .collect());
        }
        let calls: Vec<_> = keys.iter().map(|key| connection.call(request().with_key(text(key)))).collect();
        let replies = keys.iter().zip(join_all(calls).await);
        replies
            .map(|(key, reply)| reply.map(|it| located(key, it.error_code, it.error_message.as_deref(), it.node_id.0)))
            .collect()
    }
}
