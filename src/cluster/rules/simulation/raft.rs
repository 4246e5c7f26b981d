//! Stands in for openraft with what Raft promises: one committed history, and a leader that a
//! majority chose. A deposed leader goes on believing until it meets its successor.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::super::{Assignment, Change, GenerationId, NodeId, RaftQuorum, RaftStatus};

const ELECTION: Duration = Duration::from_secs(2);

pub struct Raft {
    leader: NodeId,
    /// What is committed, and what the leader has heard.
    quorum_view: RaftQuorum,
    assignment: Arc<Assignment>,
    /// What each node has stored.
    pub replicas: BTreeMap<NodeId, RaftStatus>,
    generation: GenerationId,
}

impl Raft {
    pub fn found(generation: GenerationId, founder: NodeId, now: Instant) -> Self {
        let alone = BTreeSet::from([founder]);
        let quorum_view =
            RaftQuorum { term: 1, quorum_at: Some(now), nodes: alone.clone(), voters: alone, ..RaftQuorum::default() };
        Self { leader: founder, quorum_view, assignment: Arc::default(), replicas: BTreeMap::new(), generation }
    }

    pub fn voters(&self) -> usize {
        self.quorum_view.voters.len()
    }

    /// One round of heartbeats, or of votes. A node that `reaches` itself is running.
    pub fn tick(&mut self, reaches: impl Fn(NodeId, NodeId) -> bool, rng: &mut fastrand::Rng, now: Instant) {
        let majority = |node| has_majority(&self.quorum_view.voters, |voter| reaches(node, voter));
        let was_leading = self.replicas.get(&self.leader).is_none_or(|replica| replica.leading.is_some());
        if !majority(self.leader) || !was_leading {
            let overdue = self.quorum_view.quorum_at.is_none_or(|at| now - at > ELECTION);
            let candidates =
                self.quorum_view.voters.iter().copied().filter(|&voter| reaches(voter, voter) && majority(voter));
            match rng.choice(Vec::from_iter(candidates)) {
                Some(winner) if overdue || self.quorum_view.voters.len() == 1 => self.elect(winner),
                _ => return,
            }
        }
        self.replicate(reaches, now);
    }

    fn elect(&mut self, winner: NodeId) {
        self.leader = winner;
        self.quorum_view.term += 1;
        self.quorum_view.answered_at.clear();
    }

    fn replicate(&mut self, reaches: impl Fn(NodeId, NodeId) -> bool, now: Instant) {
        let reached: Vec<NodeId> =
            self.quorum_view.nodes.iter().copied().filter(|&node| reaches(self.leader, node)).collect();
        self.quorum_view.quorum_at = Some(now);
        self.quorum_view.answered_at.extend(reached.iter().map(|&node| (node, now)));
        for node in reached {
            let leading = (node == self.leader).then(|| self.quorum_view.clone());
            self.replicas
                .insert(node, RaftStatus { generation: self.generation, assignment: self.assignment.clone(), leading });
        }
    }

    /// Returns whether the change was committed.
    pub fn apply(&mut self, term: u64, change: Change, reaches: impl Fn(NodeId, NodeId) -> bool, now: Instant) -> bool {
        let majority = |voters| has_majority(voters, |voter| reaches(self.leader, voter));
        if term != self.quorum_view.term || !majority(&self.quorum_view.voters) {
            return false;
        }
        match change {
            Change::Assign(next) if next.follows(&self.assignment) => self.assignment = next,
            Change::AddLearner(peer) => drop(self.quorum_view.nodes.insert(peer.node)),
            Change::SetVoters(voters) if voters.is_subset(&self.quorum_view.nodes) && majority(&voters) => {
                self.quorum_view.voters = voters
            }
            Change::RemoveLearners(gone) if gone.is_disjoint(&self.quorum_view.voters) => {
                self.quorum_view.nodes.retain(|node| !gone.contains(node));
            }
            Change::HandOver(successor) if reaches(self.leader, successor) => self.elect(successor),
            _ => return false,
        }
        self.replicate(reaches, now);
        true
    }
}

fn has_majority(voters: &BTreeSet<NodeId>, agrees: impl Fn(NodeId) -> bool) -> bool {
    voters.iter().filter(|&&voter| agrees(voter)).count() * 2 > voters.len()
}
