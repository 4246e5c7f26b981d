//! Every decision about generations, members and leases, with no I/O and no clock of its own.

mod assignment;
mod assignor;
mod discovery;
mod heartbeat;
mod holder;
mod identity;
mod leadership;
mod ledger;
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
pub use ledger::{Generation, GenerationId};
pub use node::{Action, Call, Java, Node};
pub use outlook::Standby;
pub use quorum::{Change, Office, RaftStatus};
pub use record::{Entry, Key, NodeId, PEER_VERSION, Peer, Record};
