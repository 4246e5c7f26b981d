//! One generation's Raft group, on openraft.

mod data_dir;
mod machine;
mod network;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::{SerdeInstantOf, WatchReceiverOf};
use openraft::{ChangeMembers, Config, Instant as _, RaftMetrics, SnapshotPolicy};
use tokio::sync::watch;

pub use self::data_dir::DataDir;
use self::machine::{Image, Machine};
use self::network::Network;
use self::store::Store;
use super::Address;
use super::peer::{CallRefusal, Caller, Route, answer};
use super::rules::{Assignment, Change, GenerationId, NodeId, Peer, RaftQuorum, RaftStatus};

openraft::declare_raft_types!(pub Types: D = Arc<Assignment>, R = (), NodeId = NodeId, Node = Address);

/// A dead leader is replaced after about two seconds, within the default lease. The times do not
/// follow `session.timeout.ms`, because all workers must agree on them while that setting changes.
fn config() -> Config {
    Config {
        heartbeat_interval: 333,
        election_timeout_min: 750,
        election_timeout_max: 1000,
        install_snapshot_timeout: 5000,
        backoff: Some("100ms 200ms ...500ms".to_owned()),
        // Each entry holds a whole assignment, so few are worth keeping or sending at once.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(16),
        max_in_snapshot_log_to_keep: 8,
        max_payload_entries: 8,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        // A disk that was restored from a backup must not bring the leader down.
        allow_log_reversion: Some(true),
        ..Config::default()
    }
}

#[derive(Clone)]
pub struct Group {
    raft: openraft::Raft<Types, Machine>,
    generation: GenerationId,
    metrics: WatchReceiverOf<Types, RaftMetrics<Types>>,
    assignment: watch::Receiver<Arc<Assignment>>,
}

impl Group {
    /// Starts as the only voter if we `found` the generation. Otherwise it resumes from the disk,
    /// or waits for the leader to add it.
    pub async fn start(directory: Arc<DataDir>, caller: Caller, me: &Peer, found: bool) -> Result<Self> {
        let (group, generation, node) = (caller.realm().group.clone(), caller.realm().generation, me.node);
        let store = directory.in_turn(move |directory| Store::open(directory, &group, generation, node)).await??;
        let machine = Machine::new(store.clone());
        let assignment = machine.assignment();
        let raft = openraft::Raft::new(node, Arc::new(config().validate()?), Network(caller), store, machine).await?;
        if found && !raft.is_initialized().await? {
            raft.initialize(BTreeMap::from([(node, me.address.clone())])).await?;
        }
        Ok(Self { metrics: raft.metrics(), raft, generation, assignment })
    }

    /// Fails once Raft has stopped for good.
    pub fn status(&self, now: Instant) -> Result<RaftStatus> {
        let leading = {
            let metrics = self.metrics.borrow_watched();
            metrics.running_state.clone()?;
            quorum_view(&metrics, now)
        };
        // A leader with nobody to call has no use for a timer, and idles better without.
        self.raft.runtime_config().tick(leading.as_ref().is_none_or(|quorum_view| quorum_view.nodes.len() > 1));
        Ok(RaftStatus { generation: self.generation, leading, assignment: self.assignment.borrow().clone() })
    }

    /// Ends when there is news in the status since this call. Mere heartbeats are none.
    pub fn changed(&self) -> impl Future<Output = ()> + use<> {
        let outline = |metrics: &RaftMetrics<Types>| {
            let answering = metrics.heartbeat.iter().flatten().filter(|(_, at)| at.is_some()).count();
            (metrics.state, metrics.last_applied, metrics.running_state.is_ok(), answering)
        };
        let mut metrics = self.metrics.clone();
        let before = outline(&metrics.borrow_watched());
        async move {
            while outline(&metrics.borrow_watched()) == before {
                if metrics.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        }
    }

    pub async fn apply(&self, change: Change) -> Result<()> {
        match change {
            Change::Assign(assignment) => drop(self.raft.client_write(assignment).await?),
            Change::AddLearner(peer) => drop(self.raft.add_learner(peer.node, peer.address, false).await?),
            Change::SetVoters(voters) => drop(self.raft.change_membership(voters, true).await?),
            Change::RemoveLearners(nodes) => {
                self.raft.change_membership(ChangeMembers::RemoveNodes(nodes), false).await?;
            }
            Change::HandOver(successor) => {
                self.raft.trigger().transfer_leader(successor).await?;
                self.raft.wait(None).metrics(|metrics| !metrics.state.is_leader(), "hand over").await?;
            }
        }
        Ok(())
    }

    /// Answers a message from another node's Raft.
    pub async fn receive(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, CallRefusal> {
        let raft = &self.raft;
        match route {
            Route::Append => {
                answer(body, async |request| raft.append_entries(request).await.map(network::AppendReply::from)).await
            }
            Route::Vote => answer(body, |request| raft.vote(request)).await,
            Route::PreVote => answer(body, |request| raft.pre_vote(request)).await,
            Route::TransferLeader => answer(body, |request| raft.handle_transfer_leader(request)).await,
            Route::Snapshot => {
                answer(body, |(vote, image): (_, Image)| raft.install_full_snapshot(vote, image.into())).await
            }
            Route::Heartbeat | Route::Message | Route::Rest => Err(CallRefusal::UnknownRoute),
        }
    }

    pub async fn stop(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("Raft did not stop cleanly: {error}");
        }
    }
}

fn quorum_view(metrics: &RaftMetrics<Types>, now: Instant) -> Option<RaftQuorum> {
    // A leader's first entry commits all that came before it.
    let caught_up = metrics.last_applied.is_some_and(|applied| applied.leader_id == metrics.vote.leader_id);
    if !metrics.state.is_leader() || !caught_up {
        return None;
    }
    let committed = metrics.committed_membership_config.membership();
    let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
    let on_our_clock = |at: SerdeInstantOf<Types>| now.checked_sub(at.elapsed());
    let answers = metrics.heartbeat.iter().flatten();
    Some(RaftQuorum {
        term: metrics.current_term,
        quorum_at: if alone { Some(now) } else { metrics.last_quorum_acked.and_then(on_our_clock) },
        answered_at: answers.filter_map(|(&node, at)| Some((node, on_our_clock((*at)?)?))).collect(),
        nodes: committed.nodes().map(|(&node, _)| node).collect(),
        voters: committed.voter_ids().collect(),
        joint: committed.get_joint_config().len() > 1,
    })
}
