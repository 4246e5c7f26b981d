//! From the target back to the source. It needs both clusters, and no flow in that direction.

mod equal_offsets;
mod inputs;
mod inverse;
mod overhang;
mod own_topics;
mod stranded;
mod truncations;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tain_kafka::admin::{Commit, Outcomes};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, ErrorCode, TopicPartition};
use tokio::time::{Instant, sleep};

use self::inputs::KnownInput;
use self::inverse::{CommitsOnBoth, ReverseMaps, move_back};
use self::overhang::trim_commits;
use self::own_topics::OwnTopics;
use self::stranded::{copy_stranded, stop_copying_stranded};
use self::truncations::Truncations;
use super::admin::{CommandError, CommandLock, FlowAdmin, POLL, describe_logs};
use super::applications::{AddedTopics, Input, StateReturns, input_objection, restore_objection};
use super::moves::{
    FlowInventory, GroupReport, GroupState, Growth, MoveLog, MoveReport, MoveRequest, MoveScope, PartitionMove,
    PartitionPair, active, drain, pairs, routes_of, yet_to_leave,
};
use super::restore::{FailbackOptions, RestorePlan, RestoreScope, Stranded};
use crate::groups::{GROUPS_PER_BATCH, MAP_PATIENCE, OppositeMap, OppositeMaps};
use crate::state::map::{Direction, MapTopic, Route, Run, Scope};

type Offsets = BTreeMap<TopicPartition, Commit>;

/// What a failback takes, and the routes that it may need.
struct Failback<'a> {
    moves_log: MoveLog<'a>,
    /// By the partition on the target, which transforms may feed from several.
    routes: BTreeMap<TopicPartition, Vec<Route>>,
    /// The routes on which copying is to resume.
    resuming: BTreeSet<Route>,
    movers: Vec<String>,
    /// By the partition on the target, once a comparison has found them.
    unmapped_copies: BTreeMap<TopicPartition, Vec<Run>>,
    /// Likewise, where offsets are kept.
    equal_until: BTreeMap<TopicPartition, i64>,
    ignore_local: bool,
}

/// Some groups' places on the source, and what they were worked out from.
struct GroupPlans {
    plans: Vec<GroupReport>,
    pairs: Vec<PartitionPair>,
    originals: OppositeMaps,
    there: Outcomes<String, Offsets>,
    on_the_source: Outcomes<String, Offsets>,
}

pub async fn fail_back(
    mirror: &FlowAdmin,
    request: &MoveRequest,
    options: &FailbackOptions,
) -> Result<MoveReport, CommandError> {
    CommandLock::around(mirror, "failback", request.dry_run, async |lock| {
        let moves_log = MoveLog { mirror, lock, direction: Direction::Failback, dry_run: request.dry_run };
        move_to_source(moves_log, request, options).await
    })
    .await
}

async fn move_to_source(
    moves_log: MoveLog<'_>,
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
    let (mut plan, moved) = Failback::new(moves_log, &inventory, &selection, &scope, adopted).await;
    if let Some(timeout) = request.drain {
        let mut growth = Growth::default();
        drain(mirror, timeout, async || plan.awaited(&mut growth).await).await?;
    }
    stop_copying_stranded(&plan.moves_log).await?;
    let routes = plan.routes.values().flatten().filter(|route| !states.keeps(&route.source.topic));
    let mut original = RestorePlan::prepare(mirror, &scope, routes, options).await?;
    let mut report = MoveReport::new(Direction::Failback, request.dry_run, Vec::new());
    report.deleted = scope.deleted.intersection(&selection.topics).cloned().collect();
    report.only_on_target = own_topics.left().into_iter().filter(|topic| !states.keeps(topic)).collect();
    plan.unmapped_copies = original.unmapped_copies();
    report.unlisted = original.objection();
    if report.unlisted.is_none() && !options.is_copy_only() {
        report.unlisted = plan.input_objection(&states, &scope, options).await?;
    }
    if report.unlisted.is_none() && options.restore.is_some() && !plan.ignore_local {
        report.unlisted = plan.restore_objection(&states, &scope).await?;
    }
    if report.unlisted.is_none() {
        plan.moves_log.lock.hold().await?;
        if !request.dry_run {
            plan.stop_copying(&scope, &mut report).await?;
            trim_commits(mirror, &plan.movers, &original.ends_before_restore()).await?;
        }
        report.unlisted = original.restore(request.dry_run).await?;
    }
    original.describe(&mut report);
    plan.equal_until = original.equal_until();
    let exchange = options.restore.as_ref().filter(|it| it.copy_only && options.stranded == Some(Stranded::Copy));
    if let Some(restore) = exchange.filter(|_| report.unlisted.is_none()) {
        report.rewritten_keys = original.resolve_conflicts(request.dry_run).await?;
        report.copied_stranded = true;
        let is_stranded =
            |route: &&Route| report.not_copied.iter().any(|gap| gap.partition.topic == route.source.topic);
        let stranded = plan.resuming.iter().filter(is_stranded).cloned().collect();
        report.equal_offsets = equal_offsets::settle(&plan.moves_log, &stranded, &original).await?;
        if !request.dry_run {
            copy_stranded(&plan.moves_log, &report.not_copied, restore.patience).await?;
        }
    }
    if report.unlisted.is_some() || report.copy_only {
        report.marks = plan.moves_log.marks().into_iter().collect();
        return Ok(report);
    }
    plan.moves_log.lock.hold().await?;
    report.rewritten_keys = original.resolve_conflicts(request.dry_run).await?;
    for route in original.restored_routes() {
        plan.routes.entry(route.target_partition()).or_insert_with(|| vec![route.clone()]);
    }
    let mut groups: Vec<_> = moved.into_iter().map(GroupReport::already_moved).collect();
    let step = if request.dry_run { "Working out where the groups would go" } else { "Moving groups" };
    mirror.progress.begin(step, Some(plan.movers.len() as u64));
    let map_deadline = Instant::now() + MAP_PATIENCE;
    for batch in plan.movers.chunks(GROUPS_PER_BATCH) {
        groups.extend(plan.move_groups(batch, &request.groups, &mut states, map_deadline).await?);
        mirror.progress.advance(batch.len() as u64);
    }
    if groups.is_empty() && !request.groups.is_empty() {
        report.unlisted = Some("no group that --groups matches has a mark, or a commit on the flow's copies".into());
    }
    groups.iter_mut().for_each(|group| group.defer(|copy| request.dry_run && original.restores(copy)));
    groups.sort_by(|left, right| left.group.cmp(&right.group));
    let moved = groups.iter().map(|report| (report.group.as_str(), report.has_moved())).collect();
    let mut marks = selection.marks_after_failback(&plan.moves_log.marks(), &moved, &inventory.topics);
    states.keep_marks(&plan.moves_log.marks(), &mut marks);
    if request.groups.is_empty() {
        report.unmarked = plan.unmarked(&inventory.groups).await;
    }
    report.groups = groups;
    report.set_applications(states.reports(), "");
    let is_marked =
        |route: &Route| marks.contains(&Scope::Flow) || marks.contains(&Scope::Topic(route.source.topic.clone()));
    // The restore may have added partitions.
    let restored = original.restored_routes().filter(|route| scope.resuming.contains(&route.source.topic));
    let resumed = plan.resuming.iter().chain(restored).filter(|route| !is_marked(route)).cloned().collect();
    report.equal_offsets = equal_offsets::settle(&plan.moves_log, &resumed, &original).await?;
    if !request.dry_run {
        plan.moves_log.lock.hold().await?;
        original.skip_stranded(&marks).await?;
    }
    plan.moves_log.set_marks(marks, &mut report).await?;
    Ok(report)
}

impl<'a> Failback<'a> {
    /// Also gives the groups in scope that have come back already.
    async fn new(
        moves_log: MoveLog<'a>,
        inventory: &FlowInventory<'_>,
        selection: &MoveScope,
        scope: &RestoreScope,
        adopted: Vec<Route>,
    ) -> (Self, Vec<String>) {
        let mirror = moves_log.mirror;
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        // A group's commits on the copy of a deleted topic have no place to go.
        let has_original = |topic: &&Arc<str>| !scope.deleted.contains(*topic);
        let of_flow = routes_of(mirror, inventory, &inventory.topics.iter().filter(has_original).cloned().collect());
        for route in of_flow.into_iter().chain(adopted) {
            routes.entry(route.target_partition()).or_default().push(route);
        }
        let marked = moves_log.marks().into_iter();
        let marked = marked.filter_map(|mark| if let Scope::Group(group) = mark { Some(group) } else { None });
        let candidates = Vec::from_iter(selection.named_groups.clone().unwrap_or_else(|| marked.collect()));
        let on_target = mirror.target.fetch_group_offsets(&candidates).await;
        let state = mirror.map.state();
        let is_taken = |group: &String| {
            let there = on_target[group].iter().flat_map(Offsets::keys).filter_map(|target| routes.get(target));
            let on_the_source = state.groups().commits().get(group).into_iter().flat_map(BTreeMap::keys);
            selection.takes(group, there.flatten().map(|route| &route.source.topic).chain(on_the_source))
        };
        let taken: Vec<_> = candidates.into_iter().filter(is_taken).collect();
        let resuming =
            routes.values().flatten().filter(|route| scope.resuming.contains(&route.source.topic)).cloned().collect();
        drop(state);
        let stays_on_source = |group: &String| {
            let there = on_target[group].iter().flatten().filter(|(target, _)| routes.contains_key(*target));
            on_target[group].is_ok()
                && moves_log.stays_on_source(group, there.map(|(target, commit)| (target, commit.offset)))
        };
        let (moved, movers) = taken.into_iter().partition(stays_on_source);
        let (unmapped_copies, ignore_local) = (BTreeMap::new(), selection.ignore_local);
        (
            Self { moves_log, routes, resuming, movers, unmapped_copies, equal_until: BTreeMap::new(), ignore_local },
            moved,
        )
    }

    /// A deleted topic that is restored by name may have no mark, and the mirror must wait until it is whole.
    async fn stop_copying(&self, scope: &RestoreScope, report: &mut MoveReport) -> Result<(), CommandError> {
        let MoveLog { mirror, .. } = self.moves_log;
        let unmarked = scope.resuming.iter().filter(|topic| !mirror.map.state().is_stopped(topic));
        let marks = BTreeSet::from_iter(unmarked.cloned().map(Scope::Topic));
        if !marks.is_empty() {
            self.moves_log.set_marks(&marks | &self.moves_log.marks(), report).await?;
            mirror.progress.begin("Waiting for every worker to see the marks", None);
            sleep(MapTopic::FRESH_FOR).await;
        }
        Ok(())
    }

    /// Those of `groups` that began on the target: they have commits on copies that resume, and Tain made none of them.
    async fn unmarked(&self, groups: &BTreeSet<String>) -> Vec<String> {
        let (mirror, marks) = (self.moves_log.mirror, self.moves_log.marks());
        let is_new = |group: &&String| {
            let state = mirror.map.state();
            let known = state.groups();
            !marks.contains(&Scope::Group((*group).clone()))
                && known.notes(group).is_none()
                && !known.is_stand_in(group)
        };
        let groups = Vec::from_iter(groups.iter().filter(is_new).cloned());
        let copies = BTreeSet::from_iter(self.resuming.iter().map(Route::target_partition));
        let mut commits = mirror.target.fetch_group_offsets(&groups).await;
        commits.retain(|_, commits| commits.iter().flat_map(Offsets::keys).any(|it| copies.contains(it)));
        commits.into_keys().collect()
    }

    async fn awaited(&self, growth: &mut Growth) -> Result<Vec<String>, CommandError> {
        let target = &self.moves_log.mirror.target;
        let mut awaited = yet_to_leave(target, &self.movers).await;
        let logs = describe_logs(target, self.resuming.iter().map(Route::target_partition), Isolation::ReadUncommitted)
            .await?;
        for (partition, log) in logs {
            match log {
                Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {}
                log => awaited.extend(growth.watch(&partition, log?.end, Instant::now())),
            }
        }
        Ok(awaited)
    }

    /// Why an application could not count each record of its input once, if it came back now.
    async fn input_objection(
        &self,
        states: &StateReturns,
        scope: &RestoreScope,
        options: &FailbackOptions,
    ) -> Result<Option<String>, CommandError> {
        let applications = Vec::from_iter(self.movers.iter().filter(|group| states.moves_state(group)).cloned());
        for batch in applications.chunks(GROUPS_PER_BATCH) {
            let GroupPlans { plans, pairs, originals, .. } = self.plan_groups(batch, states, Instant::now()).await?;
            for (group, row) in plans.iter().flat_map(|plan| plan.partitions.iter().map(|row| (&*plan.group, row))) {
                let pair = pairs.iter().find(|pair| pair.target == row.from && !states.keeps(&pair.source.topic));
                let Some(pair) = pair else { continue };
                let is_restored = options.restore.is_some() && scope.takes(&pair.source.topic);
                let is_restored = (is_restored || options.no_restore).then_some(is_restored);
                let back = originals.get(&pair.source).filter(|it| it.origin == pair.target);
                if let Some(objection) =
                    input_objection(self.moves_log.mirror, &Input { group, pair, row, back, is_restored }).await?
                {
                    return Ok(Some(objection));
                }
            }
        }
        Ok(None)
    }

    /// The same of the applications that have come back already.
    async fn restore_objection(
        &self,
        states: &StateReturns,
        scope: &RestoreScope,
    ) -> Result<Option<String>, CommandError> {
        let mirror = self.moves_log.mirror;
        let is_at_stake = |route: &&Route| {
            let topic = &route.source.topic;
            scope.takes(topic) && !states.keeps(topic) && states.read_before(&route.target_partition()).next().is_some()
        };
        let routes = BTreeSet::from_iter(self.routes.values().flatten().filter(is_at_stake).cloned());
        if routes.is_empty() {
            return Ok(None);
        }
        let originals = mirror.groups.reader.opposite.all().await?;
        for pair in pairs(mirror, None, &routes).await? {
            let back = originals.get(&pair.source).filter(|it| it.origin == pair.target);
            for (group, read_to) in
                Vec::from_iter(states.read_before(&pair.target).filter(|it| !self.movers.contains(it.0)))
            {
                if let Some(objection) = restore_objection(mirror, (group, read_to), &pair, back).await? {
                    return Ok(Some(objection));
                }
            }
        }
        Ok(None)
    }

    async fn plan_groups(
        &self,
        groups: &[String],
        states: &StateReturns,
        map_deadline: Instant,
    ) -> Result<GroupPlans, CommandError> {
        let FlowAdmin { source, target, .. } = self.moves_log.mirror;
        // In this order, so that a group that is found empty has made its last commit before the read.
        let mut running = active(target, groups).await;
        let there = target.fetch_group_offsets(groups).await;
        let originals = self.moves_log.mirror.groups.reader.opposite.all().await?;
        let mut pairs = self.pairs_covering(&there, &originals, map_deadline).await?;
        pairs.retain(|pair| !states.is_added(&pair.source.topic));
        let read = there.iter().filter(|(group, _)| states.moves_state(group));
        let read = BTreeSet::from_iter(read.flat_map(|(_, commits)| commits.iter().flat_map(Offsets::keys)));
        let mut inputs = BTreeMap::new();
        for pair in pairs.iter().filter(|pair| read.contains(&pair.target) && !states.keeps(&pair.source.topic)) {
            let (unmapped, back) = (self.unmapped_copies.get(&pair.target), originals.get(&pair.source));
            inputs.insert(pair.source.clone(), KnownInput::read(self.moves_log.mirror, pair, unmapped, back).await?);
        }
        let on_the_source = source.fetch_group_offsets(groups).await;
        let truncations = Truncations::find(self.moves_log.mirror, &pairs, &on_the_source, &there).await?;
        equal_offsets::extend_maps(&mut pairs, &self.equal_until);
        let mut plans = Vec::new();
        for group in groups {
            let obstacle = running.remove(group).map(|who| format!("it is still active on {} ({who})", target.alias()));
            plans.push(match (&there[group], &on_the_source[group]) {
                (Ok(there), Ok(on_the_source)) => {
                    let rows = pairs.iter().filter_map(|pair| {
                        let at_home = on_the_source.get(&pair.source);
                        let commits = (there.get(&pair.target)?, at_home.filter(|_| !states.moves_state(group)));
                        let input = inputs.get(&pair.source).filter(|_| states.moves_state(group));
                        let known = input.map_or((pair, &[][..]), |input| (&input.pair, &input.blanks));
                        let row = self.plan_partition(group, known, commits, originals.get(&pair.source), &truncations);
                        Some(row.map(|row| PartitionMove { old_offset: at_home.map(|commit| commit.offset), ..row }))
                    });
                    match rows.collect() {
                        Ok(rows) => GroupReport::new(group.clone(), rows, obstacle),
                        Err::<_, Error>(error) => GroupReport::new(group.clone(), Vec::new(), Some(error.to_string())),
                    }
                }
                (Err(error), _) | (_, Err(error)) => {
                    GroupReport::new(group.clone(), Vec::new(), Some(error.to_string()))
                }
            });
        }
        Ok(GroupPlans { plans, pairs, originals, there, on_the_source })
    }

    /// `named` is what the request says.
    async fn move_groups(
        &self,
        groups: &[String],
        named: &[String],
        states: &mut StateReturns,
        map_deadline: Instant,
    ) -> Result<Vec<GroupReport>, CommandError> {
        let GroupPlans { mut plans, originals, there, on_the_source, .. } =
            self.plan_groups(groups, states, map_deadline).await?;
        let mirror @ FlowAdmin { target, .. } = self.moves_log.mirror;
        // With no commit to move and no mark to clear, a group has nothing to come back from.
        let marks = self.moves_log.marks();
        plans.retain_mut(|plan| {
            let is_absent = plan.partitions.is_empty()
                && there[&plan.group].is_ok()
                && !marks.contains(&Scope::Group(plan.group.clone()));
            if is_absent {
                plan.refuse(format!("it has no mark, and no commit on the flow's copies on {}", target.alias()));
            }
            !is_absent || named.contains(&plan.group)
        });
        for plan in &mut plans {
            if let (Ok(there), Ok(at_home)) = (&there[&plan.group], &on_the_source[&plan.group]) {
                states.plan(mirror, plan, [there, at_home], &originals).await;
            }
        }
        self.check_original(&mut plans, states).await;
        // A group that stays on the target stays failed over.
        self.moves_log.begin(plans.iter_mut().filter(|plan| plan.state != GroupState::NotMoved)).await?;
        states.write_state(&self.moves_log, &mut plans).await;
        let reports = self.commit(plans, &there).await;
        states.finish(&self.moves_log, &reports).await?;
        self.moves_log.finish(&reports).await?;
        Ok(reports)
    }

    fn plan_partition(
        &self,
        group: &str,
        (pair, blanks): (&PartitionPair, &[Range<i64>]),
        (there, on_the_source): (&Commit, Option<&Commit>),
        original: Option<&OppositeMap>,
        truncations: &Truncations,
    ) -> Result<PartitionMove, Error> {
        let (state, original) = (self.moves_log.mirror.map.state(), original.filter(|it| it.origin == pair.target));
        let note = state.groups().note(group, &pair.target);
        let known = |commit| state.groups().recognise(group, &pair.source, commit);
        let commits = CommitsOnBoth {
            target: there.offset,
            target_cut: truncations.target_cut(pair, there, note)?,
            source: on_the_source.map(|commit| commit.offset),
            source_cut: on_the_source
                .map_or(Ok(None), |commit| truncations.source_cut(pair, commit, &known(commit)))?,
            note,
            reverse_note: original.and_then(|original| original.note(group, &pair.source)),
        };
        let way = ReverseMaps {
            diverged: truncations.diverged(pair),
            original: original.map(|it| &it.map),
            reverse_is_final: original.is_some_and(|it| it.is_final),
            blanks,
            local_only: self.moves_log.mirror.settings.local_only,
            ignore_local: self.ignore_local,
        };
        Ok(move_back(pair, commits, way))
    }

    /// A running mirror's stored map trails its copies, so a group may be past its end for a moment.
    async fn pairs_covering(
        &self,
        there: &Outcomes<String, Offsets>,
        originals: &OppositeMaps,
        deadline: Instant,
    ) -> Result<Vec<PartitionPair>, CommandError> {
        let mirror = self.moves_log.mirror;
        let read: BTreeSet<_> = there.values().flatten().flat_map(Offsets::keys).collect();
        let mut routes: BTreeSet<_> =
            read.iter().filter_map(|target| self.routes.get(*target)).flatten().cloned().collect();
        // A topic of the target's own is read on the source under the name of its copy.
        let own = originals
            .iter()
            .filter(|(_, original)| read.contains(&original.origin) && !self.routes.contains_key(&original.origin));
        routes.extend(
            own.map(|(source, original)| Route { source: source.clone(), target: original.origin.topic.clone() }),
        );
        let trails = |pair: &PartitionPair| {
            let Some((last, log)) = pair.last_run().zip(pair.source_log.as_ref().ok()) else { return false };
            let mut commits = there.values().flatten().filter_map(|commits| commits.get(&pair.target));
            let is_copying = log.end > last.source_end() && !mirror.map.state().is_stopped(&pair.source.topic);
            is_copying && commits.any(|commit| commit.offset > last.target_end())
        };
        loop {
            mirror.read_map().await?;
            let pairs = pairs(mirror, None, &routes).await?;
            if Instant::now() >= deadline || !pairs.iter().any(trails) {
                return Ok(pairs);
            }
            sleep(POLL).await;
        }
    }

    /// Stops the plans whose commits the source would refuse, so that a dry run shows them too.
    async fn check_original(&self, plans: &mut [GroupReport], states: &StateReturns) {
        let FlowAdmin { source, settings, .. } = self.moves_log.mirror;
        let writes = |plan: &&GroupReport| plan.changes().next().is_some() || states.rewrites(&plan.group);
        let groups: Vec<_> = plans.iter().filter(writes).map(|it| it.group.clone()).collect();
        let running = active(source, &groups).await;
        for plan in plans.iter_mut().filter(|plan| groups.contains(&plan.group)) {
            if settings.flow.source_read_only {
                plan.refuse(format!("{} has tain.read.only=true, so Tain commits nothing there", source.alias()));
            } else if let Some(who) = running.get(&plan.group) {
                plan.refuse(format!("it is already active on {} ({who})", source.alias()));
            }
        }
    }

    async fn commit(&self, plans: Vec<GroupReport>, there: &Outcomes<String, Offsets>) -> Vec<GroupReport> {
        let mut commits = BTreeMap::<String, Offsets>::new();
        for plan in plans.iter().filter(|_| !self.moves_log.dry_run) {
            for (row, to, offset) in plan.changes() {
                let metadata = there[&plan.group].iter().filter_map(|it| Some(&*it.get(&row.from)?.metadata)).collect();
                let commit = Commit { offset, metadata, leader_epoch: -1 };
                commits.entry(plan.group.clone()).or_default().insert(to.clone(), commit);
            }
        }
        let mut outcomes = self.moves_log.mirror.source.commit_group_offsets(&commits).await;
        let report = |mut plan: GroupReport| {
            outcomes.remove(&plan.group).into_iter().for_each(|outcome| plan.take_outcome(outcome));
            plan
        };
        plans.into_iter().map(report).collect()
    }
}
