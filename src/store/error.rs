//! What can go wrong with an internal topic.

use tain_connector::Failure;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Kafka(#[from] tain_kafka::Error),
    #[error("cannot start a client for {cluster}: {cause}")]
    Client { cluster: String, cause: String },
    /// The topic exists, but would lose or reorder what we store. Only an operator can mend it.
    #[error("topic {topic} on {cluster} cannot hold a worker's state: {fault}")]
    Unusable { cluster: String, topic: String, fault: String },
    #[error("cannot read topic {topic} on {cluster}: {cause}")]
    Read { cluster: String, topic: String, cause: String, is_refusal: bool },
    /// Any of the records may have been stored.
    #[error("cannot write to topic {topic} on {cluster}: {cause}")]
    Write { cluster: String, topic: String, cause: Box<tain_kafka::Error> },
    #[error("cannot run a transaction as {id} on {cluster}: {cause}")]
    Transaction { cluster: String, id: String, cause: Box<tain_kafka::Error> },
    #[error("another producer has taken the transactional id {id} on {cluster}")]
    Fenced { cluster: String, id: String },
    #[error("a record of {bytes} bytes is over the max.message.bytes of topic {topic} on {cluster}, over max.request.size, \
         or over the limit of {} MiB", super::producer::MAX_RECORD_BYTES >> 20)]
    TooLarge { cluster: String, topic: String, bytes: usize },
}

impl StoreError {
    /// Whether someone has to mend a setting or a right, as opposed to waiting for the cluster.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Kafka(error) => !error.is_retriable(),
            Self::Read { is_refusal, .. } => *is_refusal,
            Self::Write { cause, .. } | Self::Transaction { cause, .. } => !cause.is_retriable(),
            Self::Client { .. } | Self::Unusable { .. } | Self::Fenced { .. } | Self::TooLarge { .. } => true,
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(error.to_string())
    }
}
