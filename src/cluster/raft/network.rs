//! Carries Raft's own messages as peer calls.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::v2::RaftNetworkV2;
use openraft::network::{RPCOption, RaftNetworkFactory};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias::VoteOf;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Types;
use super::machine::{AssignmentSnapshot, Image};
use crate::cluster::Address;
use crate::cluster::peer::{Caller, Route};
use crate::cluster::rules::{Assignment, NodeId, Peer};

/// Raft's own limit is one heartbeat interval, which is too short for a slow disk.
const PATIENCE: Duration = Duration::from_secs(3);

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
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        Ok(self.call(Route::Append, request).await?)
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
