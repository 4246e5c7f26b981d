//! The connector's jobs: it has the groups found and dealt to tasks, and clears away what is stored of those that are gone.

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::OptionFuture;
use tain_connector::problems::{Diagnosis, ProblemSet, RetriedJob, Subject};
use tain_connector::{Connector, ConnectorContext, Failure, Props};
use tain_kafka::epoch_millis;
use tain_mirror::flow::{CheckpointSettings, Dealing, Side, Work, keep_dealt, log_warnings};
use tain_mirror::groups::Groups;
use tain_mirror::state::MapLocator;
use tain_mirror::state::map::{GroupTopic, Key, MapError, MapTopic, Scope};
use tain_mirror::state::origins::MapTopics;
use tain_mirror::topics::InternalTopic;
use tokio::sync::watch;

use super::discovery::{Followed, discover};
use super::marks::MarkedGroup;
use super::orphans::Orphans;

pub(super) struct CheckpointConnector {
    pub config: Props,
    pub settings: CheckpointSettings,
}

#[async_trait]
impl Connector for CheckpointConnector {
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure> {
        if !self.settings.has_work() {
            context.tasks.send_replace(Some(Vec::new()));
            return Ok(());
        }
        log_warnings(&self.config, |key| key.starts_with("groups"));
        let CheckpointSettings { flow, emit_checkpoints, replication_factor, .. } = &self.settings;
        let topic = InternalTopic::as_routed(
            replication_factor.internal_topic(&flow.checkpoints_topic()),
            flow,
            &*context.pipeline,
        );
        let target = flow.admin(Side::Target, "checkpoint-target-admin")?;
        let mut topic = emit_checkpoints.map(|_| InternalTopic::new(&target, topic, flow, &context.reporter));
        // Before any task writes, or a broker that creates topics by itself would choose the shape.
        OptionFuture::from(topic.as_mut().map(|topic| topic.try_to_create(&context.lease))).await;

        let (followed, followed_seen) = watch::channel(None);
        let locator = MapLocator::new(flow, &MapTopics::of_process())?;
        let name = self.config.get("name").map_or("", String::as_str);
        let work = |flow| keep_groups(name, CheckpointSettings { flow, ..self.settings.clone() }, &context, &followed);
        tokio::try_join!(
            locator.follow(flow, (&context.deployment, &context.reporter), work),
            keep_dealt(followed_seen, &context, Dealing::default()).map(Ok),
            OptionFuture::from(topic.as_mut().map(|topic| topic.keep(&context.lease))).map(Ok),
        )?;
        Ok(())
    }
}

async fn keep_groups(
    name: &str,
    settings: CheckpointSettings,
    context: &ConnectorContext,
    followed: &Followed,
) -> Result<(), Failure> {
    let groups = Groups::in_worker(settings)?;
    tokio::join!(
        discover(name, &groups, context, followed),
        report_marks(&groups, context),
        clear_orphans(&groups, context),
        forget_deselected(&groups, context),
    );
    Ok(())
}

/// Lists the groups that are marked, which are left alone until someone acts.
async fn report_marks(groups: &Groups, context: &ConnectorContext) {
    let mut problems = ProblemSet::new(&context.reporter);
    loop {
        let scopes: Vec<_> = groups.context.map.state().marks().keys().cloned().collect();
        for scope in scopes {
            if let Scope::Group(group) = scope
                && let Some(marked) =
                    MarkedGroup::of(&groups.context.map.state(), &group, epoch_millis().unsigned_abs())
            {
                problems.raise(Subject::Group(group), Diagnosis::new(marked.kind(), marked).or_remedy(marked.remedy()));
            }
        }
        problems.end_round(|_| true);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn clear_orphans(groups: &Groups, context: &ConnectorContext) {
    let Some(interval) = groups.context.settings.refresh_groups else { return };
    let mut job = RetriedJob::new(
        Subject::job("forgetting deleted groups"),
        groups.context.settings.flow.admin_timeout,
        &context.reporter,
    );
    let mut orphans = Orphans::default();
    loop {
        tokio::time::sleep(interval).await;
        job.attempt(orphans.sweep(groups)).await;
    }
}

/// Commands take every group that has stored commits for one that the flow follows.
async fn forget_deselected(groups: &Groups, context: &ConnectorContext) {
    let mut deselected: Vec<_> = context.previous_tasks.iter().flat_map(String::listed_in).collect();
    deselected.retain(|group| groups.context.settings.groups.accepts(group) == Ok(false));
    if deselected.is_empty() {
        return;
    }
    // By then the tasks that had them write no more.
    tokio::time::sleep(MapTopic::FRESH_FOR).await;
    let mut job = RetriedJob::new(
        Subject::job("forgetting groups that are no longer selected"),
        groups.context.settings.flow.admin_timeout,
        &context.reporter,
    );
    while job.attempt(forget(groups, &deselected)).await.is_none() {}
}

async fn forget(groups: &Groups, names: &[String]) -> Result<(), MapError> {
    groups.context.map.catch_up().await?;
    let mut tombstones = Vec::new();
    for group in names {
        let state = groups.context.map.state();
        // A failback needs to know what a failover took.
        let is_marked = state.marks().contains_key(&Scope::Group(group.clone()));
        for topic in state.groups().commits().get(group).filter(|_| !is_marked).into_iter().flat_map(|it| it.keys()) {
            tombstones.push(Key::Commits(GroupTopic { group: group.clone(), topic: topic.clone() }).tombstone());
        }
    }
    groups.context.map.write(&tombstones).await
}
