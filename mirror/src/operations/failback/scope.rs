//! What a failback takes: the groups that are to move, and the routes on which copying is to resume.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::ErrorCode;
use tain_kafka::settings::Isolation;
use tokio::time::{Instant, sleep};

use super::Offsets;
use super::routes::CopyRoutes;
use crate::operations::admin::{CommandError, describe_logs};
use crate::operations::moves::{Growth, MoveLog, MoveReport, MoveScope, yet_to_leave};
use crate::operations::restore::RestoreScope;
use crate::state::map::{MapTopic, Route, Scope};

pub(super) struct FailbackScope<'a> {
    moves_log: &'a MoveLog<'a>,
    pub resuming: BTreeSet<Route>,
    pub movers: Vec<String>,
    /// The groups that have come back already.
    pub moved: Vec<String>,
}

impl<'a> FailbackScope<'a> {
    pub async fn new(
        moves_log: &'a MoveLog<'a>,
        routes: &CopyRoutes,
        selection: &MoveScope,
        scope: &RestoreScope,
    ) -> Self {
        let mirror = moves_log.mirror;
        let marked = moves_log.marks().into_iter();
        let marked = marked.filter_map(|mark| if let Scope::Group(group) = mark { Some(group) } else { None });
        let candidates = Vec::from_iter(selection.named_groups.clone().unwrap_or_else(|| marked.collect()));
        let on_target = mirror.target.fetch_group_offsets(&candidates).await;
        let state = mirror.map.state();
        let is_taken = |group: &String| {
            let there = on_target[group].iter().flat_map(Offsets::keys).flat_map(|target| routes.to(target));
            let on_the_source = state.groups().commits().get(group).into_iter().flat_map(BTreeMap::keys);
            selection.takes(group, there.map(|route| &route.source.topic).chain(on_the_source))
        };
        let taken: Vec<_> = candidates.into_iter().filter(is_taken).collect();
        let resuming = routes.iter().filter(|route| scope.resuming.contains(&route.source.topic)).cloned().collect();
        drop(state);
        let stays_on_source = |group: &String| {
            let there = on_target[group].iter().flatten().filter(|(target, _)| !routes.to(target).is_empty());
            on_target[group].is_ok()
                && moves_log.stays_on_source(group, there.map(|(target, commit)| (target, commit.offset)))
        };
        let (moved, movers) = taken.into_iter().partition(stays_on_source);
        Self { moves_log, resuming, movers, moved }
    }

    /// A deleted topic that is restored by name may have no mark, and the mirror must wait until it is whole.
    pub async fn stop_copying(&self, scope: &RestoreScope, report: &mut MoveReport) -> Result<(), CommandError> {
        let mirror = self.moves_log.mirror;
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
    pub async fn unmarked(&self, groups: &BTreeSet<String>) -> Vec<String> {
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

    pub async fn awaited(&self, growth: &mut Growth) -> Result<Vec<String>, CommandError> {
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
}
