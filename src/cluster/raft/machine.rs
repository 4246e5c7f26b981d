//! Raft's state machine, which is the latest assignment, and its snapshots.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::EntryPayload;
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine, Snapshot};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Types;
use super::store::Store;
use crate::cluster::rules::Assignment;

pub type AssignmentSnapshot = SnapshotOf<Types, Arc<Assignment>>;

/// The whole state at one point of the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Image {
    pub meta: SnapshotMetaOf<Types>,
    pub assignment: Arc<Assignment>,
}

impl From<Image> for AssignmentSnapshot {
    fn from(Image { meta, assignment }: Image) -> Self {
        Snapshot { meta, snapshot: assignment }
    }
}

/// Lives in memory. After a restart Raft replays the log over the stored snapshot.
pub struct Machine {
    store: Store,
    meta: SnapshotMetaOf<Types>,
    assignment: watch::Sender<Arc<Assignment>>,
}

impl Machine {
    pub fn new(store: Store) -> Self {
        let Image { meta, assignment } = store.snapshot().unwrap_or_default();
        Self { store, meta, assignment: watch::Sender::new(assignment) }
    }

    pub fn assignment(&self) -> watch::Receiver<Arc<Assignment>> {
        self.assignment.subscribe()
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Arc<Assignment>;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.meta.last_log_id, self.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.meta.last_log_id = Some(entry.log_id);
            match entry.payload {
                EntryPayload::Normal(next) if next.follows(&self.assignment.borrow()) => {
                    self.assignment.send_replace(next);
                }
                EntryPayload::Membership(membership) => {
                    self.meta.last_membership = StoredMembershipOf::<Types>::new(Some(entry.log_id), membership);
                }
                EntryPayload::Normal(_) | EntryPayload::Blank => {}
            }
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        let image = Image { meta: self.meta.clone(), assignment: self.assignment.borrow().clone() };
        SnapshotBuilder { store: self.store.clone(), image }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, assignment: Arc<Assignment>) -> io::Result<()> {
        self.store.save_snapshot(Image { meta: meta.clone(), assignment: assignment.clone() }).await?;
        self.meta = meta.clone();
        self.assignment.send_replace(assignment);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<AssignmentSnapshot>> {
        Ok(self.store.snapshot().map(Image::into))
    }
}

pub struct SnapshotBuilder {
    store: Store,
    image: Image,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Arc<Assignment>;

    async fn build_snapshot(&mut self) -> io::Result<AssignmentSnapshot> {
        self.store.save_snapshot(self.image.clone()).await?;
        Ok(self.image.clone().into())
    }
}
