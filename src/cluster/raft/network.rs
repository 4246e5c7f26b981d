//! Carries Raft's own messages as peer calls.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::v2::RaftNetworkV2;
use openraft::network::{RPCOption, RaftNetworkFactory};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias::VoteOf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Types;
use super::machine::{AssignmentSnapshot, Image};
use crate::cluster::Address;
use crate::cluster::peer::{Caller, Route};
use crate::cluster::rules::{Assignment, NodeId, Peer};

/// Raft's own limit is one heartbeat interval, which is too short for a slow disk.
const PATIENCE: Duration = Duration::from_secs(3);

/// The answer to an append, as workers send it.
#[derive(Serialize, Deserialize)]
pub(super) enum AppendReply {
    Success,
    Conflict,
    HigherVote(VoteOf<Types>),
}

impl From<AppendResult<Types>> for AppendReply {
    fn from(outcome: AppendResult<Types>) -> Self {
        match outcome {
            Ok(_) => Self::Success,
            Err(AppendError::Conflict { .. }) => Self::Conflict,
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }
}

pub struct Network(pub Caller);

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, node: NodeId, address: &Address) -> Link {
        Link { caller: self.0.clone(), to: Peer { node, address: address.clone() } }
    }
}

pub struct Link {
    caller: Caller,
    to: Peer,
}

impl Link {
    async fn call<Q, R>(&self, route: Route, request: Q) -> Result<R, Unreachable<Types>>
    where
        Q: Serialize + Send + Sync + 'static,
        R: DeserializeOwned + Send + 'static,
    {
        let (caller, to) = (self.caller.clone(), self.to.clone());
        // Raft drops a slow heartbeat. If that closed its connection, a slow handshake would never end.
        let exchange = tokio::spawn(async move { caller.call_node(&to, route, &request, PATIENCE).await });
        let outcome = exchange.await.unwrap_or_else(|error| Err(error.to_string()));
        outcome.map_err(|cause| Unreachable::new(&io::Error::other(cause)))
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Arc<Assignment>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let (before, last) = (request.prev_log_id, request.entries.last().map(|entry| entry.log_id));
        Ok(match (self.call(Route::Append, request).await?, before) {
            (AppendReply::Success, _) => Ok(last.or(before)),
            (AppendReply::HigherVote(vote), _) => Err(AppendError::HigherVote(vote)),
            (AppendReply::Conflict, Some(log_id)) => Err(AppendError::Conflict { log_id, hint: None }),
            (AppendReply::Conflict, None) => {
                return Err(Unreachable::new(&io::Error::other("a conflict with no entry")).into());
            }
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(Route::Vote, request).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(Route::PreVote, request).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: AssignmentSnapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.call(Route::Snapshot, (vote, Image { meta: snapshot.meta, assignment: snapshot.snapshot })).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.call(Route::TransferLeader, request).await?)
    }
}
