//! What can go wrong between us and a cluster, and whether trying again may help.

use std::fmt;
use std::ops::Range;

use kafka_protocol::ResponseError;

use crate::TopicPartition;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error code of the Kafka protocol. Zero, which means success, is never one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ErrorCode(i16);

impl ErrorCode {
    pub(crate) const UNKNOWN_SERVER_ERROR: Self = Self(-1);
    pub const OFFSET_OUT_OF_RANGE: Self = Self(1);
    pub const CORRUPT_MESSAGE: Self = Self(2);
    pub const UNKNOWN_TOPIC_OR_PARTITION: Self = Self(3);
    pub const LEADER_NOT_AVAILABLE: Self = Self(5);
    pub const NOT_LEADER_OR_FOLLOWER: Self = Self(6);
    pub const REQUEST_TIMED_OUT: Self = Self(7);
    pub const MESSAGE_TOO_LARGE: Self = Self(10);
    const COORDINATOR_LOAD_IN_PROGRESS: Self = Self(14);
    const COORDINATOR_NOT_AVAILABLE: Self = Self(15);
    const NOT_COORDINATOR: Self = Self(16);
    pub const INVALID_TOPIC: Self = Self(17);
    pub const RECORD_LIST_TOO_LARGE: Self = Self(18);
    pub const NOT_ENOUGH_REPLICAS: Self = Self(19);
    pub const UNKNOWN_MEMBER_ID: Self = Self(25);
    pub const TOPIC_AUTHORIZATION_FAILED: Self = Self(29);
    pub(crate) const GROUP_AUTHORIZATION_FAILED: Self = Self(30);
    pub const CLUSTER_AUTHORIZATION_FAILED: Self = Self(31);
    pub const INVALID_TIMESTAMP: Self = Self(32);
    pub(crate) const UNSUPPORTED_SASL_MECHANISM: Self = Self(33);
    pub(crate) const ILLEGAL_SASL_STATE: Self = Self(34);
    pub(crate) const UNSUPPORTED_VERSION: Self = Self(35);
    pub const TOPIC_ALREADY_EXISTS: Self = Self(36);
    pub const INVALID_PARTITIONS: Self = Self(37);
    pub const INVALID_REPLICATION_FACTOR: Self = Self(38);
    pub const INVALID_CONFIG: Self = Self(40);
    const INVALID_REQUEST: Self = Self(42);
    pub const UNSUPPORTED_FOR_MESSAGE_FORMAT: Self = Self(43);
    pub const POLICY_VIOLATION: Self = Self(44);
    pub const OUT_OF_ORDER_SEQUENCE_NUMBER: Self = Self(45);
    pub(crate) const DUPLICATE_SEQUENCE_NUMBER: Self = Self(46);
    pub const INVALID_PRODUCER_EPOCH: Self = Self(47);
    pub(crate) const INVALID_TXN_STATE: Self = Self(48);
    pub(crate) const INVALID_PRODUCER_ID_MAPPING: Self = Self(49);
    const CONCURRENT_TRANSACTIONS: Self = Self(51);
    pub const TRANSACTIONAL_ID_AUTHORIZATION_FAILED: Self = Self(53);
    pub const SECURITY_DISABLED: Self = Self(54);
    pub(crate) const OPERATION_NOT_ATTEMPTED: Self = Self(55);
    pub(crate) const UNKNOWN_PRODUCER_ID: Self = Self(59);
    pub(crate) const GROUP_ID_NOT_FOUND: Self = Self(69);
    pub(crate) const FETCH_SESSION_ID_NOT_FOUND: Self = Self(70);
    pub(crate) const INVALID_FETCH_SESSION_EPOCH: Self = Self(71);
    pub const UNSUPPORTED_COMPRESSION_TYPE: Self = Self(76);
    pub const INVALID_RECORD: Self = Self(87);
    pub(crate) const UNSTABLE_OFFSET_COMMIT: Self = Self(88);
    pub(crate) const PRODUCER_FENCED: Self = Self(90);
    pub(crate) const TRANSACTION_ABORTABLE: Self = Self(120);

    /// The error that a response's code stands for, if any.
    pub(crate) fn from_wire(code: i16) -> Option<Self> {
        (code != 0).then_some(Self(code))
    }

    pub fn is_retriable(self) -> bool {
        self == Self::CONCURRENT_TRANSACTIONS
            || ResponseError::try_from_code(self.0).is_some_and(|error| error.is_retriable())
    }

    /// Whether a group's or a transaction's coordinator is moving or still loading.
    pub(crate) fn is_coordinator_change(self) -> bool {
        matches!(self, Self::COORDINATOR_LOAD_IN_PROGRESS | Self::COORDINATOR_NOT_AVAILABLE | Self::NOT_COORDINATOR)
    }

    /// Whether a cluster objects to a topic's configs or its shape. Services differ in the code that they use.
    pub fn is_objection(self) -> bool {
        matches!(
            self,
            Self::INVALID_CONFIG | Self::POLICY_VIOLATION | Self::INVALID_REQUEST | Self::INVALID_REPLICATION_FACTOR
        )
    }

    /// Whether a later holder of the transactional id, or the transaction's timeout, has raised the epoch.
    pub fn is_fencing(self) -> bool {
        matches!(self, Self::PRODUCER_FENCED | Self::INVALID_PRODUCER_EPOCH)
    }

    pub fn is_authorization(self) -> bool {
        matches!(
            self,
            Self::TOPIC_AUTHORIZATION_FAILED | Self::GROUP_AUTHORIZATION_FAILED | Self::CLUSTER_AUTHORIZATION_FAILED
        )
    }
}

/// Spells the code as Kafka's documentation does, since that is what operators search for.
impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ResponseError::try_from_code(self.0) {
            None | Some(ResponseError::Unknown(_)) => write!(f, "error code {}", self.0),
            Some(known) => {
                for (index, letter) in format!("{known:?}").char_indices() {
                    if index > 0 && letter.is_ascii_uppercase() {
                        f.write_str("_")?;
                    }
                    write!(f, "{}", letter.to_ascii_uppercase())?;
                }
                Ok(())
            }
        }
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `place` is for people: the cluster's alias and the address that was tried.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No connection could be made, so nothing was sent.
    #[error("cannot reach {place}: {cause}")]
    Unreachable { place: String, cause: String },
    /// The connection broke or timed out, so the broker may or may not have acted.
    #[error("lost the connection to {place}: {cause}")]
    Disconnected { place: String, cause: String },
    #[error("cannot log in to {place}: {cause}")]
    Authentication { place: String, cause: String },
    #[error("{place} does not offer {what}")]
    Unsupported { place: String, what: String },
    #[error("{place} sent a malformed reply: {cause}")]
    Malformed { place: String, cause: String },
    /// Fetches below the log's end bring neither a batch nor an error.
    #[error(
        "{place} serves no record of {partition} from offset {}, though the log goes on to {}; if the topic uses \
         tiered storage, check that it can be read",
        offsets.start, offsets.end
    )]
    Withheld { place: String, partition: TopicPartition, offsets: Range<i64> },
    /// `action` completes "refused to ...", and `detail` is the broker's own message.
    #[error("{place} refused to {action}: {code}{}", detail.as_ref().map(|text| format!(" ({text})")).unwrap_or_default())]
    Refused { place: String, action: String, code: ErrorCode, detail: Option<String> },
}

impl Error {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same call may succeed with nobody changing anything.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Disconnected { .. } | Self::Withheld { .. } => true,
            Self::Refused { code, .. } => code.is_retriable(),
            Self::Authentication { .. } | Self::Unsupported { .. } | Self::Malformed { .. } => false,
        }
    }
}
