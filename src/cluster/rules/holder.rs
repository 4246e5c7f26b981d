//! A worker's side of the lease: what it has been granted, and which jobs it has taken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::AssignmentStamp;

use super::assignment::Assignment;
use super::heartbeat::{Grant, Notice};
use super::identity::{Moment, on_a_slow_clock};
use super::members_log::GenerationId;
use super::record::NodeId;
use crate::cluster::Job;

/// With this many renewals read and no grant, the leader has surely given our jobs to others.
const RENEWALS_UNTIL_STRANDED: u32 = 10;

pub struct Granted {
    pub generation: GenerationId,
    pub assignment: Arc<Assignment>,
    pub voters: BTreeSet<NodeId>,
    pub notice: Option<Notice>,
    pub made: Moment,
    until: Instant,
    renewals_since: u32,
}

pub struct Holder {
    me: NodeId,
    granted: Option<Granted>,
    /// Each running job, with the generation and the epoch in which it became ours.
    tenures: BTreeMap<Job, (GenerationId, u64)>,
}

impl Holder {
    pub fn new(me: NodeId) -> Self {
        Self { me, granted: None, tenures: BTreeMap::new() }
    }

    pub fn granted(&self) -> Option<&Granted> {
        self.granted.as_ref()
    }

    /// Ends every lease for good. The jobs stay taken until they have stopped.
    pub fn forget(&mut self) {
        self.granted = None;
    }

    pub fn rename(&mut self, me: NodeId) {
        self.me = me;
        self.forget();
    }

    pub fn accept(&mut self, generation: GenerationId, grant: Grant, sent: Instant) {
        let known = self.granted.as_ref().map(|granted| granted.assignment.clone()).unwrap_or_default();
        let assignment = match grant.assignment {
            Some(assignment) if assignment.epoch > known.epoch => assignment,
            _ if grant.epoch == known.epoch => known,
            _ => return,
        };
        let until = sent + on_a_slow_clock(Duration::from_millis(grant.lease_ms.into()));
        let until = self.granted.as_ref().map_or(until, |granted| granted.until.max(until));
        let Grant { voters, notice, made, .. } = grant;
        self.granted = Some(Granted { generation, assignment, voters, notice, made, until, renewals_since: 0 });
    }

    pub fn saw_renewal(&mut self) {
        if let Some(granted) = &mut self.granted {
            granted.renewals_since = granted.renewals_since.saturating_add(1);
        }
    }

    pub fn has_lease(&self, now: Instant) -> bool {
        self.granted.as_ref().is_some_and(|granted| now < granted.until)
    }

    pub fn epoch(&self) -> u64 {
        self.granted.as_ref().map_or(0, |granted| granted.assignment.epoch)
    }

    /// Whether the job should run here. A lapsed lease alone only pauses it.
    pub fn should_run(&self, job: &Job, now: Instant) -> bool {
        let Some(granted) = &self.granted else { return false };
        let Some(placement) = granted.assignment.jobs.get(job) else { return false };
        let stranded = now >= granted.until && granted.renewals_since >= RENEWALS_UNTIL_STRANDED;
        // A job that has been elsewhere since we took it must stop before it starts again.
        let unbroken = !self.tenures.contains_key(job) || self.terms(job).is_some();
        placement.owner == self.me && placement.recall.is_none() && unbroken && !stranded
    }

    pub fn take(&mut self, job: &Job, now: Instant) -> bool {
        let free = self.should_run(job, now) && !self.tenures.contains_key(job);
        let Some(granted) = self.granted.as_ref().filter(|_| free) else { return false };
        self.tenures.insert(job.clone(), (granted.generation, granted.assignment.jobs[job].since));
        true
    }

    pub fn release(&mut self, job: &Job) {
        self.tenures.remove(job);
    }

    pub fn is_idle(&self) -> bool {
        self.tenures.is_empty()
    }

    /// The lease of a job that we have taken.
    pub fn terms(&self, job: &Job) -> Option<(AssignmentStamp, Instant)> {
        let Granted { generation, assignment, until, .. } = self.granted.as_ref()?;
        let placement = assignment.jobs.get(job).filter(|placement| placement.owner == self.me)?;
        let stamp =
            AssignmentStamp { cluster: generation.cluster, generation: generation.number, epoch: assignment.epoch };
        (self.tenures.get(job) == Some(&(*generation, placement.since))).then_some((stamp, *until))
    }

    pub fn draining(&self) -> BTreeSet<Job> {
        let ours = self.granted.iter().flat_map(|granted| granted.assignment.jobs_of(self.me));
        ours.filter(|(job, placement)| placement.recall.is_some() && self.tenures.contains_key(job))
            .map(|(job, _)| job.clone())
            .collect()
    }
}
