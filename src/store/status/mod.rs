//! The status topic: what each connector and task reports, and the topics that each writes to.

mod record;
mod state;

use tain_kafka::admin::NewTopic;
use tokio::sync::watch;

use super::log::Log;
use super::{Access, StoreError, topic};
pub use record::{Discovery, Status, StatusRecord};
pub use state::StatusState;

pub struct StatusStore {
    log: Log,
    state: watch::Receiver<StatusState>,
}

impl StatusStore {
    pub(super) async fn open(access: &Access, topic: &NewTopic) -> Result<Self, StoreError> {
        let partitions = topic::prepare(&access.admin, topic).await?;
        let (writer, state) = watch::channel(StatusState::default());
        let apply =
            move |_, entry| StatusRecord::decode(&entry).map(|record| writer.send_modify(|state| state.apply(record)));
        Ok(Self { log: Log::open(access, topic.name.clone(), partitions, apply).await?, state })
    }

    pub fn state(&self) -> watch::Ref<'_, StatusState> {
        self.state.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<StatusState> {
        self.state.clone()
    }

    /// Returns once the records are in the topic, and before they show in [`Self::state`].
    pub async fn append(&self, records: &[StatusRecord]) -> Result<(), StoreError> {
        self.log.append(records.iter().map(StatusRecord::encode), None).await
    }

    /// Returns once the records are in the topic and in [`Self::state`].
    pub async fn write(&self, records: &[StatusRecord]) -> Result<(), StoreError> {
        self.append(records).await?;
        self.log.read_to_end().await
    }
}
