//! What the rules see of Raft, what they may ask of it, and who should vote.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assignment::Assignment;
use super::members_log::GenerationId;
use super::record::{NodeId, Peer};

#[derive(Clone, Debug)]
pub struct RaftStatus {
    pub generation: GenerationId,
    pub assignment: Arc<Assignment>,
    /// Set while this node leads and has applied all that earlier leaders committed.
    pub leading: Option<RaftQuorum>,
}

#[derive(Clone, Debug, Default)]
pub struct RaftQuorum {
    pub term: u64,
    /// When a majority last answered. A lone voter's always just has.
    pub quorum_at: Option<Instant>,
    /// When each node last answered.
    pub answered_at: BTreeMap<NodeId, Instant>,
    /// Voters and learners, as committed.
    pub nodes: BTreeSet<NodeId>,
    pub voters: BTreeSet<NodeId>,
    /// A change of voters is half done.
    pub joint: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Takes effect only on the assignment of the epoch before.
    Assign(Arc<Assignment>),
    AddLearner(Peer),
    /// Former voters stay as learners.
    SetVoters(BTreeSet<NodeId>),
    RemoveLearners(BTreeSet<NodeId>),
    HandOver(NodeId),
}

impl RaftQuorum {
    pub fn reaches(&self, node: NodeId, within: Duration, now: Instant) -> bool {
        self.answered_at.get(&node).is_some_and(|&at| now - at < within)
    }

    /// Picks 1, 3 or 5 of the `fit` workers, since an even number survives no more failures than
    /// the odd one below. Voters keep their seats, and the leader has one even if it is not fit.
    pub fn choose_voters(
        &self,
        leader: NodeId,
        fit: impl Iterator<Item = NodeId>,
        reachable: impl Fn(NodeId) -> bool,
    ) -> BTreeSet<NodeId> {
        let mut candidates: Vec<NodeId> = fit.filter(|&node| self.voters.contains(&node) || reachable(node)).collect();
        candidates.sort_by_key(|&node| (node != leader, !self.voters.contains(&node), !reachable(node)));
        let seats = [5, 3].into_iter().find(|&seats| candidates.len() >= seats).unwrap_or(1);
        candidates.into_iter().take(seats).chain([leader]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn voters_are_odd_in_number_and_keep_their_seats() {
        let quorum_view = RaftQuorum { voters: [4, 5, 6].into(), ..RaftQuorum::default() };
        let choose =
            |fit: &[NodeId]| Vec::from_iter(quorum_view.choose_voters(6, fit.iter().copied(), |node| node != 1));
        assert_eq!(choose(&[5, 6]), [6]);
        assert_eq!(choose(&[2, 4, 5, 6]), [4, 5, 6]);
        assert_eq!(choose(&[1, 2, 5, 6]), [2, 5, 6], "an unreachable learner is passed over");
        assert_eq!(choose(&[2, 3, 4, 5, 6, 7]), [2, 3, 4, 5, 6]);
        assert_eq!(choose(&[2]), [2, 6], "a leaving leader seats its successor");
    }
}
