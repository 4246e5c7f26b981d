//! Which connector holds a claim, for when several select the same topics.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::records::Claim;

/// One that has been forgotten goes on from the map, even if its offsets were reset meanwhile.
const MAX_FORMER_OWNERS: usize = 4;

/// A connector of one deployment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub connector: Arc<str>,
    pub group: Arc<str>,
    pub offsets_topic: Arc<str>,
    /// The id of the cluster that has the offsets topic.
    pub cluster: Arc<str>,
}

/// The part of a claim that says whose it is. The first release's claims have none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ownership {
    /// A restore has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Random, and new each time that the task starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Uuid>,
    /// Whether the owner has ever stored an offset for the partition.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_offset: bool,
    /// The others who have, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_owners: Vec<Owner>,
}

/// Asks the task with a session whether it still runs. It answers with a tombstone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub id: Uuid,
}

impl Owner {
    fn shares_offsets_with(&self, other: &Self) -> bool {
        (&self.connector, &self.offsets_topic, &self.cluster)
            == (&other.connector, &other.offsets_topic, &other.cluster)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { connector, group, offsets_topic, cluster } = self;
        write!(f, "connector {connector} of group {group} (offsets in {offsets_topic} on cluster {cluster})")
    }
}

impl Ownership {
    /// For a claim that outdoes `standing`.
    pub fn after(standing: Option<&Claim>, owner: Option<&Owner>, session: Uuid) -> Self {
        let Self { owner: last, has_offset, mut former_owners, .. } =
            standing.map(|claim| claim.ownership.clone()).unwrap_or_default();
        former_owners.extend(last.filter(|_| has_offset));
        let is_ours = |former: &mut Owner| owner.is_some_and(|owner| owner.shares_offsets_with(former));
        let has_offset = former_owners.extract_if(.., is_ours).count() > 0;
        former_owners.drain(..former_owners.len().saturating_sub(MAX_FORMER_OWNERS));
        Self { owner: owner.cloned(), session: owner.map(|_| session), has_offset, former_owners }
    }

    /// Whether the owner is new to a partition that others have copied. If it has had an offset and has none now,
    /// it was reset.
    pub fn is_newcomer(&self) -> bool {
        !self.has_offset && !self.former_owners.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use tain_connector::AssignmentStamp;
    use tain_kafka::batch::Producer;
    use tain_kafka::{LogRecord, TopicPartition};

    use super::*;
    use crate::state::map::contents::MapState;
    use crate::state::map::records::{Key, Route};

    fn owner(connector: &str) -> Owner {
        Owner { connector: connector.into(), group: "g".into(), offsets_topic: "o".into(), cluster: "k".into() }
    }

    fn claim(standing: Option<&Claim>, owner: Option<Owner>, commits: bool) -> Claim {
        let mut ownership = Ownership::after(standing, owner.as_ref(), Uuid::from_u128(2));
        ownership.has_offset |= commits;
        Claim { ownership, ..Claim::new(4, Uuid::nil(), Producer::ANONYMOUS, false, AssignmentStamp::default(), 0) }
    }

    #[test]
    fn a_connector_is_a_newcomer_until_it_has_stored_an_offset_and_never_again() {
        let first = claim(None, Some(owner("x")), true);
        let crashed = claim(Some(&first), Some(owner("y")), false);
        let second = claim(Some(&crashed), Some(owner("y")), true);
        let restore = claim(Some(&second), None, false);
        let is_newcomer = |standing, owner| claim(standing, Some(owner), false).ownership.is_newcomer();
        assert!(!is_newcomer(None, owner("x")) && !is_newcomer(Some(&first), owner("x")));
        assert!(!is_newcomer(Some(&first), Owner { group: "renamed".into(), ..owner("x") }));
        assert!(is_newcomer(Some(&first), Owner { offsets_topic: "other".into(), ..owner("x") }));
        assert!(is_newcomer(Some(&crashed), owner("y")));
        assert_eq!(["x", "y", "z"].map(|name| is_newcomer(Some(&restore), owner(name))), [false, false, true]);
    }

    #[test]
    fn owners_and_probes_keep_their_bytes() {
        let route = Route { source: TopicPartition::new("t", 2), target: "A.t".into() };
        let claim = claim(Some(&claim(None, Some(owner("x")), true)), Some(owner("y")), true);
        let end = concat!(
            r#""released":false,"owner":{"connector":"y","group":"g","offsets_topic":"o","cluster":"k"},"#,
            r#""session":"00000000-0000-0000-0000-000000000002","has_offset":true,"#,
            r#""former_owners":[{"connector":"x","group":"g","offsets_topic":"o","cluster":"k"}]}"#,
        );
        assert!(claim.record(&route).value.unwrap().ends_with(end.as_bytes()));
        let (session, probe) = (Uuid::from_u128(2), Probe { id: Uuid::from_u128(3) });
        let stored = LogRecord::new(
            r#"{"probe":"00000000-0000-0000-0000-000000000002"}"#,
            r#"{"version":1,"id":"00000000-0000-0000-0000-000000000003"}"#,
        );
        assert_eq!(Key::Probe(session).with(&probe), stored);

        let mut state = MapState::default();
        [claim.record(&route), stored].iter().for_each(|record| state.apply(record).unwrap());
        assert_eq!((state.claim(&route), state.probes().get(&session)), (Some(&claim), Some(&probe)));
    }
}
