//! The state's side of a move. An application's internal topics move with its group.
//!
//! A failover rolls the target's copies back to a recovery point. A failback makes the source's state equal the target's. A
//! drill copies the state for a stand-in. Each step only appends, or deletes what it has appended again, so each can be rerun.

mod added_topics;
mod appender;
mod assessment;
mod input;
mod internal_logs;
mod recovery;
mod stand_in;
mod state_return;
mod state_writes;
mod tables;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) use self::added_topics::AddedTopics;
pub(crate) use self::input::{Input, input_objection, restore_objection};
pub(crate) use self::recovery::Recoveries;
pub(crate) use self::stand_in::remove_topics;
pub(crate) use self::state_return::StateReturns;
use super::admin::{CommandError, CommandLock, FlowAdmin, POLL};
use super::moves::{CommitsByGroup, FlowInventory};
use crate::groups::applications::{Application, Catalog, PointSampler, locate, obstacle};
use crate::groups::{MAP_PATIENCE, SourceCommits, Unusable};
use crate::state::map::{Direction, Key, PointSlot, RecoveryPoint, Scope};

/// Each holds a fetch of either log, and a table of keys.
const PARTITIONS_AT_ONCE: usize = 4;
/// Past the default `transaction.timeout.ms` of a producer, and the ten seconds between a coordinator's looks.
const TRANSACTION_PATIENCE: Duration = Duration::from_secs(75);
/// The checkpoint task takes the lowest slots.
const COMMANDS_SLOT: u8 = u8::MAX;

/// By group.
pub(crate) type Applications = BTreeMap<String, Application>;

/// The stateful applications among these groups.
pub(crate) async fn find(inventory: &FlowInventory<'_>, groups: &CommitsByGroup) -> Result<Applications, CommandError> {
    let mirror = inventory.mirror();
    let (context, mut found) = (&*mirror.groups.context, Applications::new());
    let is_candidate = |(group, it): &(&String, &SourceCommits)| {
        Catalog::is_candidate(context, &mirror.map.state(), group, &it.commits)
    };
    let candidates = Vec::from_iter(groups.iter().filter(is_candidate));
    if candidates.is_empty() {
        return Ok(found);
    }
    let (live, mapped) = (
        Catalog::of_source(&mirror.groups, &inventory.listing, &inventory.groups | &inventory.left_out),
        Catalog::of_map(&mirror.groups),
    );
    for (group, on_source) in candidates {
        let (stored, has_left) = {
            let state = mirror.map.state();
            let (records, group) = (state.applications(), group.clone());
            let is_hidden = records.newest_point(&group).is_some_and(|it| it.is_hidden);
            let has_left = records.state_move(&group).is_some_and(|it| it.direction == Direction::Failover);
            (records.roles(&group).map(|roles| Application { group, roles, is_hidden }), has_left)
        };
        let seen = match inventory.outage.is_some() || on_source.stale.is_some() || has_left {
            true => None,
            false => context
                .patiently(async { Ok(live.recognise(group, &on_source.commits).await) })
                .await
                .unwrap_or_else(|error| Err(error.into()))
                .inspect_err(|error| {
                    tracing::warn!("going by the map for the topics of {group}: {error}");
                })
                .ok(),
        };
        let application = match (seen, stored) {
            // A source that has come back empty has lost topics that the target still has.
            (Some(seen), Some(stored)) => {
                Application { roles: stored.roles.into_iter().chain(seen.roles).collect(), ..seen }
            }
            (Some(application), None) | (None, Some(application)) => application,
            (None, None) => mapped.recognise(group, &on_source.commits).await?,
        };
        found.extend((!application.is_stateless()).then(|| (group.clone(), application)));
    }
    Ok(found)
}

/// While the source lives, stores where each application stands now, and gives the copy a moment to get there.
pub(crate) async fn take_last_points(
    mirror: &FlowAdmin,
    lock: &CommandLock<'_>,
    inventory: &FlowInventory<'_>,
    applications: &Applications,
) -> Result<(), CommandError> {
    let (context, mut points) = (&mirror.groups.context, Vec::new());
    for (group, application) in applications.iter().filter(|_| inventory.outage.is_none()) {
        let (is_due, has_exact_point) = {
            let state = mirror.map.state();
            let is_whole = application.roles.keys().all(|topic| inventory.listing.topics.contains_key(topic));
            let is_marked = state.mark_over(&Scope::Group(group.clone())).is_some();
            let newest = state.applications().newest_point(group);
            (
                is_whole && !is_marked && obstacle(context, &state, application).is_none(),
                newest.is_some_and(|it| it.doubt.is_none()),
            )
        };
        if is_due {
            mirror.progress.begin(&format!("Taking a recovery point of {group}"), None);
            match PointSampler::default().take(&mirror.groups, application, &inventory.listing).await {
                Ok(point) => {
                    points.extend(point.filter(|it| it.doubt.is_none() || !has_exact_point).map(|it| (group, it)))
                }
                Err(error) => tracing::warn!("going by the stored recovery points of {group}: {error}"),
            }
        }
    }
    let key = |group: &String| Key::Point(PointSlot { group: group.clone(), slot: COMMANDS_SLOT });
    lock.hold().await?;
    mirror.map.write(&Vec::from_iter(points.iter().map(|(group, point)| key(group).with(point)))).await?;
    let deadline = Instant::now() + MAP_PATIENCE;
    let is_awaited = |(group, point): &(&String, RecoveryPoint)| {
        let state = mirror.map.state();
        let Err(Unusable::NotCopied(partition)) = locate(mirror.flow(), &state, group, point) else { return false };
        state.maps_from(&partition).all(|(route, _)| state.is_copying(route))
    };
    while Instant::now() < deadline && points.iter().any(is_awaited) {
        sleep(POLL).await;
    }
    Ok(())
}
