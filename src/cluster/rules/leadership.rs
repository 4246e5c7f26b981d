//! What the leader of one Raft term decides: leases, the next assignment, and changes to Raft.
//!
//! No job has two leases at once, because:
//!
//! 1. A lease ends within one timeout of the heartbeat that asked for it. It also ends within one
//!    timeout of the sending of a renewal that counted, or else of both a quorum's answer and the
//!    pledges of all [`Witnesses`].
//! 2. A job moves only once its owner has released it, or has been silent for a timeout since our
//!    own first renewal. Any earlier leader's renewals and quorums lie before that one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assignment::{Assignment, Condition};
use super::discovery::millis;
use super::heartbeat::{Grant, Heartbeat, Notice};
use super::identity::{Identity, on_a_slow_clock};
use super::quorum::{Change, RaftQuorum};
use super::record::NodeId;
use super::roster::Roster;
use super::witnesses::Witnesses;
use crate::cluster::{ClusterSettings, Job};

/// What the rest of the worker knows when the leader decides.
pub struct Situation<'a> {
    /// `None` leaves the set of jobs as it is.
    pub wanted: Option<&'a BTreeSet<Job>>,
    pub patience: Duration,
    pub leaving: bool,
    /// We cannot rule Java out, so we write no config, and would hold up those that can.
    pub unfit: bool,
    /// We read no renewals ourselves, and so cannot blame a worker that reads none.
    pub deaf: bool,
}

/// The jobs of dead workers, kept for their return (`scheduled.rebalance.max.delay.ms`).
struct Reserved {
    jobs: BTreeSet<Job>,
    until: Instant,
}

pub struct Leadership {
    me: Identity,
    timeout: Duration,
    grace: Duration,
    rebalance_delay: Duration,
    quorum_view: RaftQuorum,
    assignment: Arc<Assignment>,
    roster: Roster,
    witnesses: Witnesses,
    /// When our latest renewal that counted was sent.
    renewed: Option<Instant>,
    /// No lease that we grant goes past this.
    authority_ends: Instant,
    observed: Instant,
    reserved: Option<Reserved>,
    /// `None` while a change is under way.
    change_after: Option<Instant>,
    closing: bool,
}

impl Leadership {
    pub fn new(me: Identity, settings: &ClusterSettings, now: Instant) -> Self {
        Self {
            me,
            timeout: settings.session_timeout,
            grace: settings.grace,
            rebalance_delay: settings.rebalance_delay,
            quorum_view: RaftQuorum::default(),
            assignment: Arc::default(),
            roster: Roster::new(now),
            witnesses: Witnesses::default(),
            renewed: None,
            authority_ends: now,
            observed: now,
            reserved: None,
            change_after: Some(now),
            closing: false,
        }
    }

    pub fn term(&self) -> u64 {
        self.quorum_view.term
    }

    pub fn observe(&mut self, quorum_view: RaftQuorum, assignment: Arc<Assignment>, now: Instant) {
        // After a stall of our own, the workers' heartbeats are still waiting to be read.
        if now - self.observed > self.timeout / 4 {
            self.roster.listen_anew(now);
        }
        (self.quorum_view, self.assignment, self.observed) = (quorum_view, assignment, now);
        self.extend_by_pledges(now);
    }

    /// Never after a break in our authority, in which a witness may have claimed.
    fn extend_by_pledges(&mut self, now: Instant) {
        let agreed = self.witnesses.all_pledged_since().min(self.quorum_view.quorum_at);
        if let Some((agreed, renewed)) = agreed.zip(self.renewed).filter(|_| now < self.authority_ends) {
            let until = (agreed + on_a_slow_clock(self.timeout)).min(renewed + on_a_slow_clock(self.grace));
            self.authority_ends = self.authority_ends.max(until);
        }
    }

    pub fn has_quorum(&self, now: Instant) -> bool {
        self.quorum_view.quorum_at.is_some_and(|at| now - at < self.timeout / 2)
    }

    /// Whether the other workers have been told to follow us.
    pub fn is_established(&self, now: Instant) -> bool {
        self.renewed.is_some() && self.has_quorum(now) && !self.closing
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    /// The witnesses to name, if a renewal is due. A new member is named at once, since it would
    /// otherwise have to wait out the grace.
    pub fn due_renewal(&mut self, now: Instant) -> Option<BTreeSet<String>> {
        let members = self.assignment.workers.values().map(|worker| &worker.address).chain([&self.me.peer.address]);
        let named = members.map(|address| address.worker_id.clone()).collect();
        if self.renewed.is_some_and(|sent| now - sent < self.timeout / 5)
            && self.witnesses.published().is_superset(&named)
        {
            return None;
        }
        self.witnesses.renewal_sent(&named);
        Some(named)
    }

    pub fn renewal_counted(&mut self, witnesses: BTreeSet<String>, sent: Instant, now: Instant) {
        // After an outage of the topic every worker is deaf, and none is to blame.
        if self.renewed.is_none_or(|last| now - last >= self.timeout) {
            self.roster.listen_anew(now);
        }
        self.witnesses.renewal_counted(witnesses);
        self.renewed = Some(sent);
        self.authority_ends = self.authority_ends.max(sent + self.timeout);
    }

    /// The broker denied us the members topic. Workers share their rights, so nobody can claim a
    /// generation either, unless it happened in an earlier break in our authority.
    pub fn access_denied(&mut self, asked: Instant, now: Instant) {
        if now < self.authority_ends && self.has_quorum(now) {
            self.authority_ends = self.authority_ends.max(asked + self.timeout);
        }
    }

    pub fn grant(&mut self, heartbeat: &Heartbeat, now: Instant) -> Option<Grant> {
        self.roster.hear(heartbeat, now);
        if let Some(since) = heartbeat.pledge.and_then(|moment| self.me.recall(moment, now)) {
            self.witnesses.pledge(&heartbeat.from.address.worker_id, since);
            self.extend_by_pledges(now);
        }
        let node = heartbeat.from.node;
        if now >= self.authority_ends || self.closing || self.roster.is_expired(node) {
            return None;
        }
        let notice = match (self.assignment.workers.contains_key(&node), heartbeat.report.leaving) {
            (true, _) => None,
            (false, true) => (!self.quorum_view.nodes.contains(&node)).then_some(Notice::Farewell),
            (false, false) => (self.roster.known_for(node, now) > self.timeout && !self.reaches(node, now))
                .then_some(Notice::Unreachable),
        };
        Some(Grant {
            lease_ms: millis(self.authority_ends - now),
            made: self.me.moment(now),
            epoch: self.assignment.epoch,
            assignment: (heartbeat.report.epoch != self.assignment.epoch).then(|| self.assignment.clone()),
            voters: self.quorum_view.voters.clone(),
            notice,
        })
    }

    /// The next change to make. There is one at a time, until [`Self::change_ended`].
    pub fn decide(&mut self, situation: &Situation, now: Instant) -> Option<Change> {
        if now >= self.authority_ends || !self.is_established(now) || self.change_after.is_none_or(|at| now < at) {
            return None;
        }
        let change = match self.next_assignment(situation, now) {
            Some(assignment) => Change::Assign(Arc::new(assignment)),
            None if situation.leaving => self.next_step_down(now)?,
            None if situation.unfit && self.fit_others(now).next().is_some() => self.next_abdication(now)?,
            None => self.next_membership(self.assignment.electors(), now)?,
        };
        self.change_after = None;
        Some(change)
    }

    pub fn change_ended(&mut self, succeeded: bool, now: Instant) {
        self.change_after = Some(if succeeded { now } else { now + self.timeout / 16 });
    }

    fn reaches(&self, node: NodeId, now: Instant) -> bool {
        node == self.me.peer.node || self.quorum_view.reaches(node, self.timeout / 2, now)
    }

    fn next_assignment(&mut self, situation: &Situation, now: Instant) -> Option<Assignment> {
        for node in self.roster.expire(&self.assignment, situation.patience, now) {
            let until = now + self.rebalance_delay;
            let reserved = self.reserved.get_or_insert(Reserved { jobs: BTreeSet::new(), until });
            reserved.jobs.extend(self.assignment.jobs_of(node).map(|(job, _)| job.clone()));
        }
        let long_ago = now.checked_sub(self.timeout);
        let deaf_before = long_ago.filter(|_| !situation.deaf);
        let workers = self.roster.workers(&self.assignment, |node| self.reaches(node, now), deaf_before, long_ago);
        let was_fit = |node: &NodeId| self.assignment.fit_workers().any(|fit| fit == *node);
        let joins = workers.iter().any(|(node, worker)| worker.condition == Condition::Fit && !was_fit(node));
        self.reserved.take_if(|reserved| joins || now >= reserved.until);

        let mut wanted = situation.wanted.map_or_else(|| self.assignment.lasting_jobs(), BTreeSet::clone);
        if let Some(reserved) = &self.reserved {
            wanted.retain(|job| !reserved.jobs.contains(job));
        }
        self.assignment.next(workers, &wanted, |node, epoch, job| self.roster.has_released(node, epoch, job))
    }

    fn next_membership(&self, electors: impl Iterator<Item = NodeId>, now: Instant) -> Option<Change> {
        let RaftQuorum { nodes, voters, joint, .. } = &self.quorum_view;
        if let Some(peer) = self.roster.applicants().find(|peer| !nodes.contains(&peer.node)) {
            return Some(Change::AddLearner(peer.clone()));
        }
        let electors = electors.filter(|node| nodes.contains(node));
        let chosen = self.quorum_view.choose_voters(self.me.peer.node, electors, |node| self.reaches(node, now));
        if *joint || chosen != *voters {
            return Some(Change::SetVoters(chosen));
        }
        let needed = |node: &NodeId| {
            self.assignment.workers.contains_key(node) || self.roster.applicants().any(|peer| peer.node == *node)
        };
        let gone: BTreeSet<NodeId> = nodes.difference(voters).copied().filter(|node| !needed(node)).collect();
        (!gone.is_empty()).then_some(Change::RemoveLearners(gone))
    }

    /// Once our own jobs have moved: hands over to a voter, or seats one first, or sees the other
    /// leavers off and closes the generation.
    fn next_step_down(&mut self, now: Instant) -> Option<Change> {
        if self.assignment.workers.contains_key(&self.me.peer.node) {
            return None;
        }
        let change = (self.hand_over(self.assignment.electors(), now))
            .or_else(|| self.next_membership(self.assignment.electors(), now));
        self.closing = change.is_none() && self.assignment.workers.is_empty();
        change
    }

    fn next_abdication(&self, now: Instant) -> Option<Change> {
        self.hand_over(self.fit_others(now), now).or_else(|| self.next_membership(self.fit_others(now), now))
    }

    fn fit_others(&self, now: Instant) -> impl Iterator<Item = NodeId> {
        self.assignment.fit_workers().filter(move |&node| node != self.me.peer.node && self.reaches(node, now))
    }

    fn hand_over(&self, mut heirs: impl Iterator<Item = NodeId>, now: Instant) -> Option<Change> {
        let seated = |node: &NodeId| {
            self.quorum_view.voters.contains(node) && !self.quorum_view.joint && self.reaches(*node, now)
        };
        heirs.find(seated).map(Change::HandOver)
    }
}
