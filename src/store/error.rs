//! What can go wrong with an internal topic.

use rdkafka::error::KafkaError;
use tain_connector::Failure;
use tain_kafka::Client;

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
    Read { cluster: String, topic: String, cause: String },
    /// Any of the records may have been stored.
    #[error("cannot write to topic {topic} on {cluster}: {cause}")]
    Write { cluster: String, topic: String, cause: String },
    #[error("cannot run a transaction as {id} on {cluster}: {cause}")]
    Transaction { cluster: String, id: String, cause: String },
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
            // librdkafka's words for each of Kafka's authorization errors.
            Self::Read { cause, .. } | Self::Write { cause, .. } | Self::Transaction { cause, .. } => {
                cause.to_ascii_lowercase().contains("authorization failed")
            }
            Self::Client { .. } | Self::Unusable { .. } | Self::Fenced { .. } | Self::TooLarge { .. } => true,
        }
    }

    /// librdkafka's own message for a bad setting quotes the value, which may be a secret.
    pub(super) fn client(client: &Client, error: &KafkaError) -> Self {
        let cause = match error {
            KafkaError::ClientConfig(_, _, key, _) => format!("librdkafka refuses the value of {key}"),
            other => other.to_string(),
        };
        Self::Client { cluster: client.alias().to_owned(), cause }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(error.to_string())
    }
}
