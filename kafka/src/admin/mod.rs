//! Admin calls, as methods of [`Client`](crate::Client).
//!
//! A call takes many items, sends each to the broker in charge of it, and gives each its own result.
//! It retries while a leader or a coordinator moves, and then leaves the decision to its caller.

mod absence;
mod acls;
mod batches;
mod commits;
mod configs;
mod deletions;
mod distance;
mod epoch_search;
mod epochs;
mod fitting;
mod groups;
mod markers;
mod offsets;
pub mod offsets_topic;
mod producers;
mod records;
mod rights;
mod routing;
mod sampler;
mod silence;
mod topics;

use std::collections::BTreeMap;

pub use self::acls::{Acl, Operation, PatternType, Permission, ResourceType};
pub use self::commits::Commit;
pub use self::configs::{ConfigEntry, ConfigSource};
pub use self::fitting::{Fallback, RefusedConfig};
pub use self::groups::{Group, GroupListing, ListedGroup, Member};
pub use self::markers::Markers;
pub use self::offsets::{ListedOffset, OffsetAt};
pub use self::producers::ProducerState;
pub use self::rights::Rights;
pub use self::sampler::{CommitSample, CommitSampler};
pub use self::topics::NewTopic;
use crate::Result;

/// A result for every item that was asked about.
pub type Outcomes<K, T> = BTreeMap<K, Result<T>>;
