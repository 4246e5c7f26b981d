//! From the target back to the source. It needs both clusters, and no flow in that direction.

mod equal_offsets;
mod groups;
mod inputs;
mod inverse;
mod objections;
mod overhang;
mod own_topics;
mod routes;
mod scope;
mod stranded;
mod truncations;

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_kafka::TopicPartition;
use tain_kafka::admin::Commit;
use tokio::time::Instant;

use self::groups::GroupMover;
use self::objections::Objections;
use self::overhang::trim_commits;
use self::own_topics::OwnTopics;
use self::routes::CopyRoutes;
use self::scope::FailbackScope;
use self::stranded::{copy_stranded, stop_copying_stranded};
use super::admin::{CommandError, CommandLock, FlowAdmin};
use super::applications::{AddedTopics, StateReturns};
use super::moves::{FlowInventory, GroupReport, Growth, MoveLog, MoveReport, MoveRequest, MoveScope, drain};
use super::restore::{FailbackOptions, RestorePlan, RestoreScope, Stranded};
use crate::groups::{GROUPS_PER_BATCH, MAP_PATIENCE};
use crate::state::map::{Direction, Route, Scope};

type Offsets = BTreeMap<TopicPartition, Commit>;

pub async fn fail_back(
    mirror: &FlowAdmin,
    request: &MoveRequest,
    options: &FailbackOptions,
) -> Result<MoveReport, CommandError> {
    CommandLock::around(mirror, "failback", request.dry_run, async |lock| {
        let moves_log = MoveLog { mirror, lock, direction: Direction::Failback, dry_run: request.dry_run };
        move_to_source(&moves_log, request, options).await
    })
    .await
}

async fn move_to_source(
    moves_log: &MoveLog<'_>,
    request: &MoveRequest,
    options: &FailbackOptions,
) -> Result<MoveReport, CommandError> {
    let mirror = moves_log.mirror;
    mirror.progress.begin("Finding the groups", None);
    let mut inventory = FlowInventory::take(mirror).await?;
    if let Some(error) = &inventory.outage {
        return Err(CommandError::Failed(format!("a failback needs the source, and {error}")));
    }
    let on_target = mirror.target.list_groups().await?.groups.into_keys();
    inventory.groups.extend(on_target.filter(|group| mirror.takes_group(group)));
    let (mut own_topics, request) = (OwnTopics::find(mirror, &inventory).await?, &mut request.clone());
    let adopted = if options.restore.is_some() {
        own_topics.adopt(mirror, &mut inventory, &mut request.topics)
    } else {
        Vec::new()
    };
    let mut selection = MoveScope::new(request, &inventory.topics, &inventory.groups)?;
    let mut states = StateReturns::new(mirror, &inventory, &AddedTopics::find(mirror).await?);
    let is_taken = |group: &str| {
        selection.takes(group, mirror.map.state().groups().commits().get(group).into_iter().flat_map(BTreeMap::keys))
    };
    let is_of_flow = |topic: &Arc<str>| inventory.topics.contains(topic) || states.is_added(topic);
    let internal = states.internal_topics().filter(|(group, topic)| is_taken(group) && is_of_flow(topic));
    let internal = Vec::from_iter(internal.map(|(_, topic)| topic.clone()));
    selection.topics.extend(internal);
    if mirror.map.absence().is_some() {
        return Err(CommandError::Failed(format!("{}, so nothing of this flow was failed over", mirror.no_map())));
    }
    let mut scope = RestoreScope::new(mirror, &inventory, &selection.topics, &request.topics, options).await?;
    // The mirror must not copy one that is still being written on the source.
    scope.resuming.extend(selection.topics.iter().filter(|it| states.is_added(it) && !options.is_copy_only()).cloned());
    let routes = CopyRoutes::new(&inventory, &scope, adopted);
    let plan = FailbackScope::new(moves_log, &routes, &selection, &scope).await;
    if let Some(timeout) = request.drain {
        let mut growth = Growth::default();
        drain(mirror, timeout, async || plan.awaited(&mut growth).await).await?;
    }
    stop_copying_stranded(moves_log).await?;
    let restorable = routes.iter().filter(|route| !states.keeps(&route.source.topic));
    let mut restore = RestorePlan::prepare(mirror, &scope, restorable, options).await?;
    let mut report = MoveReport::new(Direction::Failback, request.dry_run, Vec::new());
    report.deleted = scope.deleted.intersection(&selection.topics).cloned().collect();
    report.only_on_target = own_topics.left().into_iter().filter(|topic| !states.keeps(topic)).collect();
    let mut mover = GroupMover::new(moves_log, routes, &restore, selection.ignore_local);
    let objections = Objections { mirror, movers: &plan.movers, states: &states, scope: &scope };
    report.unlisted = restore.objection();
    if report.unlisted.is_none() && !options.is_copy_only() {
        report.unlisted = objections.of_movers(&mover, options).await?;
    }
    if report.unlisted.is_none() && options.restore.is_some() && !selection.ignore_local {
        report.unlisted = objections.of_moved(mover.routes()).await?;
    }
    if report.unlisted.is_none() {
        moves_log.lock.hold().await?;
        if !request.dry_run {
            plan.stop_copying(&scope, &mut report).await?;
            trim_commits(mirror, &plan.movers, &restore.ends_before_restore()).await?;
        }
        report.unlisted = restore.restore(request.dry_run).await?;
    }
    restore.describe(&mut report);
    mover.on_restored(&restore);
    let exchange = options.restore.as_ref().filter(|it| it.copy_only && options.stranded == Some(Stranded::Copy));
    if let Some(exchange) = exchange.filter(|_| report.unlisted.is_none()) {
        report.rewritten_keys = restore.resolve_conflicts(request.dry_run).await?;
        report.copied_stranded = true;
        let is_stranded =
            |route: &&Route| report.not_copied.iter().any(|gap| gap.partition.topic == route.source.topic);
        let stranded = plan.resuming.iter().filter(is_stranded).cloned().collect();
        report.equal_offsets = equal_offsets::settle(moves_log, &stranded, &restore).await?;
        if !request.dry_run {
            copy_stranded(moves_log, &report.not_copied, exchange.patience).await?;
        }
    }
    if report.unlisted.is_some() || report.copy_only {
        report.marks = moves_log.marks().into_iter().collect();
        return Ok(report);
    }
    moves_log.lock.hold().await?;
    report.rewritten_keys = restore.resolve_conflicts(request.dry_run).await?;
    let mut groups: Vec<_> = plan.moved.iter().cloned().map(GroupReport::already_moved).collect();
    let step = if request.dry_run { "Working out where the groups would go" } else { "Moving groups" };
    mirror.progress.begin(step, Some(plan.movers.len() as u64));
    let map_deadline = Instant::now() + MAP_PATIENCE;
    for batch in plan.movers.chunks(GROUPS_PER_BATCH) {
        groups.extend(mover.move_groups(batch, &request.groups, &mut states, map_deadline).await?);
        mirror.progress.advance(batch.len() as u64);
    }
    if groups.is_empty() && !request.groups.is_empty() {
        report.unlisted = Some("no group that --groups matches has a mark, or a commit on the flow's copies".into());
    }
    groups.iter_mut().for_each(|group| group.defer(|copy| request.dry_run && restore.restores(copy)));
    groups.sort_by(|left, right| left.group.cmp(&right.group));
    let moved = groups.iter().map(|report| (report.group.as_str(), report.has_moved())).collect();
    let mut marks = selection.marks_after_failback(&moves_log.marks(), &moved, &inventory.topics);
    states.keep_marks(&moves_log.marks(), &mut marks);
    if request.groups.is_empty() {
        report.unmarked = plan.unmarked(&inventory.groups).await;
    }
    report.groups = groups;
    report.set_applications(states.reports(), "");
    let is_marked =
        |route: &Route| marks.contains(&Scope::Flow) || marks.contains(&Scope::Topic(route.source.topic.clone()));
    // The restore may have added partitions.
    let restored = restore.restored_routes().filter(|route| scope.resuming.contains(&route.source.topic));
    let resumed = plan.resuming.iter().chain(restored).filter(|route| !is_marked(route)).cloned().collect();
    report.equal_offsets = equal_offsets::settle(moves_log, &resumed, &restore).await?;
    if !request.dry_run {
        moves_log.lock.hold().await?;
        restore.skip_stranded(&marks).await?;
    }
    moves_log.set_marks(marks, &mut report).await?;
    Ok(report)
}
