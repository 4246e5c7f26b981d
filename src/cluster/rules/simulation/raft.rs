//! Stands in for openraft with what Raft promises: one committed history, and a leader that a
//! majority chose. A deposed leader goes on believing until it meets its successor.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::super::{Assignment, Change, GenerationId, NodeId, Office, RaftStatus};

const ELECTION: Duration = Duration::from_secs(2);

pub struct Raft {
    leader: NodeId,
    /// What is committed, and what the leader has heard.
    office: Office,
    assignment: Arc<Assignment>,
    /// What each node has stored.
    pub replicas: BTreeMap<NodeId, RaftStatus>,
    generation: GenerationId,
}

impl Raft {
    pub fn found(generation: GenerationId, founder: NodeId, now: Instant) -> Self {
        let alone = BTreeSet::from([founder]);
        let office = Office { term: 1, quorum_at: Some(now), nodes: alone.clone(), voters: alone, ..Office::default() };
        Self { leader: founder, office, assignment: Arc::default(), replicas: BTreeMap::new(), generation }
    }

    pub fn voters(&self) -> usize {
        self.office.voters.len()
    }

    /// One round of heartbeats, or of votes. A node that `reaches` itself is running.
    pub fn tick(&mut self, reaches: impl Fn(NodeId, NodeId) -> bool, rng: &mut fastrand::Rng, now: Instant) {
        let majority = |node| has_majority(&self.office.voters, |voter| reaches(node, voter));
        let was_leading = self.replicas.get(&self.leader).is_none_or(|replica| replica.leading.is_some());
        if !majority(self.leader) || !was_leading {
            let overdue = self.office.quorum_at.is_none_or(|at| now - at > ELECTION);
            let candidates =
                self.office.voters.iter().copied().filter(|&voter| reaches(voter, voter) && majority(voter));
            match rng.choice(Vec::from_iter(candidates)) {
                Some(winner) if overdue || self.office.voters.len() == 1 => self.elect(winner),
                _ => return,
            }
        }
        self.replicate(reaches, now);
    }

    fn elect(&mut self, winner: NodeId) {
        self.leader = winner;
        self.office.term += 1;
        self.office.answered_at.clear();
    }

    fn replicate(&mut self, reaches: impl Fn(NodeId, NodeId) -> bool, now: Instant) {
        let reached: Vec<NodeId> =
            self.office.nodes.iter().copied().filter(|&node| reaches(self.leader, node)).collect();
        self.office.quorum_at = Some(now);
        self.office.answered_at.extend(reached.iter().map(|&node| (node, now)));
        for node in reached {
            let leading = (node == self.leader).then(|| self.office.clone());
            self.replicas
                .insert(node, RaftStatus { generation: self.generation, assignment: self.assignment.clone(), leading });
        }
    }

    /// Returns whether the change was committed.
    pub fn apply(&mut self, term: u64, change: Change, reaches: impl Fn(NodeId, NodeId) -> bool, now: Instant) -> bool {
        let majority = |voters| has_majority(voters, |voter| reaches(self.leader, voter));
        if term != self.office.term || !majority(&self.office.voters) {
            return false;
        }
        match change {
            Change::Assign(next) if next.follows(&self.assignment) => self.assignment = next,
            Change::AddLearner(peer) => drop(self.office.nodes.insert(peer.node)),
            Change::SetVoters(voters) if voters.is_subset(&self.office.nodes) && majority(&voters) => {
                self.office.voters = voters
            }
            Change::RemoveLearners(gone) if gone.is_disjoint(&self.office.voters) => {
                self.office.nodes.retain(|node| !gone.contains(node));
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
