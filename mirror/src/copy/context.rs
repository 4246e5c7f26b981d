//! The clusters, stores and reporter that a task's jobs work with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::OptionFuture;
use tain_connector::config::ConfigError;
use tain_connector::problems::{Diagnosis, ProblemKind, Reporter, Subject};
use tain_connector::{Destinations, ExactlyOnce, Failure, Lease, OffsetStore};
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Budget, Client, Error, ErrorCode, LogRecord, Metadata, TopicPartition, TransactionalProducer};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::blockage::Blockage;
use super::hanging::HangingTransactions;
use super::options::CopyOptions;
use super::purpose::Purpose;
use super::standby::Standby;
use crate::flow::formats::OffsetSync;
use crate::flow::{ClientKind, Side, SourceSettings};
use crate::state::map::{MapTopic, Route};
use crate::state::origins::{ClusterMaps, MapTopics};
use crate::topics::{new_copy, partition_count, replica_count, target_defaults};

/// Each comparison holds two connections and a few megabytes.
const COMPARISONS_AT_ONCE: usize = 16;
const MAP_SUBJECT: Subject = Subject::job("the offset map");

pub(super) struct CopyContext {
    pub settings: SourceSettings,
    pub purpose: Arc<dyn Purpose>,
    pub task: u32,
    /// Random, so that this start of the task can be told from any other.
    pub session: Uuid,
    standby: Mutex<Standby>,
    pub source: Client,
    source_admin: Client,
    /// With the task's producer settings, as mirrored records are written in Java.
    pub target: Client,
    pub target_admin: Client,
    pub target_reader: Client,
    /// Padding keeps a connection busy, which markers and look-ups must not queue behind.
    pub target_padder: Client,
    pub idempotent: bool,
    pub map: Arc<MapTopic>,
    pub source_maps: Arc<ClusterMaps>,
    pub offsets: Arc<dyn OffsetStore>,
    pub destinations: Option<Arc<dyn Destinations>>,
    pub budget: Budget,
    pub lease: Lease,
    pub comparisons: Semaphore,
    pub exactly_once: Option<ExactlyOnce>,
    transactions: Mutex<Option<Arc<TransactionalProducer>>>,
    pub hanging: HangingTransactions,
    syncs: Client,
    reporter: Reporter,
}

impl CopyContext {
    pub fn new(options: &CopyOptions, maps: &MapTopics) -> Result<Self, ConfigError> {
        let flow = &options.settings.flow;
        let client =
            |side, kind, role| flow.client(side, kind, role).map(|settings| Client::new(flow.alias(side), settings));
        Ok(Self {
            settings: options.settings.clone(),
            purpose: Arc::clone(&options.purpose),
            task: options.task,
            session: Uuid::new_v4(),
            standby: Mutex::new(Standby::new(options.owner.clone())),
            source: client(Side::Source, ClientKind::Consumer, "replication-consumer")?,
            source_admin: client(Side::Source, ClientKind::Admin, "replication-source-admin")?,
            target: Client::new(&flow.target_alias, options.producer.clone()),
            target_padder: Client::new(&flow.target_alias, options.producer.clone()),
            target_admin: client(Side::Target, ClientKind::Admin, "replication-target-admin")?,
            target_reader: client(Side::Target, ClientKind::Consumer, "replication-target-consumer")?,
            idempotent: options.producer.producer.is_idempotent(),
            map: maps.map(flow)?,
            source_maps: maps.cluster_maps(flow, Side::Source)?,
            offsets: Arc::clone(&options.offsets),
            destinations: options.destinations.clone(),
            lease: options.lease.clone(),
            budget: options.budget.clone(),
            comparisons: Semaphore::new(COMPARISONS_AT_ONCE),
            syncs: client(
                flow.syncs_side,
                ClientKind::Producer,
                &format!("offset-syncs-{}-producer", flow.syncs_side),
            )?,
            exactly_once: options.exactly_once.clone(),
            transactions: Mutex::default(),
            hanging: HangingTransactions::default(),
            reporter: options.reporter.clone(),
        })
    }

    /// Has the caller create a topic that a transform names, if it does that.
    pub async fn prepare_topic(&self, topic: &str) -> Result<(), Failure> {
        OptionFuture::from(self.destinations.as_ref().map(|it| it.prepare(topic))).await.unwrap_or(Ok(()))
    }

    pub fn standby(&self) -> MutexGuard<'_, Standby> {
        self.standby.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the map topic to its end, and returns whether there is one.
    pub async fn read_map(&self) -> Result<bool, Blockage> {
        if !self.map.is_present() {
            match self.map.create(self.settings.map_replication_factor).await {
                Err(error @ Error::Refused { .. }) if !error.is_retriable() => self.go_without_map(&error),
                outcome => outcome?,
            }
        }
        self.map.catch_up().await?;
        if let Some(transactions) = self.transactions() {
            self.map.await_marker(transactions.producer().id).await?;
        }
        Ok(self.map.is_present())
    }

    /// The producer of the current epoch, under exactly-once.
    pub fn transactions(&self) -> Option<Arc<TransactionalProducer>> {
        self.transactions.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn start_transactions(&self) -> Result<(), Blockage> {
        let Some(ExactlyOnce { transactional_id, worker, .. }) = &self.exactly_once else { return Ok(()) };
        worker.confirm().await?;
        let start = || TransactionalProducer::start(self.target.clone(), transactional_id);
        let mut producer = start().await?;
        // An abort reaches only the partitions that were added. Opening finds again whatever this fails to end.
        let hanging = self.hanging.take();
        if !hanging.is_empty() && producer.add(&hanging).await?.is_empty() {
            worker.confirm().await?;
            producer = start().await?;
        }
        worker.confirm().await?;
        *self.transactions.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(producer));
        Ok(())
    }

    /// Gives the partitions that the target will not add to the transaction.
    pub async fn admit(
        &self,
        partitions: &BTreeSet<TopicPartition>,
    ) -> Result<Vec<(TopicPartition, ErrorCode)>, Blockage> {
        let Some(transactions) = self.transactions() else { return Ok(Vec::new()) };
        Ok(transactions.add(partitions).await?)
    }

    pub async fn create_map(&self) -> Result<(), Blockage> {
        self.map.create(self.settings.map_replication_factor).await?;
        Ok(self.map.catch_up().await?)
    }

    pub fn go_without_map(&self, error: &Error) {
        let cause = format!("as with Java, a crash repeats records and groups translate inexactly, because {error}");
        let remedy = format!("let Tain create, read and write {}, then restart the task", self.map.name());
        self.reporter.raise(MAP_SUBJECT, Diagnosis::new(ProblemKind::NoOffsetMap, cause).remedy(remedy));
    }

    pub fn go_with_map(&self) {
        self.reporter.resolve(&MAP_SUBJECT);
    }

    pub fn go_without_idempotence(&self, error: &Error) {
        let cause =
            format!("retries and crashes may repeat records, and one batch is in flight at a time, because {error}");
        let remedy = match error {
            Error::Unsupported { .. } => "to accept that, give the flow's producer enable.idempotence=false",
            _ => "grant Tain's principal IdempotentWrite on the target cluster, then restart the task",
        };
        self.reporter
            .raise(Subject::job("idempotence"), Diagnosis::new(ProblemKind::NoIdempotence, cause).remedy(remedy));
    }

    /// `routed` topics are created first if they are missing, each like the source topic that feeds it.
    pub async fn describe(
        &self,
        side: Side,
        topics: &[Arc<str>],
        routed: BTreeMap<Arc<str>, Arc<str>>,
    ) -> Result<Metadata, Blockage> {
        for (topic, source) in routed {
            let subject = Subject::Topic(topic.clone());
            match self.create_routed(topic, source).await {
                Ok(()) => self.reporter.resolve(&subject),
                Err(blockage) => self.reporter.raise(subject, blockage.into()),
            }
        }
        let client = if side == Side::Source { &self.source } else { &self.target };
        Ok(client.metadata(Some(topics)).await?)
    }

    async fn create_routed(&self, topic: Arc<str>, source: Arc<str>) -> Result<(), Blockage> {
        self.prepare_topic(&topic).await?;
        if self.settings.flow.worker_creates_topics {
            return Ok(());
        }
        let (admin, names) = (&self.source_admin, std::slice::from_ref(&source));
        let (listing, mut described) = tokio::join!(admin.metadata(Some(names)), admin.describe_topic_configs(names));
        let source_configs = described.remove(&source).transpose()?.unwrap_or_default();
        let original = listing?.topics.remove(&source).unwrap_or_default();
        let (partitions, replicas) = (partition_count(&original).max(1), replica_count(&original));
        let defaults = target_defaults(&self.settings, &self.target_admin, &topic, replicas).await;
        self.target_admin
            .ensure_topic(&new_copy(&self.settings, topic, partitions, replicas, &source_configs, &defaults))
            .await?;
        Ok(())
    }

    /// By source partition. A target that does not answer is reported by whatever has to write it.
    pub async fn target_ends(&self, routes: Vec<Route>) -> Vec<(TopicPartition, i64)> {
        let targets: Vec<_> = routes.iter().map(Route::target_partition).collect();
        let ends = self.target.list_offsets(&targets, OffsetAt::Latest, Isolation::ReadUncommitted).await;
        let end =
            |route: Route| Some((route.source.clone(), ends.get(&route.target_partition())?.as_ref().ok()?.offset));
        routes.into_iter().filter_map(end).collect()
    }

    pub async fn write_syncs(&self, syncs: &[OffsetSync]) -> Result<(), Blockage> {
        let records: Vec<_> = syncs.iter().map(|sync| LogRecord::new(sync.key(), sync.value())).collect();
        let partition = TopicPartition::new(self.settings.flow.offset_syncs_topic(), 0);
        self.syncs.append(&partition, &records).await.map(drop).map_err(|error| match error.code() {
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                Blockage::from(error)
                    .remedy("set offset-syncs.topic.location=target, or emit.offset-syncs.enabled=false")
            }
            _ => error.into(),
        })
    }

    /// Names the producer as well as the source will tell: brokers before 3.0 do not.
    pub async fn owner_of_transaction(&self, partition: &TopicPartition, offset: i64) -> String {
        let producers =
            self.source.describe_producers(std::slice::from_ref(partition)).await.into_values().flatten().flatten();
        let Some(id) = producers.filter(|it| it.transaction_start == Some(offset)).map(|it| it.producer_id).next()
        else {
            return "a producer".to_owned();
        };
        match self.source.list_transactions(&[id]).await.ok().and_then(|mut names| names.remove(&id)) {
            Some(name) => format!("producer {id} (transactional id {name})"),
            None => format!("producer {id}"),
        }
    }
}
