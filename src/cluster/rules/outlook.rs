//! Turns a worker's state into its [`View`], and says why it stands by when it does.

use std::time::{Duration, Instant};

use super::assignment::Condition;
use super::heartbeat::Notice;
use super::holder::Granted;
use super::node::{Java, Node};
use super::record::{NodeId, PEER_VERSION};
use crate::cluster::{Member, Role, View};

/// Why a worker takes no work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Standby {
    #[error("joining the cluster")]
    Joining,
    #[error("waiting for a leader")]
    NoLeader,
    #[error(
        "no leader is heard from, and this worker is new to the cluster. It takes over after {} ms of silence \
         (tain.members.grace.ms), in case the others still run and have only lost the members topic",
        .0.as_millis()
    )]
    Grace(Duration),
    #[error("the connectors of its file are not stored yet")]
    Unprepared,
    #[error("Java workers are in the group {group:?} ({hosts}); Tain takes over when the last one has stopped")]
    Java { group: String, hosts: String },
    #[error(
        "the leader, {leader}, runs another release of Tain, whose peer calls are of version {version} and not \
         {PEER_VERSION}. This worker takes over when the last worker of that release has stopped"
    )]
    OtherRelease { leader: String, version: u32 },
    #[error("cannot tell yet whether Java workers are in the group {group:?}: {cause}")]
    GroupUnknown { group: String, cause: String },
    #[error("cannot use the members topic {topic}: {cause}")]
    Topic { topic: String, cause: String },
    #[error(
        "a record took {} ms to come back from the members topic {topic}, which delays a new leader and leaves \
         little of a lease. Relieve that topic's broker, or raise session.timeout.ms",
        round_trip.as_millis()
    )]
    SlowTopic { topic: String, round_trip: Duration },
    #[error(
        "cannot reach the leader at {url}: {cause}. If that worker is running, open the way to it or correct its \
         rest.advertised.host.name and rest.advertised.port"
    )]
    LeaderUnreachable { url: String, cause: String },
    #[error(
        "the leader cannot reach this worker at {url}. Set rest.advertised.host.name and rest.advertised.port to an \
         address that the other workers can reach"
    )]
    Unreachable { url: String },
}

impl Node {
    pub fn view(&self, now: Instant) -> View {
        let granted = self.holder.granted();
        let beside_java = matches!(self.java, Java::Present { .. });
        let leading =
            self.java == Java::Absent && self.leadership.as_ref().is_some_and(|ours| ours.is_established(now));
        let followed = self.generation().map(|generation| &generation.leader).filter(|leader| {
            if leader.node == self.me().node { leading } else { self.holder.has_lease(now) && !beside_java }
        });
        let leader = if leading { Some(self.me()) } else { followed };
        let jobs = granted.filter(|_| self.takes_work()).into_iter().flat_map(|granted| granted.assignment.jobs.keys());
        View {
            generation: self.entered.map(|id| id.number),
            epoch: self.holder.epoch(),
            leader: leader.map(|leader| leader.address.clone()),
            leader_changes: self.leader_changes,
            leading,
            members: granted.map(|granted| members(granted, leader.map(|leader| leader.node))).unwrap_or_default(),
            ours: jobs.filter(|job| self.holder.should_run(job, now)).cloned().collect(),
            standby: self.standby(now).map(|reason| reason.to_string()),
            shut_out: self.shut_out.clone(),
            notes: self.notes(now),
        }
    }

    fn notes(&self, now: Instant) -> Vec<String> {
        let Some(granted) = self.holder.granted().filter(|_| self.holder.has_lease(now)) else { return Vec::new() };
        let idle = granted.assignment.workers.values().filter_map(|worker| {
            let why = match worker.condition {
                Condition::Unready if self.java == Java::Absent => "it is not ready, and its own status says why",
                Condition::CutOff => "it cannot read the members topic",
                Condition::Fit | Condition::Unready | Condition::Leaving => return None,
            };
            Some(format!("{} takes no work: {why}", worker.address.worker_id))
        });
        let outage = self.topic_trouble.iter().filter(|_| self.discovery.hears_nothing(now)).map(|cause| {
            format!(
                "cannot use the members topic {}: {cause}. Writing goes on for now, but may pause after \
                 tain.members.grace.ms, and a failed worker cannot be replaced",
                self.settings.members_topic
            )
        });
        idle.chain(outage).collect()
    }

    pub fn standby(&self, now: Instant) -> Option<Standby> {
        let group = self.settings.group_id.clone();
        match &self.java {
            Java::Present { hosts } => Some(Standby::Java { group, hosts: hosts.clone() }),
            Java::Unknown { cause: Some(cause) } => Some(Standby::GroupUnknown { group, cause: cause.clone() }),
            Java::Unknown { cause: None } => self.obstacle(now).or(Some(Standby::Joining)),
            Java::Absent => self.obstacle(now).or((!self.prepared).then_some(Standby::Unprepared)),
        }
    }

    fn other_release(&self, now: Instant) -> Option<Standby> {
        let led = self.discovery.generation().filter(|led| led.peer_version != PEER_VERSION)?;
        (!self.discovery.hears_nothing(now))
            .then(|| Standby::OtherRelease { leader: led.leader.address.worker_id.clone(), version: led.peer_version })
    }

    fn obstacle(&self, now: Instant) -> Option<Standby> {
        let topic =
            |cause: &str| Standby::Topic { topic: self.settings.members_topic.clone(), cause: cause.to_owned() };
        let Some(granted) = self.holder.granted().filter(|_| self.holder.has_lease(now)) else {
            return Some(match (&self.topic_trouble, self.generation().zip(self.leader_trouble.clone())) {
                (Some(cause), _) => topic(cause),
                // A leader that has only just begun, or that no longer renews, says nothing about its address.
                (None, Some((generation, (cause, since))))
                    if now - since > generation.timeout / 2 && !self.discovery.hears_nothing(now) =>
                {
                    Standby::LeaderUnreachable { url: generation.leader.address.url.clone(), cause }
                }
                (None, _) => self.other_release(now).unwrap_or_else(|| match self.discovery.slow_round_trip() {
                    Some(round_trip) => Standby::SlowTopic { topic: self.settings.members_topic.clone(), round_trip },
                    None => self.discovery.awaited_grace().map_or(Standby::NoLeader, Standby::Grace),
                }),
            });
        };
        match granted.assignment.workers.get(&self.me().node).map(|worker| worker.condition) {
            Some(Condition::CutOff) => Some(topic(self.topic_trouble.as_deref().unwrap_or("nothing arrives from it"))),
            None if granted.notice == Some(Notice::Unreachable) => {
                Some(Standby::Unreachable { url: self.me().address.url.clone() })
            }
            Some(Condition::Unready) if self.takes_work() => Some(Standby::Joining),
            None if !self.leaving => Some(Standby::Joining),
            _ => None,
        }
    }
}

fn members(granted: &Granted, leader: Option<NodeId>) -> Vec<Member> {
    let mut members: Vec<Member> = (granted.assignment.workers.iter())
        .map(|(&node, worker)| Member {
            address: worker.address.clone(),
            role: match (Some(node) == leader, granted.voters.contains(&node)) {
                (true, _) => Role::Leader,
                (false, true) => Role::Voter,
                (false, false) => Role::Learner,
            },
            takes_work: worker.condition == Condition::Fit,
            jobs: granted.assignment.jobs_of(node).map(|(job, _)| job.clone()).collect(),
        })
        .collect();
    members.sort_by(|a, b| a.address.worker_id.cmp(&b.address.worker_id));
    members
}
