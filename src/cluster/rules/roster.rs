//! What a leader has heard from each worker, and from that who is a member.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::assignment::{Assignment, Condition, Worker};
use super::heartbeat::Heartbeat;
use super::record::{NodeId, Peer};
use crate::cluster::Job;

struct Contact {
    latest: Heartbeat,
    first_heard: Instant,
    last_heard: Instant,
    /// When it last said that it reads the members topic.
    last_hearing: Instant,
    last_ready: Instant,
}

pub struct Roster {
    contacts: BTreeMap<NodeId, Contact>,
    /// Silence counts from here at the earliest. Before, another leader may have granted leases,
    /// or we were in no state to listen.
    listening_since: Instant,
    /// Members whose lease has run out. They get no new one until an assignment has dropped them.
    expired: BTreeSet<NodeId>,
}

impl Roster {
    pub fn new(now: Instant) -> Self {
        Self { contacts: BTreeMap::new(), listening_since: now, expired: BTreeSet::new() }
    }

    pub fn listen_anew(&mut self, now: Instant) {
        self.listening_since = now;
    }

    pub fn hear(&mut self, heartbeat: &Heartbeat, now: Instant) {
        let new = || Contact {
            latest: heartbeat.clone(),
            first_heard: now,
            last_heard: now,
            last_hearing: now,
            last_ready: now,
        };
        let contact = self.contacts.entry(heartbeat.from.node).or_insert_with(new);
        contact.last_heard = now;
        if contact.latest.run != heartbeat.run || contact.latest.serial < heartbeat.serial {
            contact.latest = heartbeat.clone();
        }
        if !contact.latest.report.deaf {
            contact.last_hearing = now;
        }
        if contact.latest.report.ready {
            contact.last_ready = now;
        }
    }

    /// Gives up on those who have been silent for `patience`, and returns the members among them.
    pub fn expire(&mut self, assignment: &Assignment, patience: Duration, now: Instant) -> Vec<NodeId> {
        self.expired.retain(|node| assignment.workers.contains_key(node));
        if now - self.listening_since < patience {
            return Vec::new();
        }
        self.contacts.retain(|_, contact| now - contact.last_heard < patience);
        let silent = assignment.workers.keys().copied().filter(|node| !self.contacts.contains_key(node));
        silent.filter(|&node| self.expired.insert(node)).collect()
    }

    pub fn is_expired(&self, node: NodeId) -> bool {
        self.expired.contains(&node)
    }

    /// The workers that we hear and that mean to stay.
    pub fn applicants(&self) -> impl Iterator<Item = &Peer> {
        self.contacts.values().filter(|contact| !contact.latest.report.leaving).map(|contact| &contact.latest.from)
    }

    pub fn known_for(&self, node: NodeId, now: Instant) -> Duration {
        self.contacts.get(&node).map_or(Duration::ZERO, |contact| now - contact.first_heard)
    }

    pub fn has_released(&self, node: NodeId, recall_epoch: u64, job: &Job) -> bool {
        let report = self.contacts.get(&node).map(|contact| &contact.latest.report);
        report.is_some_and(|report| report.epoch >= recall_epoch && !report.draining.contains(job))
    }

    /// The members that remain, and the applicants that we can reach. One that has not read the
    /// members topic since `deaf_before` counts as cut off from Kafka. One that has restarted keeps
    /// its jobs while it gets ready, unless it has been at that since `unready_before`.
    pub fn workers(
        &self,
        assignment: &Assignment,
        reachable: impl Fn(NodeId) -> bool,
        deaf_before: Option<Instant>,
        unready_before: Option<Instant>,
    ) -> BTreeMap<NodeId, Worker> {
        let mut workers = assignment.workers.clone();
        for (&node, contact) in &self.contacts {
            let Heartbeat { from, report, .. } = &contact.latest;
            let former = workers.get(&node).map(|worker| worker.condition);
            let long_deaf = deaf_before.is_some_and(|limit| contact.last_hearing.max(self.listening_since) < limit);
            let long_unready = unready_before.is_some_and(|limit| contact.last_ready < limit);
            let condition = match (report.leaving, report.deaf) {
                (true, _) => Condition::Leaving,
                (false, true) if long_deaf || former == Some(Condition::CutOff) => Condition::CutOff,
                (false, _) if report.ready || (former == Some(Condition::Fit) && !long_unready) => Condition::Fit,
                (false, _) => Condition::Unready,
            };
            if former.is_some() || reachable(node) {
                workers.insert(node, Worker { address: from.address.clone(), condition });
            }
        }
        workers.retain(|node, _| !self.expired.contains(node));
        workers
    }
}
