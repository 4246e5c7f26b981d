//! What the state machine asks of the engine, and what it hears back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::reader::{Fetch, FetchReply};
use tain_kafka::writer::{Produce, ProduceReply};
use tain_kafka::{BrokerId, Error, ErrorCode, Metadata, Reservation, TopicPartition};

use crate::copy::batches::{BatchRules, FetchedBatches, PreparedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::commit::PartitionCommit;
use crate::copy::equal_offsets::{Alignment, Cut, Fill, GapRules};
use crate::copy::open::{NotOpened, OpenRequest, OpenResults, OpenedPartition};
use crate::copy::purpose::Terms;
use crate::flow::Side;
use crate::flow::formats::OffsetSync;
use crate::schemas::Clearance;
use crate::state::map::Route;
use crate::state::origins::Echoes;

pub enum Command {
    Fetch(Fetch, Reservation),
    Produce(Produce),
    /// Codec work, which must stay off the I/O threads.
    Prepare {
        partition: TopicPartition,
        job: u64,
        fetched: FetchedBatches,
        rules: BatchRules,
    },
    /// `routed` are target topics that a transform has picked, each with a source topic that feeds it.
    Describe {
        side: Side,
        topics: Vec<Arc<str>>,
        routed: BTreeMap<Arc<str>, Arc<str>>,
    },
    Open {
        requests: Vec<OpenRequest>,
        source_topics: Vec<Arc<str>>,
        target_topics: Vec<Arc<str>>,
    },
    Compare {
        route: Route,
        opened: Box<OpenedPartition>,
        rules: BatchRules,
    },
    /// Instead of a comparison, for a partition that keeps its offsets.
    Align {
        route: Route,
        opened: Box<(OpenedPartition, Terms)>,
        rules: BatchRules,
        metadata: [Arc<Metadata>; 2],
    },
    /// Codec work, like `Prepare`.
    Cut {
        partition: TopicPartition,
        job: u64,
        fetched: FetchedBatches,
        rules: GapRules,
    },
    Fill(BrokerId, Vec<Fill>),
    /// Read the source's maps, to tell which of the routes' batches are echoes.
    FindEchoes {
        routes: Vec<Route>,
        source: Arc<Metadata>,
        target: Arc<Metadata>,
    },
    /// Ask whether the target has the schemas of what is fetched.
    AskSchemaGate,
    /// Find where the routes' targets end.
    Locate(Vec<Route>),
    Commit(Vec<PartitionCommit>),
    Sync(Vec<OffsetSync>),
    /// Take the transactional id at a new epoch.
    StartTransactions,
    /// Add the partitions to the transaction.
    Admit(BTreeSet<TopicPartition>),
    /// Drop every earlier command that has not ended, and bring no event of it.
    Abandon,
    /// Time an idle round trip to a target broker.
    Measure(BrokerId),
    /// Find whose transaction is open at the offset.
    Explain(TopicPartition, i64),
}

pub enum Event {
    Fetched(BrokerId, Result<FetchReply, Error>),
    Produced(BrokerId, u64, Result<ProduceReply, Error>),
    Prepared {
        partition: TopicPartition,
        job: u64,
        prepared: PreparedBatches,
    },
    Described(Side, Result<Metadata, Blockage>),
    Opened(OpenResults),
    Compared(TopicPartition, Box<Result<OpenedPartition, NotOpened>>),
    Aligned(TopicPartition, Box<Result<(OpenedPartition, Alignment), Blockage>>),
    Cut {
        partition: TopicPartition,
        job: u64,
        cut: Box<Result<Cut, Blockage>>,
    },
    /// Each step, with where its target ends afterwards.
    Filled(Vec<(Fill, Result<i64, Blockage>)>),
    EchoesFound(Vec<(TopicPartition, Result<Echoes, NotOpened>)>),
    SchemasCleared(Clearance),
    /// By source partition, for those whose target answered.
    Located(Vec<(TopicPartition, i64)>),
    Committed(Result<(), Blockage>),
    /// After a failure it gives the syncs back.
    Synced(Result<(), (Vec<OffsetSync>, Blockage)>),
    TransactionsStarted(Result<(), Blockage>),
    /// With the partitions that were refused, in which case none was added.
    Admitted(BTreeSet<TopicPartition>, Result<Vec<(TopicPartition, ErrorCode)>, Blockage>),
    Measured(BrokerId, Option<Duration>),
    Explained(TopicPartition, String),
}
