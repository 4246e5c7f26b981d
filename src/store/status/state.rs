//! What the status topic says once its records have been applied.

use std::collections::{BTreeMap, BTreeSet};

use tain_rest_api::types::{InstanceStatus, State};

use super::record::{Status, StatusRecord};
use crate::cluster::Job;

#[derive(Debug, Default)]
pub struct StatusState {
    jobs: BTreeMap<Job, Status>,
    /// The active topics of each connector that has any.
    topics: BTreeMap<String, BTreeSet<String>>,
}

impl StatusState {
    pub fn job(&self, job: &Job) -> Option<&InstanceStatus> {
        self.jobs.get(job).map(|status| &status.instance)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.keys()
    }

    pub fn topics(&self) -> &BTreeMap<String, BTreeSet<String>> {
        &self.topics
    }

    /// The records that would forget the active topics of `connector`.
    pub fn topic_tombstones(&self, connector: &str) -> Vec<StatusRecord> {
        let tombstone = |topic: &String| StatusRecord::Topic {
            connector: connector.to_owned(),
            topic: topic.clone(),
            discovery: None,
        };
        self.topics.get(connector).into_iter().flatten().map(tombstone).collect()
    }

    pub(super) fn apply(&mut self, record: StatusRecord) {
        match record {
            StatusRecord::Job { job, status: Some(status) } => {
                if !self.jobs.get(&job).is_some_and(|known| is_late_farewell(&status, known)) {
                    self.jobs.insert(job, status);
                }
            }
            StatusRecord::Job { job, status: None } => drop(self.jobs.remove(&job)),
            StatusRecord::Topic { connector, topic, discovery } => {
                let topics = self.topics.entry(connector.clone()).or_default();
                match discovery {
                    Some(_) => topics.insert(topic),
                    None => topics.remove(&topic),
                };
                if topics.is_empty() {
                    self.topics.remove(&connector);
                }
            }
        }
    }
}

/// A former owner's UNASSIGNED can reach the topic after its successor's RUNNING.
fn is_late_farewell(status: &Status, known: &Status) -> bool {
    (status.instance.state, known.instance.state) == (State::Unassigned, State::Running)
        && status.instance.worker_id != known.instance.worker_id
        && status.generation <= known.generation
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(reports: [(State, &str, i32); 2]) -> State {
        let job = Job::Task("c".to_owned(), 0);
        let mut statuses = StatusState::default();
        for (state, worker, generation) in reports {
            let instance = InstanceStatus { state, worker_id: worker.to_owned(), trace: None, version: None };
            statuses.apply(StatusRecord::Job { job: job.clone(), status: Some(Status { instance, generation }) });
        }
        statuses.job(&job).unwrap().state
    }

    #[test]
    fn only_a_former_owners_farewell_is_ignored() {
        assert_eq!(shown([(State::Running, "new", 4), (State::Unassigned, "old", 4)]), State::Running);
        assert_eq!(shown([(State::Running, "new", 4), (State::Unassigned, "new", 4)]), State::Unassigned);
        assert_eq!(shown([(State::Running, "java", 90), (State::Failed, "new", 1)]), State::Failed);
    }
}
