//! Admin calls, as methods of [`Client`](crate::Client).
//!
//! A call takes many items, sends each to the broker in charge of it, and gives each its own result.
//! It retries while a leader or a coordinator moves, and then leaves the decision to its caller.

mod acls;
mod commits;
mod configs;
mod distance;
mod epochs;
mod groups;
mod offsets;
mod producers;
pub(crate) mod rights;
mod routing;
mod topics;

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;

pub use self::acls::{Acl, Operation, PatternType, Permission, ResourceType};
pub use self::commits::Commit;
pub use self::configs::{ConfigEntry, ConfigSource};
pub use self::groups::{Group, GroupListing, ListedGroup, Member};
pub use self::offsets::{ListedOffset, OffsetAt};
pub use self::producers::{ProducerState, Transaction};
pub use self::rights::Rights;
pub use self::topics::NewTopic;
use crate::{Result, TopicPartition};

/// A result for every item that was asked about.
pub type Outcomes<K, T> = BTreeMap<K, Result<T>>;

/// A string as the protocol's messages hold it.
pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}

/// Sorted partitions, a topic at a time, as requests list them.
pub(crate) fn by_topic(partitions: &[TopicPartition]) -> impl Iterator<Item = (&str, &[TopicPartition])> {
    partitions.chunk_by(|left, right| left.topic == right.topic).map(|run| (&*run[0].topic, run))
}
