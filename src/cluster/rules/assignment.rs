//! Who runs what: the one value that Raft replicates, and the steps by which it changes.
//!
//! A job moves in two steps. It is recalled from its owner, and passes to its heir once the owner
//! has released it or has been dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::assignor;
use super::record::NodeId;
use crate::cluster::{Address, Job};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub epoch: u64,
    pub workers: BTreeMap<NodeId, Worker>,
    #[serde(with = "pairs")]
    pub jobs: BTreeMap<Job, Placement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    pub address: Address,
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Fit,
    /// It has a vote, but would not start a job.
    Unready,
    Leaving,
    /// It reaches the leader but not Kafka.
    CutOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub owner: NodeId,
    /// The epoch from which the owner has had the job without a break.
    pub since: u64,
    pub recall: Option<Recall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recall {
    pub epoch: u64,
    pub heir: Option<NodeId>,
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "assignment {} of {} jobs to {} workers", self.epoch, self.jobs.len(), self.workers.len())
    }
}

impl Assignment {
    /// A proposal that was repeated after a timeout must not undo the first.
    pub fn follows(&self, current: &Self) -> bool {
        self.epoch == current.epoch + 1
    }

    pub fn jobs_of(&self, node: NodeId) -> impl Iterator<Item = (&Job, &Placement)> {
        self.jobs.iter().filter(move |(_, placement)| placement.owner == node)
    }

    pub fn fit_workers(&self) -> impl Iterator<Item = NodeId> {
        self.workers.iter().filter(|(_, worker)| worker.condition == Condition::Fit).map(|(&node, _)| node)
    }

    /// The workers that may vote and lead, the fit ones first.
    pub fn electors(&self) -> impl Iterator<Item = NodeId> {
        let unready = self.workers.iter().filter(|(_, worker)| worker.condition == Condition::Unready);
        self.fit_workers().chain(unready.map(|(&node, _)| node))
    }

    /// The jobs that are meant to go on running.
    pub fn lasting_jobs(&self) -> BTreeSet<Job> {
        self.intended_owners().into_keys().collect()
    }

    fn intended_owners(&self) -> assignor::Owners {
        let intended = |placement: &Placement| placement.recall.map_or(Some(placement.owner), |recall| recall.heir);
        self.jobs.iter().filter_map(|(job, placement)| Some((job.clone(), intended(placement)?))).collect()
    }

    /// The next step towards running `wanted` on `workers`, if one can be taken now.
    ///
    /// The caller vouches that an owner missing from `workers` holds no lease. `released` says
    /// whether an owner has seen the recall of the given epoch and no longer runs the job.
    pub fn next(
        &self,
        workers: BTreeMap<NodeId, Worker>,
        wanted: &BTreeSet<Job>,
        released: impl Fn(NodeId, u64, &Job) -> bool,
    ) -> Option<Self> {
        let epoch = self.epoch + 1;
        let mut next = Self { epoch, workers, jobs: BTreeMap::new() };
        let owners = assignor::assign(&next.fit_workers().collect(), wanted, &self.intended_owners());
        for (job, &placement) in self.jobs.iter().filter(|(_, placement)| next.workers.contains_key(&placement.owner)) {
            let heir = owners.get(job).copied();
            let recall = match placement.recall {
                Some(recall) if released(placement.owner, recall.epoch, job) => continue,
                // A recall is never taken back, since the release may be on its way.
                Some(recall) => Some(Recall { heir, ..recall }),
                None => (heir != Some(placement.owner)).then_some(Recall { epoch, heir }),
            };
            next.jobs.insert(job.clone(), Placement { recall, ..placement });
        }
        for (job, owner) in owners {
            next.jobs.entry(job).or_insert(Placement { owner, since: epoch, recall: None });
        }
        let busy: BTreeSet<NodeId> = next.jobs.values().map(|placement| placement.owner).collect();
        next.workers.retain(|node, worker| worker.condition != Condition::Leaving || busy.contains(node));
        (next.workers != self.workers || next.jobs != self.jobs).then_some(next)
    }
}

/// JSON has no keys but strings.
mod pairs {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(jobs: &BTreeMap<Job, Placement>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(jobs)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Job, Placement>, D::Error> {
        Vec::<(Job, Placement)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workers(nodes: &[(NodeId, Condition)]) -> BTreeMap<NodeId, Worker> {
        nodes.iter().map(|&(node, condition)| (node, Worker { address: Address::default(), condition })).collect()
    }

    #[test]
    fn a_job_passes_on_only_once_it_is_released_or_its_owner_is_dropped() {
        let job = Job::Task("a".into(), 0);
        let wanted = BTreeSet::from([job.clone()]);
        let first = Assignment::default().next(workers(&[(1, Condition::Fit)]), &wanted, |_, _, _| false).unwrap();

        let both = workers(&[(1, Condition::Leaving), (2, Condition::Fit)]);
        let recalled = first.next(both.clone(), &wanted, |_, _, _| true).unwrap();
        let recall = Some(Recall { epoch: 2, heir: Some(2) });
        assert_eq!(recalled.jobs[&job], Placement { owner: 1, since: 1, recall });
        assert_eq!(recalled.next(both.clone(), &wanted, |_, _, _| false), None);

        let released = recalled.next(both, &wanted, |_, _, _| true).unwrap();
        assert_eq!(released.jobs[&job], Placement { owner: 2, since: 3, recall: None });
        assert_eq!(recalled.next(workers(&[(2, Condition::Fit)]), &wanted, |_, _, _| false), Some(released));
    }
}
