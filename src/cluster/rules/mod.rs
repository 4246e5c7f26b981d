//! Every decision about generations, members and leases, with no I/O and no clock of its own.

mod assignment;
mod assignor;
mod discovery;
mod heartbeat;
mod holder;
mod identity;
mod leadership;
mod members_log;
mod node;
mod outlook;
mod quorum;
mod record;
mod roster;
#[cfg(test)]
mod simulation;
mod witnesses;

pub use assignment::Assignment;
pub use discovery::LONGEST_PAUSE;
pub use identity::Identity;
pub use members_log::{Generation, GenerationId};
pub use node::{Action, Call, Java, Node};
pub use outlook::Standby;
pub use quorum::{Change, RaftQuorum, RaftStatus};
pub use record::{Entry, Key, NodeId, PEER_VERSION, Peer, Record};
