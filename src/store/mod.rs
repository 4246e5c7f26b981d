//! Connect's three internal topics: configs, offsets and statuses.
//!
//! Each has a `record` module with its bytes, and a store that follows the topic into memory, so
//! that reading never needs the network.

mod config;
mod entry;
mod error;
mod follower;
mod log;
mod offset;
mod producer;
mod status;
mod topic;
mod transactor;

use tain_kafka::Client;
use tain_kafka::admin::NewTopic;
use tokio::sync::mpsc;

pub use config::{Command, ConfigRecord, ConfigState, ConfigStore, StoredConnector, Target};
pub use error::StoreError;
pub use log::Access;
pub use offset::OffsetTopic;
pub use producer::{Idempotence, Producer};
pub use status::{Discovery, Status, StatusRecord, StatusState, StatusStore};
pub use transactor::Transactor;

/// How to create each topic that is missing.
#[derive(Clone)]
pub struct InternalTopics {
    pub config: NewTopic,
    pub offset: NewTopic,
    pub status: NewTopic,
}

pub struct Stores {
    pub configs: ConfigStore,
    pub offsets: OffsetTopic,
    pub statuses: StatusStore,
}

impl Stores {
    /// Creates or checks the topics and reads them to their ends. Commands that reach the config
    /// topic after that go to `commands`.
    pub async fn open(
        client: &Client,
        topics: &InternalTopics,
        commands: mpsc::Sender<Command>,
    ) -> Result<Self, StoreError> {
        let access = Access::through(client);
        let (configs, offsets, statuses) = tokio::try_join!(
            ConfigStore::open(&access, &topics.config, commands),
            OffsetTopic::open(&access, &topics.offset),
            StatusStore::open(&access, &topics.status),
        )?;
        Ok(Self { configs, offsets, statuses })
    }
}
