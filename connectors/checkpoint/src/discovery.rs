//! Finds the groups that read mirrored topics, and stores what a failover must know of the others.

use std::collections::BTreeSet;

use tain_connector::ConnectorContext;
use tain_connector::problems::{Diagnosis, ProblemKind, ProblemSet, RetriedJob, Subject};
use tain_kafka::{LogRecord, epoch_millis};
use tain_mirror::flow::Work;
use tain_mirror::groups::Groups;
use tain_mirror::state::map::{Key, MapError, NoGroups, ShareGroup};
use tokio::sync::watch;

/// Each batch that finds a group rewrites the task configs, so these are larger than a task's.
const GROUPS_PER_LOOK: usize = 1000;
/// How often it is stored again that there are no groups. A round may be as late, too.
const RENEWAL_MILLIS: u64 = 30_000;

pub(super) type Followed = watch::Sender<Option<BTreeSet<String>>>;

pub(super) async fn discover(connector: &str, groups: &Groups, context: &ConnectorContext, followed: &Followed) {
    let mut job = RetriedJob::new(
        Subject::job("finding the groups"),
        groups.context.settings.flow.admin_timeout,
        &context.reporter,
    );
    let mut discovery = GroupDiscovery {
        connector,
        groups,
        known: context.previous_tasks.iter().flat_map(String::listed_in).collect(),
        followed,
        problems: ProblemSet::new(&context.reporter),
    };
    loop {
        if job.attempt(discovery.round()).await.is_some() {
            let Some(interval) = groups.context.settings.refresh_groups else { return };
            tokio::time::sleep(interval).await;
        }
    }
}

struct GroupDiscovery<'a> {
    connector: &'a str,
    groups: &'a Groups,
    /// The groups that tasks have.
    known: BTreeSet<String>,
    followed: &'a Followed,
    problems: ProblemSet,
}

impl GroupDiscovery<'_> {
    /// A broker that does not answer fails the round, but only after the other brokers' groups are handed out.
    async fn round(&mut self) -> Result<(), MapError> {
        let listing = self.groups.reader.list().await;
        // A group that has left the source stays with a task until that has cleared its stored commits.
        let stored = self.selected(self.groups.reader.stored_groups());
        let listed = self.selected(listing.groups);
        self.problems.end_round(|_| false);
        let mut known = self.selected(self.known.clone());
        known.retain(|group| listing.failure.is_some() || listed.contains(group));
        self.known = &known | &stored;

        let newcomers: Vec<_> = listed.difference(&self.known).cloned().collect();
        for batch in newcomers.chunks(GROUPS_PER_LOOK) {
            let fetched = self
                .groups
                .context
                .patiently(async { Ok(self.groups.reader.fetch_commits(batch).await) })
                .await
                .unwrap_or_default();
            // One that cannot be read goes to a task too, which says why.
            let is_idle = |group: &String| matches!(fetched.get(group), Some(Ok(commits)) if commits.is_empty());
            self.known.extend(batch.iter().filter(|group| !is_idle(group)).cloned());
            self.followed.send_replace(Some(self.known.clone()));
        }
        self.followed.send_replace(Some(self.known.clone()));
        let mut changes = self.share_group_changes(listing.share_groups, listing.failure.is_none());
        changes.extend(self.no_groups_change(listing.failure.is_none()));
        let map = &self.groups.context.map;
        if map.is_present() && map.is_fresh() {
            map.write(&changes).await?;
        }
        Ok(listing.failure.map_or(Ok(()), Err)?)
    }

    /// They cannot be moved, and a failover must say so with the source dead too.
    fn share_group_changes(&mut self, listed: BTreeSet<String>, are_all: bool) -> Vec<LogRecord> {
        let (listed, map) = (self.selected(listed), &self.groups.context.map);
        let stored = BTreeSet::from_iter(map.state().observations().share_groups().cloned());
        let gone = self.selected(stored.difference(&listed).filter(|_| are_all).cloned());
        let new = listed.difference(&stored).map(|group| Key::ShareGroup(group.clone()).with(&ShareGroup {}));
        new.chain(gone.into_iter().map(|group| Key::ShareGroup(group).tombstone())).collect()
    }

    /// With the source dead, a failover could not otherwise tell a flow without groups from one whose commits nobody stores.
    fn no_groups_change(&self, are_all_listed: bool) -> Option<LogRecord> {
        let (context, key) = (&self.groups.context, Key::NoGroups(self.connector.to_owned()));
        let stored = context.map.state().observations().no_groups(self.connector);
        if !self.known.is_empty() {
            return stored.map(|_| key.tombstone());
        }
        let interval = u64::try_from(context.settings.refresh_groups?.as_millis()).ok()?;
        let due = epoch_millis().unsigned_abs().saturating_add(interval).saturating_add(RENEWAL_MILLIS);
        let renews = are_all_listed && stored.is_none_or(|it| it.until < due);
        renews.then(|| key.with(&NoGroups { until: due.saturating_add(RENEWAL_MILLIS) }))
    }

    fn selected(&mut self, groups: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let is_selected = |group: &String| {
            let verdict = self.groups.context.settings.groups.accepts(group);
            verdict
                .inspect_err(|error| {
                    self.problems.raise(Subject::Group(group.clone()), Diagnosis::new(ProblemKind::Filter, error))
                })
                .unwrap_or(false)
        };
        // A task config cannot list a group with no name.
        groups.into_iter().filter(|group| !group.is_empty()).filter(is_selected).collect()
    }
}
