//! One worker's part in the cluster, as a state machine: events go in, and actions come out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::discovery::{Bid, Discovery};
use super::heartbeat::{Grant, Heartbeat, Notice, Occasion, Pacer, Report};
use super::holder::Holder;
use super::identity::Identity;
use super::leadership::{Leadership, Situation};
use super::members_log::{Generation, GenerationId};
use super::quorum::{Change, RaftStatus};
use super::record::{Entry, Kind, NodeId, PEER_VERSION, Peer, Record};
use crate::cluster::{Address, ClusterSettings, Job};

/// A longer timeout makes a worker no slower to join or to leave.
const SLOWEST_RHYTHM: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub enum Action {
    /// Append to the members topic, and report only a failure.
    Write(Record),
    /// Stop Raft, and start it for this generation: as its only voter if we `found` it.
    Enter { generation: Generation, found: bool },
    /// Stop Raft.
    Exit,
    /// Always ends in [`Node::answered`].
    Send(Call),
    /// Always ends in [`Node::change_ended`].
    Change { generation: GenerationId, term: u64, change: Change },
}

#[derive(Clone, Debug)]
pub struct Call {
    pub generation: GenerationId,
    pub to: Peer,
    pub heartbeat: Heartbeat,
    pub sent: Instant,
}

/// Whether workers of Kafka Connect itself are in our `group.id`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Java {
    Unknown { cause: Option<String> },
    Absent,
    Present { hosts: String },
}

pub struct Node {
    pub(super) settings: ClusterSettings,
    pub(super) discovery: Discovery,
    pub(super) leadership: Option<Leadership>,
    pub(super) holder: Holder,
    pub(super) java: Java,
    /// The runtime can start jobs.
    pub(super) prepared: bool,
    pub(super) leaving: bool,
    /// Why the members topic cannot be used, while that lasts.
    pub(super) topic_trouble: Option<String>,
    /// Why the broker denied us the members topic, until we enter a generation.
    pub(super) shut_out: Option<String>,
    /// Why the latest heartbeat failed, and since when they all have.
    pub(super) leader_trouble: Option<(String, Instant)>,
    pub(super) entered: Option<GenerationId>,
    pub(super) leader_changes: u64,
    last_leader: Option<Address>,
    /// The offset of our own latest claim that counted.
    founded: Option<i64>,
    /// When we sent it.
    claimed_at: Option<Instant>,
    wanted: Option<BTreeSet<Job>>,
    pacer: Pacer,
}

impl Node {
    pub fn new(me: Identity, settings: ClusterSettings) -> Self {
        Self {
            holder: Holder::new(me.peer.node),
            discovery: Discovery::new(me, settings.session_timeout, settings.grace),
            leadership: None,
            java: Java::Unknown { cause: None },
            prepared: false,
            leaving: false,
            topic_trouble: None,
            shut_out: None,
            leader_trouble: None,
            entered: None,
            leader_changes: 0,
            last_leader: None,
            founded: None,
            claimed_at: None,
            wanted: None,
            pacer: Pacer::default(),
            settings,
        }
    }

    pub fn me(&self) -> &Peer {
        &self.discovery.me().peer
    }

    /// Our Raft log is lost, so we join again as a stranger.
    pub fn rename(&mut self, node: NodeId) {
        self.discovery.rename(node);
        self.holder.rename(node);
        (self.entered, self.founded, self.leadership) = (None, None, None);
    }

    pub fn set_wanted(&mut self, jobs: BTreeSet<Job>) {
        self.wanted = Some(jobs);
    }

    pub fn java(&self) -> &Java {
        &self.java
    }

    pub fn set_java(&mut self, java: Java) {
        self.java = java;
    }

    pub fn set_prepared(&mut self) {
        self.prepared = true;
    }

    pub fn leave(&mut self) {
        self.leaving = true;
    }

    pub fn take(&mut self, job: &Job, now: Instant) -> bool {
        self.takes_work() && self.holder.take(job, now)
    }

    pub fn release(&mut self, job: &Job) {
        self.holder.release(job);
    }

    pub fn holder(&self) -> &Holder {
        &self.holder
    }

    /// The generation that we are in.
    pub fn generation(&self) -> Option<&Generation> {
        self.discovery.generation().filter(|generation| Some(generation.id) == self.entered)
    }

    pub(super) fn takes_work(&self) -> bool {
        self.prepared && !self.leaving && self.java == Java::Absent
    }

    pub fn has_drained(&self) -> bool {
        self.leaving && self.holder.is_idle()
    }

    /// Whether staying would help nobody. Without a lease we cannot be heard anyway.
    pub fn has_left(&self, now: Instant) -> bool {
        let dismissed = self.holder.granted().is_some_and(|granted| granted.notice == Some(Notice::Farewell));
        self.has_drained() && (dismissed || !self.holder.has_lease(now))
    }

    pub fn topic_opened(&mut self, start: i64) {
        self.discovery.opened(start);
        self.founded = None;
    }

    pub fn topic_read(&mut self, entries: &[(i64, Entry)], reached_end: bool, now: Instant) {
        for (offset, entry) in entries {
            let Some(bid) = self.discovery.read(*offset, entry, now) else { continue };
            self.topic_trouble = None;
            // A backlog that is read again after an outage does not show that others went on without us.
            if self.discovery.standing().is_some() {
                self.holder.saw_renewal();
            }
            match (bid, &mut self.leadership) {
                // After a look at a deposed broker we may read a claim twice, and its generation has a history by then.
                (Bid::Ours { kind: Kind::Claim { .. }, sent }, _) if self.claimed_at < Some(sent) => {
                    (self.founded, self.claimed_at) = (Some(*offset), Some(sent));
                }
                (Bid::Ours { kind: Kind::Renew { generation, term, witnesses, .. }, sent }, Some(leadership))
                    if term == leadership.term() && self.entered.is_some_and(|id| id.number == generation) =>
                {
                    leadership.renewal_counted(witnesses, sent, now);
                }
                _ => {}
            }
        }
        if reached_end {
            self.discovery.reached_end();
        }
    }

    /// `denied` is when the request was made, if the broker answered that we lack the right.
    pub fn topic_failed(&mut self, cause: String, denied: Option<Instant>, now: Instant) {
        if denied.is_some() && self.entered.is_none() {
            self.shut_out = Some(cause.clone());
        }
        self.topic_trouble = Some(cause);
        self.discovery.failed(now);
        if let Some((leadership, asked)) = self.leadership.as_mut().zip(denied) {
            leadership.access_denied(asked, now);
        }
    }

    pub fn heartbeat(&mut self, generation: GenerationId, heartbeat: &Heartbeat, now: Instant) -> Option<Grant> {
        self.leadership.as_mut().filter(|_| self.entered == Some(generation))?.grant(heartbeat, now)
    }

    /// `Ok(None)` means that the recipient is in no position to grant a lease.
    pub fn answered(&mut self, call: &Call, answer: Result<Option<Grant>, String>) {
        if self.pacer.answered(call.heartbeat.serial) {
            let since = self.leader_trouble.take().map_or(call.sent, |(_, since)| since);
            self.leader_trouble = answer.as_ref().err().map(|cause| (cause.clone(), since));
        }
        if let (Ok(Some(grant)), true) = (answer, self.entered == Some(call.generation)) {
            self.holder.accept(call.generation, grant, call.sent);
        }
    }

    pub fn change_ended(&mut self, generation: GenerationId, term: u64, succeeded: bool, now: Instant) {
        let current = self.entered == Some(generation);
        if let Some(leadership) = self.leadership.as_mut().filter(|leadership| current && leadership.term() == term) {
            leadership.change_ended(succeeded, now);
        }
    }

    /// The longest wait until the next poll. It is short while heartbeats are retried.
    pub fn tick(&self, now: Instant) -> Duration {
        self.settings.session_timeout.min(SLOWEST_RHYTHM) / if self.is_settled(now) { 16 } else { 64 }
    }

    fn is_settled(&self, now: Instant) -> bool {
        self.holder.has_lease(now) && !self.leaving
    }

    /// Call it after every event, and at each [`Self::tick`].
    pub fn poll(&mut self, raft: Option<RaftStatus>, now: Instant) -> Vec<Action> {
        let mut actions = Vec::from_iter(self.follow_members_log());
        self.count_leaders();
        let raft = raft.filter(|raft| Some(raft.generation) == self.entered);
        let replicated_epoch = raft.as_ref().map_or(0, |raft| raft.assignment.epoch);
        self.follow_raft(raft, now);
        // Our own grant can change our report, which the leader in us should hear before it decides.
        while let Some(call) = self.next_heartbeat(replicated_epoch, now) {
            if call.to.node == self.me().node {
                let grant = self.heartbeat(call.generation, &call.heartbeat, now);
                self.answered(&call, Ok(grant));
            } else {
                actions.push(Action::Send(call));
            }
        }
        actions.extend(self.next_change(now));
        actions.extend(self.next_record(now).map(Action::Write));
        actions
    }

    fn follow_members_log(&mut self) -> Option<Action> {
        self.discovery.standing()?;
        let generation = self.discovery.generation().filter(|led| led.peer_version == PEER_VERSION).cloned();
        let id = generation.as_ref().map(|generation| generation.id);
        self.shut_out.take_if(|_| id.is_some());
        if std::mem::replace(&mut self.entered, id) == id {
            return None;
        }
        self.leadership = None;
        self.leader_trouble = None;
        self.holder.forget();
        Some(generation.map_or(Action::Exit, |generation| Action::Enter {
            found: self.founded == Some(generation.id.number),
            generation,
        }))
    }

    fn count_leaders(&mut self) {
        let Some(leader) = self.generation().map(|generation| generation.leader.address.clone()) else { return };
        let before = self.last_leader.replace(leader);
        self.leader_changes += u64::from(before.is_some() && before != self.last_leader);
    }

    fn follow_raft(&mut self, raft: Option<RaftStatus>, now: Instant) {
        let me = self.me().node;
        // The members topic may tell of our successor before Raft does. Raft ranks leaders this way.
        let known = self.discovery.generation().map(|generation| (generation.term, generation.leader.node));
        let Some((quorum_view, assignment)) = raft
            .and_then(|raft| Some((raft.leading?, raft.assignment)))
            .filter(|(quorum_view, _)| known <= Some((quorum_view.term, me)))
        else {
            self.leadership = None;
            return;
        };
        self.leadership.take_if(|leadership| leadership.term() != quorum_view.term);
        let leadership =
            self.leadership.get_or_insert_with(|| Leadership::new(self.discovery.me().clone(), &self.settings, now));
        leadership.observe(quorum_view, assignment, now);
    }

    fn next_heartbeat(&mut self, replicated_epoch: u64, now: Instant) -> Option<Call> {
        let Generation { id, leader, term, timeout, .. } = self.generation()?.clone();
        let report = Report {
            epoch: self.holder.epoch(),
            draining: self.holder.draining(),
            leaving: self.leaving,
            ready: self.takes_work(),
            deaf: self.discovery.hears_nothing(now),
        };
        let timeout = timeout.max(ClusterSettings::MIN_SESSION_TIMEOUT);
        let interval = if self.is_settled(now) { timeout / 8 } else { timeout.min(SLOWEST_RHYTHM) / 40 };
        let occasion = Occasion { leader: leader.node, term, replicated_epoch, report };
        let serial = self.pacer.due(&occasion, interval, now)?;
        let pledge = self.holder.granted().map(|granted| granted.made).filter(|_| self.discovery.can_pledge());
        let (from, run) = (self.me().clone(), self.discovery.me().run);
        let heartbeat = Heartbeat { from, run, serial, report: occasion.report, pledge };
        Some(Call { generation: id, to: leader, heartbeat, sent: now })
    }

    fn next_change(&mut self, now: Instant) -> Option<Action> {
        let nothing = BTreeSet::new();
        let situation = Situation {
            wanted: match self.java {
                Java::Present { .. } => Some(&nothing),
                Java::Absent | Java::Unknown { .. } => self.wanted.as_ref(),
            },
            patience: self.discovery.patience(),
            leaving: self.leaving,
            unfit: matches!(self.java, Java::Unknown { .. }),
            deaf: self.discovery.hears_nothing(now),
        };
        let leadership = self.leadership.as_mut()?;
        let change = leadership.decide(&situation, now)?;
        Some(Action::Change { generation: self.entered?, term: leadership.term(), change })
    }

    fn next_record(&mut self, now: Instant) -> Option<Record> {
        let current = self.generation().is_some();
        // A leader that cannot rule Java out writes no config, and so would hold up those that can.
        let would_lead = !self.leaving && !matches!(self.java, Java::Unknown { .. });
        match self.leadership.as_mut().filter(|leadership| current && leadership.has_quorum(now)) {
            Some(leadership) if leadership.is_closing() => self.discovery.close(now),
            Some(leadership) => self.discovery.renew(leadership.term(), leadership.due_renewal(now)?, now),
            None if would_lead => self.discovery.seek(now),
            None => None,
        }
    }
}
