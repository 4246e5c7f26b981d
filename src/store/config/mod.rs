//! The config topic: connectors, their task configs and their target states.

mod record;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tain_kafka::admin::NewTopic;
use tokio::sync::{mpsc, watch};

use super::log::Log;
use super::{Access, StoreError, Transactor, topic};
pub use record::{Command, ConfigRecord, Target};
pub use state::{ConfigState, StoredConnector};

pub struct ConfigStore {
    log: Log,
    state: watch::Receiver<ConfigState>,
}

impl ConfigStore {
    pub(super) async fn open(
        access: &Access,
        topic: &NewTopic,
        commands: mpsc::Sender<Command>,
    ) -> Result<Self, StoreError> {
        let partitions = topic::prepare(&access.admin, topic).await?;
        if partitions.len() > 1 {
            let fault = format!("it has {} partitions, and configs keep their order only in one", partitions.len());
            return Err(topic::unusable(&access.admin, topic, fault));
        }
        let (writer, state) = watch::channel(ConfigState::default());
        let replayed = Arc::new(AtomicBool::new(false));
        let is_live = replayed.clone();
        let apply = move |offset, entry| {
            let Some(record) = ConfigRecord::decode(&entry)? else { return Ok(()) };
            let mut command = None;
            writer.send_modify(|state| command = state.apply(offset, record));
            if let Some(command) = command.filter(|_| is_live.load(Ordering::Relaxed))
                && let Err(mpsc::error::TrySendError::Full(command)) = commands.try_send(command)
            {
                tracing::warn!("too many requests are waiting, so this one is dropped: {command:?}");
            }
            Ok(())
        };
        let log = Log::open(access, topic.name.clone(), partitions, apply).await?;
        replayed.store(true, Ordering::Relaxed);
        Ok(Self { log, state })
    }

    pub fn state(&self) -> watch::Ref<'_, ConfigState> {
        self.state.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<ConfigState> {
        self.state.clone()
    }

    pub fn connector(&self, name: &str) -> Option<StoredConnector> {
        self.state().connector(name).cloned()
    }

    pub async fn read_to_end(&self) -> Result<(), StoreError> {
        self.log.read_to_end().await
    }

    /// Returns once the records are in the topic, and before they show in [`Self::state`].
    pub async fn append(&self, records: &[ConfigRecord], transactor: Option<&Transactor>) -> Result<(), StoreError> {
        self.log.append(records.iter().map(ConfigRecord::encode), transactor).await
    }

    /// For the records that any worker may write. Returns once they are in the topic and in [`Self::state`].
    pub async fn write(&self, records: &[ConfigRecord]) -> Result<(), StoreError> {
        self.append(records, None).await?;
        self.read_to_end().await
    }
}
