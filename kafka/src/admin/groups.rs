//! Lists and describes groups of every kind.

use std::collections::BTreeMap;

use kafka_protocol::messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, ListGroupsRequest};

use super::Outcomes;
use super::routing::{Coordinator, WholeCoordinator};
use crate::connection::text;
use crate::{Client, Connection, Error, ErrorCode, Result};

const DEAD: &str = "Dead";
const EMPTY: &str = "Empty";
/// The first ListGroups version that knows of more than classic groups.
const LISTS_TYPES: i16 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupListing {
    pub groups: BTreeMap<String, ListedGroup>,
    /// One for each broker whose groups are missing.
    pub failures: Vec<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedGroup {
    /// `consumer`, `connect`, or empty for a group that only holds commits.
    pub protocol_type: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// Kafka's name for it, such as `Stable` or `Empty`. An unknown group is `Dead`.
    pub state: String,
    pub protocol_type: String,
    /// Only classic and consumer groups name theirs. For those of any other kind, one entry stands for all.
    pub members: Vec<Member>,
}

impl Group {
    fn dead() -> Self {
        Self { state: DEAD.into(), protocol_type: String::new(), members: Vec::new() }
    }

    /// A state that we do not know counts as one with members.
    fn listed(kind: &str, state: &str) -> Self {
        let members =
            (state != EMPTY && state != DEAD).then(|| Member::new(&format!("{kind} members"), "unnamed hosts"));
        Self { state: state.into(), protocol_type: kind.into(), members: Vec::from_iter(members) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub client_id: String,
    pub host: String,
}

impl Member {
    /// Brokers print the host as Java prints an address, after a slash.
    fn new(client_id: &str, host: &str) -> Self {
        Self { client_id: client_id.into(), host: host.trim_start_matches('/').into() }
    }
}

impl Client {
    /// The groups that we may describe. Fails only when the brokers cannot be listed.
    pub async fn list_groups(&self) -> Result<GroupListing> {
        let mut listing = GroupListing::default();
        for share in self.ask_every_broker(list).await? {
            match share {
                Ok(groups) => listing.groups.extend(groups),
                Err(error) => listing.failures.push(error),
            }
        }
        Ok(listing)
    }

    pub async fn describe_groups(&self, groups: &[String]) -> Outcomes<String, Group> {
        let mut outcomes = self.routed(Coordinator::Group, groups.iter().cloned(), describe).await;
        outcomes.append(&mut self.routed(WholeCoordinator, seemingly_dead(&outcomes), find_in_listing).await);
        outcomes
    }
}

async fn list(broker: Connection) -> Result<Vec<(String, ListedGroup)>> {
    let reply = broker.call(ListGroupsRequest::default()).await?;
    broker.check(reply.error_code, None, || "list its groups".into())?;
    let groups = reply.groups.iter().map(|group| {
        let listed = ListedGroup { protocol_type: group.protocol_type.to_string() };
        (group.group_id.to_string(), listed)
    });
    Ok(groups.collect())
}

/// The classic request calls a KIP-848 group dead, however many members it has.
async fn describe(coordinator: Connection, groups: Vec<String>) -> Result<Outcomes<String, Group>> {
    let mut outcomes = describe_classic(&coordinator, &groups).await?;
    let doubtful = seemingly_dead(&outcomes);
    if !doubtful.is_empty() && coordinator.version_of::<ConsumerGroupDescribeRequest>().is_ok() {
        outcomes.extend(describe_modern(&coordinator, &doubtful).await?);
    }
    Ok(outcomes)
}

fn seemingly_dead(outcomes: &Outcomes<String, Group>) -> Vec<String> {
    let dead = outcomes.iter().filter(|(_, group)| group.as_ref().is_ok_and(|group| group.state == DEAD));
    dead.map(|(name, _)| name.clone()).collect()
}

/// Each kind of group has a request of its own, and looks unknown to the others'. Only the listing shows them all:
/// streams groups (KIP-1071), share groups (KIP-932), and kinds to come.
async fn find_in_listing(coordinator: Connection, groups: Vec<String>) -> Result<Outcomes<String, Group>> {
    let mut outcomes: Outcomes<_, _> = groups.into_iter().map(|name| (name, Ok(Group::dead()))).collect();
    if coordinator.version_of::<ListGroupsRequest>()? >= LISTS_TYPES {
        let reply = coordinator.call(ListGroupsRequest::default()).await?;
        coordinator.check(reply.error_code, None, || "list its groups".into())?;
        for listed in &reply.groups {
            if let Some(outcome) = outcomes.get_mut(listed.group_id.as_str()) {
                *outcome = Ok(Group::listed(&listed.group_type.to_lowercase(), &listed.group_state));
            }
        }
    }
    Ok(outcomes)
}

async fn describe_classic(coordinator: &Connection, groups: &[String]) -> Result<Outcomes<String, Group>> {
    let request = DescribeGroupsRequest::default().with_groups(groups.iter().map(|name| text(name)).collect());
    let outcomes = coordinator.call(request).await?.groups.into_iter().map(|found| {
        let group = Group {
            state: found.group_state.to_string(),
            protocol_type: found.protocol_type.to_string(),
            members: found.members.iter().map(|member| Member::new(&member.client_id, &member.client_host)).collect(),
        };
        outcome(coordinator, &found.group_id, found.error_code, group)
    });
    Ok(outcomes.collect())
}

async fn describe_modern(coordinator: &Connection, groups: &[String]) -> Result<Outcomes<String, Group>> {
    let request =
        ConsumerGroupDescribeRequest::default().with_group_ids(groups.iter().map(|name| text(name)).collect());
    let outcomes = coordinator.call(request).await?.groups.into_iter().map(|found| {
        let members = found.members.iter().map(|member| Member::new(&member.client_id, &member.client_host)).collect();
        let group = Group { state: found.group_state.to_string(), protocol_type: "consumer".into(), members };
        outcome(coordinator, &found.group_id, found.error_code, group)
    });
    Ok(outcomes.collect())
}

fn outcome(coordinator: &Connection, name: &str, code: i16, group: Group) -> (String, Result<Group>) {
    let outcome = match ErrorCode::from_wire(code) {
        // Brokers from 3.7 to 3.9 offer the newer request, and refuse it while the protocol is off.
        Some(ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION) => Ok(Group::dead()),
        _ => coordinator.check(code, None, || format!("describe group {name}")).map(|()| group),
    };
    (name.into(), outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_of_an_unknown_kind_has_members_unless_it_is_empty_or_dead() {
        let has_members = |state| !Group::listed("future", state).members.is_empty();
        assert_eq!(
            ["Stable", "NotReady", "Unheard", "Empty", "Dead"].map(has_members),
            [true, true, true, false, false]
        );
    }
}
