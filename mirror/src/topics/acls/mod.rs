//! ACL sync: readers keep their rights on the copies for as long as they have them on the source.
//! It also keeps the source's topic and group ACLs in the map topic, for a failover to grant.

mod copies;
mod kept;
mod made;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tain_connector::problems::{RetriedJob, Subject};
use tain_connector::{Lease, Pipeline};
use tain_kafka::admin::Permission::{Allow, Deny};
use tain_kafka::{Client, Metadata};
use tokio::sync::watch;
use tracing::info;

pub(crate) use self::copies::without_writing;
use self::copies::{CopyNames, Upstream, copies_of};
use self::kept::Originals;
use self::made::delete;
pub(crate) use self::made::{MadeAcls, create_acls, revoked_acls};
use super::context::TopicContext;
use super::discovery::Copies;
use super::selection::{TargetTopic, TopicSelection};
use crate::flow::SourceSettings;
use crate::state::map::{Key, MapError, MapTopic, Scope};
use crate::state::origins::{ClusterMaps, Origins};

pub(super) async fn run(context: &TopicContext, mut copies: watch::Receiver<Option<Copies>>) {
    let Some(interval) = context.settings.sync_acls else { return };
    // Until discovery has worked once, a cluster that is down would only be reported twice.
    if copies.wait_for(Option::is_some).await.is_err() {
        return;
    }
    let mut job = RetriedJob::new(
        Subject::job("ACL sync (sync.topic.acls.enabled)"),
        context.settings.flow.admin_timeout,
        &context.reporter,
    )
    .every(interval);
    let TopicContext { settings, pipeline, source, source_maps, target, map, lease, .. } = context;
    let sync =
        AclSync { settings, pipeline: &**pipeline, source, source_maps, target, map, runner: AclSyncer::Worker(lease) };
    let mut had_authorizer = true;
    loop {
        let Some(has_authorizer) = job.attempt(sync.round()).await else { continue };
        if std::mem::replace(&mut had_authorizer, has_authorizer) && !has_authorizer {
            info!("{} has no authorizer, so there are no ACLs to copy", context.source.alias());
        }
        tokio::time::sleep(interval).await;
    }
}

pub(crate) struct AclSync<'a> {
    pub settings: &'a SourceSettings,
    pub pipeline: &'a dyn Pipeline,
    pub source: &'a Client,
    pub source_maps: &'a ClusterMaps,
    pub target: &'a Client,
    pub map: &'a MapTopic,
    pub runner: AclSyncer<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum AclSyncer<'a> {
    Worker(&'a Lease),
    /// It copies no Allow, since only `--acls` may grant one.
    Failover,
}

impl AclSync<'_> {
    /// Whether the source has an authorizer.
    pub async fn round(&self) -> Result<bool, MapError> {
        let Self { settings, source, source_maps, target, map, .. } = *self;
        // Another flow may make or delete an ACL on the source while they are listed, so its map is read twice.
        let mut upstream = upstream_of(&source_maps.read().await?);
        let Some(originals) = Originals::read(source).await? else { return Ok(false) };
        upstream.append(&mut upstream_of(&source_maps.read_listed(Arc::clone(&originals.listing)).await?));

        self.prepare_to_write().await?;
        if map.state().marks().contains_key(&Scope::Flow) {
            return Ok(true);
        }
        let records = originals.changes_to_kept(settings, &map.state());
        if !records.is_empty() && map.absence().is_some() {
            map.create(settings.map_replication_factor).await?;
        }
        map.write(&records).await?;

        let target_id = target.metadata(Some(&[])).await?.cluster_id;
        let names = self.copy_names(&originals.listing);
        self.change_target(copies_of(settings, &originals, &upstream, &target_id, &names)).await.map(|()| true)
    }

    fn copy_names(&self, source: &Metadata) -> CopyNames {
        let selection =
            TopicSelection::take(self.settings, self.pipeline, [source, &Metadata::default()], &self.map.state());
        let copies = selection.mirrored.into_iter().map(|(topic, selected)| match selected.destination {
            TargetTopic::Copy(copy) => (topic, Some(copy)),
            TargetTopic::Routed(_) | TargetTopic::Unmanaged => (topic, None),
        });
        CopyNames(selection.refused.into_keys().map(|topic| (topic, None)).chain(copies).collect())
    }

    async fn change_target(&self, mut wanted: MadeAcls) -> Result<(), MapError> {
        let Self { target, map, .. } = *self;
        if wanted.is_empty() && revoked_acls(&map.state(), &wanted).is_empty() {
            return Ok(());
        }
        let present = target.describe_acls().await?;
        self.prepare_to_write().await?;
        let (revoked, amended) = {
            let state = map.state();
            wanted.retain(|_, made| state.mark_over(&made.scope).is_none());
            let stored = state.acl_records().made();
            let amended = wanted.iter().filter(|(acl, made)| stored.get(*acl).is_some_and(|stored| stored != *made));
            (
                revoked_acls(&state, &wanted),
                Vec::from_iter(amended.map(|(acl, made)| Key::MadeAcl(acl.clone()).with(made))),
            )
        };
        map.write(&amended).await?;
        present.iter().for_each(|acl| drop(wanted.remove(acl)));

        // What narrows the rights comes first, and must succeed before anything widens them.
        let (denials, rights): (MadeAcls, MadeAcls) = wanted.into_iter().partition(|(acl, _)| acl.permission == Deny);
        let (lost, lifted): (Vec<_>, Vec<_>) = revoked.into_iter().partition(|acl| acl.permission == Allow);
        let denied = self.copy(denials).await;
        delete(target, map, &lost).await.and(denied)?;
        let allowed = if let AclSyncer::Worker(_) = self.runner { self.copy(rights).await } else { Ok(()) };
        delete(target, map, &lifted).await.and(allowed)
    }

    async fn copy(&self, acls: MadeAcls) -> Result<(), MapError> {
        let mut outcome = Ok(());
        for (acl, created) in create_acls(self.target, self.map, acls).await? {
            match created {
                Ok(()) => info!("copied the ACL {acl}"),
                Err(error) => outcome = outcome.and(Err(error.into())),
            }
        }
        outcome
    }

    async fn prepare_to_write(&self) -> Result<(), MapError> {
        if let AclSyncer::Worker(lease) = self.runner {
            lease.clone().acquired().await;
        }
        self.map.catch_up().await
    }
}

fn upstream_of(origins: &Origins) -> Upstream {
    let mut upstream = Upstream::new();
    for map in origins.maps() {
        upstream.extend(map.state().acl_records().made().iter().map(|(acl, it)| (acl.clone(), it.upstream.clone())));
    }
    upstream
}
