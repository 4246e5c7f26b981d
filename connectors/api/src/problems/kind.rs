//! Every kind of problem. The names are in the API and label metrics, so they never change.

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum ProblemKind {
            $($(#[$doc])* $variant,)*
        }

        impl ProblemKind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

kinds! {
    /// A cluster does not answer.
    Unreachable = "unreachable",
    /// A cluster refuses the login.
    Authentication = "authentication",
    /// A right is missing.
    NotAuthorized = "not_authorized",
    /// A cluster refuses a request for another reason.
    Refused = "refused",
    /// A worker cannot reach the cluster that it needs to start or to place a connector.
    Unavailable = "unavailable",
    /// The worker's cluster or one of its topics was made again, and the worker starts afresh.
    ClusterReplaced = "cluster_replaced",
    /// A config is not in the config topic yet.
    NotStored = "not_stored",
    /// A task runs under an earlier config of its connector.
    ConfigOutdated = "config_outdated",
    /// An exactly-once task waits for earlier ones to be fenced.
    NotFenced = "not_fenced",
    /// An exactly-once task cannot confirm that its config is still the latest.
    NotConfirmed = "not_confirmed",
    /// The offsets topic, or another part of the worker, fails.
    Worker = "worker",
    /// The worker may not write.
    NoLease = "no_lease",
    /// The map topic cannot be read.
    OffsetMap = "offset_map",
    /// Copying goes on without a map topic.
    NoOffsetMap = "no_offset_map",
    /// Copying goes on without a producer id.
    NoIdempotence = "no_idempotence",
    /// A pattern cannot decide on a name.
    Filter = "filter",
    /// A transform or a converter fails.
    Transform = "transform",
    /// The rules give a topic's copy an illegal name, or another topic's.
    Naming = "naming",
    /// A topic's records would go round for ever.
    Loop = "loop",
    /// A topic came from the target. Like one whose name says so, it is left out with no warning.
    Cycle = "cycle",
    /// A copy's config does not follow its source's.
    ConfigsDiffer = "configs_differ",
    /// A source partition cannot be read.
    SourceUnavailable = "source_unavailable",
    /// A target partition cannot be written.
    TargetUnavailable = "target_unavailable",
    /// A partition does not exist.
    MissingPartition = "missing_partition",
    /// A partition has no leader.
    OfflinePartition = "offline_partition",
    /// Copying waits for a transaction to end.
    OpenTransaction = "open_transaction",
    /// A source batch is damaged.
    CorruptBatch = "corrupt_batch",
    /// A record is larger than a limit.
    RecordTooLarge = "record_too_large",
    /// The target refuses a record's timestamp.
    InvalidTimestamp = "invalid_timestamp",
    /// The target refuses a record.
    InvalidRecord = "invalid_record",
    /// Batches for a slow target fill the buffer.
    BufferFull = "buffer_full",
    /// A partition takes long to open.
    SlowOpening = "slow_opening",
    /// A partition keeps closing without progress.
    Unstable = "unstable",
    /// Another task or connector has the partition.
    Fenced = "fenced",
    /// There is no offset to start from.
    NoPosition = "no_position",
    /// A topic was deleted and made again.
    TopicRecreated = "topic_recreated",
    /// The source deleted records before they were copied.
    DataLost = "data_lost",
    /// A partition cannot keep its offsets, though it is to.
    UnequalOffsets = "unequal_offsets",
    /// Offsets may hold Java's copies of the target.
    JavaRange = "java_range",
    /// Tain found a mistake of its own, and stopped before doing harm.
    BrokenInvariant = "broken_invariant",
    /// A failover has taken it, as the operator asked.
    FailedOver = "failed_over",
    /// Its topic is paused, as the operator asked.
    Paused = "paused",
    /// A failed-over partition still grows on the source.
    ProducerLeftBehind = "producer_left_behind",
    /// A group is marked, and its move has not finished.
    NotMoved = "not_moved",
    /// A heartbeat or a checkpoint could not be written.
    NotWritten = "not_written",
    /// A commit has no place on the target.
    Untranslated = "untranslated",
    /// A group has members on the target.
    ActiveOnTarget = "active_on_target",
    /// Records that were written only on the target hold a group's place there back.
    HeldBack = "held_back",
    /// A stateful application has no recovery point to resume from.
    NoRecoveryPoint = "no_recovery_point",
    /// A group has gone back on the source, below what was synced.
    Rewound = "rewound",
    /// More than one source partition is copied to the target's.
    SeveralFeeders = "several_feeders",
    /// A schema registry does not answer.
    RegistryUnavailable = "registry_unavailable",
    /// A subject's id or version stands for something else on the target.
    SchemaClash = "schema_clash",
    /// The target's registry cannot keep ids.
    NoSchemaImport = "no_schema_import",
    /// Records wait for their schemas.
    SchemaMissing = "schema_missing",
    /// Records are copied while a schema registry fails.
    SchemasUnordered = "schemas_unordered",
    /// The lag exporter cannot measure something.
    Lag = "lag",
}

impl ProblemKind {
    /// Whether a topic that has such a problem is left out on purpose, and so is owed no copy.
    pub fn leaves_topic_out(self) -> bool {
        matches!(self, Self::Filter | Self::Transform | Self::Naming | Self::Loop | Self::Cycle)
    }

    /// `None` for a kind that only a later release has.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }
}

impl serde::Serialize for ProblemKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
