//! A flow's topics: which are mirrored, and their copies' partitions, configs and ACLs.

mod acls;
mod applied_configs;
mod changelogs;
mod config_sync;
mod configs;
mod context;
mod creation;
mod deletion_watch;
mod discovered;
mod discovery;
mod internal_topic;
mod lineage;
mod logger;
mod naming;
mod own_copies;
mod preview;
mod record_deletions;
mod refused_configs;
mod retention;
mod retirement;
mod selection;
mod sync_preview;
mod trimming;

use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_connector::problems::Reporter;
use tain_connector::{Lease, Pipeline};
use tain_kafka::{Metadata, TopicPartition};
use tokio::sync::watch;

pub(crate) use self::acls::{AclSync, AclSyncer, MadeAcls, create_acls, revoked_acls, without_writing};
use self::applied_configs::AppliedConfigStore;
pub(crate) use self::changelogs::COMPACTION_LAG;
pub use self::configs::REMEDY;
pub(crate) use self::configs::{new_copy, target_defaults};
use self::context::{LineageChanges, TopicContext};
pub use self::creation::remedy_for;
pub use self::discovery::{DISCOVERY, ReadyPartitions};
pub use self::internal_topic::InternalTopic;
pub(crate) use self::lineage::lineage_change;
pub use self::lineage::mirror_lineages;
pub use self::own_copies::validate_own_copies;
pub use self::preview::{Preview, PreviewedTopic, preview};
pub use self::refused_configs::is_worth_telling;
pub(crate) use self::selection::{partition_count, replica_count};
pub use self::sync_preview::{RefusedChange, preview_sync};
use crate::flow::{Side, SourceSettings};
use crate::state::origins::MapTopics;

/// What the caller gives [`keep_topics`].
pub struct TopicOptions {
    pub settings: SourceSettings,
    pub pipeline: Arc<dyn Pipeline>,
    /// The topics in which a worker keeps its own state, as its cluster lists them.
    pub worker_topics: Arc<Metadata>,
    /// The partitions that are being copied already.
    pub assigned: Vec<TopicPartition>,
    pub lineages: LineageChanges,
    pub lease: Lease,
    pub reporter: Reporter,
}

/// Runs the jobs side by side, so that none delays the first record, until none has more to watch.
pub async fn keep_topics(
    options: TopicOptions,
    maps: &MapTopics,
    ready: watch::Sender<Option<ReadyPartitions>>,
) -> Result<(), ConfigError> {
    let TopicOptions { settings, pipeline, worker_topics, assigned, lineages, lease, reporter } = options;
    let map = maps.map(&settings.flow)?;
    let context = TopicContext {
        source: settings.flow.admin(Side::Source, "replication-source-admin")?,
        target: settings.flow.admin(Side::Target, "replication-target-admin")?,
        source_maps: maps.cluster_maps(&settings.flow, Side::Source)?,
        applied_configs: AppliedConfigStore::new(map.clone()),
        discovered: Arc::default(),
        map,
        settings,
        pipeline,
        worker_topics,
        lineages,
        lease,
        reporter,
    };
    context.reporter.set_inspector(context.discovered.clone());
    let (copies, copies_seen) = watch::channel(None);
    tokio::join!(
        discovery::run(&context, assigned, ready, copies),
        keep_syncs_topic(&context),
        trimming::run(&context),
        config_sync::run(&context, copies_seen.clone()),
        record_deletions::run(&context, copies_seen.clone()),
        acls::run(&context, copies_seen),
    );
    Ok(())
}

async fn keep_syncs_topic(TopicContext { settings, source, target, lease, reporter, .. }: &TopicContext) {
    if settings.emit_offset_syncs {
        let client = if settings.flow.syncs_side == Side::Source { source } else { target };
        InternalTopic::new(client, settings.syncs_topic(), &settings.flow, reporter).keep(lease).await;
    }
}
