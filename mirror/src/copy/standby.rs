//! Decides whether another connector still holds a partition. It does no I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tain_kafka::LogRecord;
use uuid::Uuid;

use crate::state::map::{Claim, Key, MapState, Owner, Probe, Route};

const ASK_EVERY: Duration = Duration::from_secs(10);
/// Three times as long as a task may write without having read the map topic.
const DEAD_AFTER: Duration = Duration::from_secs(15);
/// A connector releases its claims to restart, and to move partitions between its tasks.
const RESTART_WITHIN: Duration = Duration::from_secs(15);

/// What one task knows of the connectors that it waits for.
pub struct Standby {
    owner: Option<Owner>,
    sessions: BTreeMap<Uuid, ProbedSession>,
    /// When each route was last seen with another connector's claim that was not released.
    held_at: BTreeMap<Route, Instant>,
}

#[derive(Default)]
struct ProbedSession {
    /// When a probe was last sent or seen.
    asked_at: Option<Instant>,
    /// The latest probe that was seen in the topic, and when it first was.
    probe: Option<(Probe, Instant)>,
    is_dead: bool,
}

impl Standby {
    /// A restore has no `owner`, and keeps out of a mirror's way by itself.
    pub fn new(owner: Option<Owner>) -> Self {
        Self { owner, sessions: BTreeMap::new(), held_at: BTreeMap::new() }
    }

    pub fn owner(&self) -> Option<&Owner> {
        self.owner.as_ref()
    }

    /// The connector to wait for, if there is one. `state` holds all that was written before `read_at`, and
    /// `probes` gets what is to be written.
    pub fn holder(
        &mut self,
        state: &MapState,
        route: &Route,
        [read_at, now]: [Instant; 2],
        probes: &mut Vec<LogRecord>,
    ) -> Option<Owner> {
        let claim = state.claim(route)?;
        let (holder, id) = self.other_holder(claim)?;
        if claim.released {
            let since = read_at.saturating_duration_since(*self.held_at.get(route)?);
            return (since < RESTART_WITHIN).then(|| holder.clone());
        }
        self.held_at.insert(route.clone(), now);
        let session = self.sessions.entry(id).or_default();
        session.is_dead = false;
        match (state.probes().get(&id), session.probe) {
            (Some(probe), Some((known, seen_at))) if known == *probe => {
                session.is_dead = read_at.saturating_duration_since(seen_at) >= DEAD_AFTER;
            }
            (Some(probe), _) => (session.probe, session.asked_at) = (Some((*probe, now)), Some(now)),
            (None, _) if session.asked_at.is_some_and(|at| now - at < ASK_EVERY) => {}
            (None, _) => {
                probes.push(Key::Probe(id).with(&Probe { id: Uuid::new_v4() }));
                session.asked_at = Some(now);
            }
        }
        (!session.is_dead).then(|| holder.clone())
    }

    /// Whether `standing` may be outbid, for a claim that has come since [`Self::holder`] was asked.
    pub fn may_outbid(&self, standing: &Claim) -> bool {
        let is_dead = |(_, id)| self.sessions.get(&id).is_some_and(|session| session.is_dead);
        standing.released || self.other_holder(standing).is_none_or(is_dead)
    }

    fn other_holder<'a>(&self, claim: &'a Claim) -> Option<(&'a Owner, Uuid)> {
        let holder = claim.ownership.owner.as_ref().filter(|holder| self.owner().is_some_and(|us| us != *holder))?;
        Some((holder, claim.ownership.session?))
    }
}

/// Tombstones for the probes of tasks that hold no claim any more.
pub(super) fn spent_probes(state: &MapState) -> Vec<LogRecord> {
    let holds = |session: &Uuid| state.claims().any(|(_, it)| it.ownership.session == Some(*session) && !it.released);
    state.probes().keys().filter(|session| !holds(session)).map(|session| Key::Probe(*session).tombstone()).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use tain_connector::AssignmentStamp;
    use tain_kafka::TopicPartition;
    use tain_kafka::batch::Producer;

    use super::*;
    use crate::state::map::Ownership;

    pub const SESSION: Uuid = Uuid::from_u128(1);

    pub fn route() -> Route {
        Route { source: TopicPartition::new("t", 0), target: "A.t".into() }
    }

    fn owner(connector: &str) -> Option<Owner> {
        Some(Owner { connector: connector.into(), group: "g".into(), offsets_topic: "o".into(), cluster: "k".into() })
    }

    /// By the connector `first`.
    pub fn held() -> MapState {
        let ownership = Ownership::after(None, owner("first").as_ref(), SESSION);
        let claim = Claim::new(1, Uuid::nil(), Producer::ANONYMOUS, false, AssignmentStamp::default(), 0);
        let mut state = MapState::default();
        state.apply(&Claim { ownership, ..claim }.record(&route())).unwrap();
        state
    }

    /// Looks every five seconds for two minutes, after `first` has had its turn. Gives the second at which the
    /// partition is free, and how many probes it took.
    fn free_at(us: Option<Owner>, mut first: impl FnMut(u64, &MapState) -> Option<LogRecord>) -> (Option<u64>, usize) {
        let (mut state, mut standby, start, mut sent) = (held(), Standby::new(us), Instant::now(), 0);
        let second = (0..120).step_by(5).find(|&second| {
            first(second, &state).into_iter().for_each(|record| state.apply(&record).unwrap());
            let mut probes = Vec::new();
            let holder = standby.holder(&state, &route(), [start + Duration::from_secs(second); 2], &mut probes);
            probes.iter().for_each(|probe| state.apply(probe).unwrap());
            sent += probes.len();
            assert!(holder.is_some() || standby.may_outbid(state.claim(&route()).unwrap()));
            holder.is_none()
        });
        (second, sent)
    }

    #[test]
    fn a_partition_is_free_once_its_holder_stops_answering_or_has_released_it_for_good() {
        let answer = || Some(Key::Probe(SESSION).tombstone());
        let release_at = |at: u64| {
            move |second, state: &MapState| match second == at {
                true => Some(Claim { released: true, ..state.claim(&route())?.clone() }.record(&route())),
                false => answer(),
            }
        };
        assert_eq!(free_at(owner("second"), |_, _| answer()), (None, 12));
        assert_eq!(free_at(owner("second"), |second, _| answer().filter(|_| second < 30)), (Some(50), 4));
        assert_eq!(free_at(owner("second"), release_at(30)).0, Some(40));
        assert_eq!(free_at(owner("second"), release_at(0)), (Some(0), 0));
        assert_eq!([owner("first"), None].map(|us| free_at(us, |_, _| None)), [(Some(0), 0); 2]);
        assert!(!Standby::new(owner("second")).may_outbid(held().claim(&route()).unwrap()));
    }
}
