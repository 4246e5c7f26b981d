//! What each worker and connector needs of its clusters, and what it would mirror.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Props;
use tain_kafka::admin::NewTopic;
use tain_kafka::admin::Operation::{
    self, Alter, AlterConfigs, Delete, Describe, DescribeConfigs, IdempotentWrite, Read, Write,
};
use tain_kafka::{ClientSettings, ErrorCode, Feature};
use tain_mirror::flow::{
    CheckpointSettings, ClientKind, FlowSettings, HEARTBEATS_TOPIC, ReplicationFactor, Side, SourceSettings,
    weaker_guarantees,
};
use tain_mirror::operations::equal_offsets::Readers;
use tain_mirror::state::map::MapTopic;
use tain_mirror::topics::is_worth_telling;
use tain_mirror_heartbeat::HeartbeatSettings;

use super::equal_offsets::{EqualOffsetsCheck, Logins};
use super::probe::{Need, Probe, Reached};
use super::report::{Level, MirroredTopic, PaddingEstimate, some_of};
use super::selection;
use crate::lag::exporter;
use crate::operations::trial::unlisted_names;
use crate::worker::clients::{ConnectorClients, OVERRIDDEN_SERVERS};
use crate::worker::{WorkerSettings, is_one_cluster};

pub(super) fn need<'a>(operations: &'a [Operation], purpose: &'a str) -> Need<'a> {
    Need { operations, purpose, level: Level::Error }
}

fn wish<'a>(operations: &'a [Operation], purpose: &'a str) -> Need<'a> {
    Need { operations, purpose, level: Level::Warning }
}

/// The configs here have passed the offline check, so one that fails to parse is passed over.
pub(super) async fn worker(probe: &mut Probe, alias: &str, config: &Props) -> Option<()> {
    let WorkerSettings { client, topics, cluster: members, group_id, .. } = WorkerSettings::parse(config).ok()?;
    let cluster = probe.reach(alias, client).await?;

    for topic in [topics.config, topics.offset, topics.status] {
        own_topic(probe, &cluster, topic, "keep the worker's state").await;
    }
    own_topic(probe, &cluster, members.new_members_topic(), "find the other workers").await;
    probe.on_groups(&cluster, &[group_id.into()], wish(&[Describe], "notice a Java worker in the same group")).await;
    Some(())
}

pub(super) async fn exporter(probe: &mut Probe, settings: exporter::Settings) -> Option<()> {
    let exporter::Settings { clusters, source, target, offsets_topic, connectors, .. } = settings;
    if let Some(source) = probe.reach(&clusters.source, source).await {
        let topics = connectors.into_values().flatten();
        let absent = Vec::from_iter(topics.filter(|topic| !source.metadata.topics.contains_key(topic)));
        if !absent.is_empty() {
            let (alias, absent) = (&clusters.source, some_of("topic", &absent));
            probe.note(Level::Warning, format!("{alias}: {absent} not found, or the Describe right is missing"));
        }
    }
    let target = probe.reach(&clusters.target, target).await?;
    if !target.metadata.topics.contains_key(&offsets_topic) {
        probe.note(
            Level::Error,
            format!("{}: topic {offsets_topic} not found, or the Describe right is missing", clusters.target),
        );
    }
    probe.on_topics(&target, &[offsets_topic], need(&[Read], "see how far the mirror has got")).await;
    Some(())
}

async fn own_topic(probe: &mut Probe, cluster: &Reached, topic: NewTopic, purpose: &str) {
    probe.on_topics(cluster, std::slice::from_ref(&topic.name), need(&[Read, Write], purpose)).await;
    probe.on_creation(cluster, [topic]).await;
}

pub(super) fn producer_settings(connector: &Props, worker: Option<&Props>) -> Option<ClientSettings> {
    let clients = match worker {
        Some(worker) => ConnectorClients::parse(&WorkerSettings::parse(worker).ok()?, connector),
        None => ConnectorClients::without_worker(connector),
    };
    Some(clients.ok()?.producer)
}

/// One connector of a flow.
pub(super) struct OnlineCheck<'a> {
    pub probe: &'a mut Probe,
    pub connector: &'a Props,
    /// Unknown for a connector's own file.
    pub worker: Option<&'a Props>,
}

impl OnlineCheck<'_> {
    /// The topics that would be copied, if the source can be asked.
    pub async fn source(&mut self) -> Option<Vec<MirroredTopic>> {
        let settings = SourceSettings::parse(self.connector).ok().filter(|settings| settings.flow.enabled)?;
        let target = self.reach(&settings.flow, Side::Target, ClientKind::Admin).await;
        let source = self.reach(&settings.flow, Side::Source, ClientKind::Admin).await?;
        let selected: Vec<_> =
            source.metadata.topics.keys().filter(|topic| settings.select(topic).is_ok()).cloned().collect();
        self.explain_absences(&settings, &source, &selected);
        let pipeline = tain_transforms::build(self.connector, self.worker.unwrap_or(&Props::new())).ok()?;
        let idempotent = producer_settings(self.connector, self.worker).is_none_or(|it| it.producer.is_idempotent());
        let offsets_topic = self.worker.and_then(|worker| worker.get("offset.storage.topic")).map(String::as_str);
        let (copies, to_create) =
            selection::copies(self.probe, &settings, &*pipeline, &source, target.as_deref(), idempotent, offsets_topic)
                .await?;
        let topics: Vec<_> = copies.iter().map(|copy| copy.source.clone()).collect();
        self.probe.on_topics(&source, &topics, need(&[DescribeConfigs], "copy topic configs")).await;
        if let Some(consumer) = self.reach(&settings.flow, Side::Source, ClientKind::Consumer).await {
            self.probe.on_topics(&consumer, &topics, need(&[Read], "copy records")).await;
        }
        self.weaker_guarantees(Side::Source, &source).await;
        if let Some(target) = target {
            self.weaker_guarantees(Side::Target, &target).await;
            self.create_copies(&target, to_create).await;
            let names: Vec<_> = copies.iter().filter_map(|copy| copy.target.as_deref().map(Arc::from)).collect();
            self.copy_into(&settings, &target, &names).await;
            self.acl_sync(&settings, &source, &target).await;
        }
        self.offset_syncs(&settings).await;
        Some(copies)
    }

    /// Marks those of the mirrored `topics` that would keep their offsets.
    pub async fn equal_offsets(
        &mut self,
        check: &EqualOffsetsCheck,
        topics: &mut [MirroredTopic],
    ) -> Option<PaddingEstimate> {
        check.select(self.probe, topics);
        let flow = &FlowSettings::parse(self.connector).ok()?;
        let source = self.reach(flow, Side::Source, ClientKind::Admin).await?;
        let reader = self.reach(flow, Side::Source, ClientKind::Consumer).await?;
        let logins = Logins {
            source: Readers { admin: &source.client, consumer: &reader.client },
            source_topics: &source.metadata,
            admin: &*self.reach(flow, Side::Target, ClientKind::Admin).await?,
            consumer: &*self.reach(flow, Side::Target, ClientKind::Consumer).await?,
            producer: &*self.reach_producer(flow).await?,
        };
        check.online(self.probe, topics, logins).await
    }

    /// The groups whose offsets would be translated, if the source can be asked.
    pub async fn checkpoint(&mut self) -> Option<Vec<Arc<str>>> {
        let settings = CheckpointSettings::parse(self.connector).ok().filter(|settings| settings.flow.enabled)?;
        let target = self.reach(&settings.flow, Side::Target, ClientKind::Admin).await;
        let source = self.reach(&settings.flow, Side::Source, ClientKind::Admin).await?;
        let groups = self.groups(&settings, &source).await?;
        if let Some(target) = target {
            if settings.emit_checkpoints.is_some() {
                let topic = settings.replication_factor.internal_topic(&settings.flow.checkpoints_topic());
                own_topic(self.probe, &target, topic, "write checkpoints").await;
            }
            if settings.sync_groups.is_some() {
                self.probe.on_groups(&target, &groups, need(&[Read], "sync group offsets")).await;
            }
        }
        Some(groups)
    }

    pub async fn heartbeat(&mut self) -> Option<()> {
        let settings = HeartbeatSettings::parse(self.connector).ok().filter(|settings| settings.interval.is_some())?;
        let target = self.reach(&settings.flow, Side::Target, ClientKind::Admin).await?;
        self.probe.on_creation(&target, [settings.replication_factor.internal_topic(HEARTBEATS_TOPIC)]).await;
        let producer = self.reach_producer(&settings.flow).await?;
        self.probe.on_topics(&producer, &[HEARTBEATS_TOPIC.into()], need(&[Write], "write heartbeats")).await;
        Some(())
    }

    async fn reach(&mut self, flow: &FlowSettings, side: Side, kind: ClientKind) -> Option<Arc<Reached>> {
        self.probe.reach(flow.alias(side), flow.client(side, kind, "check").ok()?).await
    }

    async fn reach_producer(&mut self, flow: &FlowSettings) -> Option<Arc<Reached>> {
        let producer = self.probe.reach(&flow.target_alias, producer_settings(self.connector, self.worker)?).await?;
        let target = self.reach(flow, Side::Target, ClientKind::Admin).await?;
        if !self.probe.ask(&producer.client, is_one_cluster(&target.client, &producer.client)).await? {
            let (alias, servers) = (&flow.target_alias, producer.client.settings().bootstrap_servers.join(","));
            let fault = format!("{flow}: the producer's addresses, {servers}, lead to another cluster than {alias}");
            self.probe.note(Level::Error, format!("{fault}; remove or correct {OVERRIDDEN_SERVERS}"));
            return None;
        }
        Some(producer)
    }

    /// A topic that we may not describe is not listed, and looks just like one that does not exist.
    fn explain_absences(&mut self, settings: &SourceSettings, source: &Reached, selected: &[Arc<str>]) {
        let absent = unlisted_names(self.connector, &source.metadata);
        let (flow, alias) = (&settings.flow, &settings.flow.source_alias);
        if !absent.is_empty() {
            let absent = some_of("topic", &absent);
            self.probe.note(Level::Warning, format!("{alias}: {absent} not found, or the Describe right is missing"));
        } else if selected.iter().all(|topic| flow.policy.is_heartbeats(topic)) {
            self.probe.note(Level::Warning, format!("{flow}: no topic that we may describe on {alias} is selected"));
        }
    }

    async fn weaker_guarantees(&mut self, side: Side, Reached { client, .. }: &Reached) {
        let notes = self.probe.ask(client, weaker_guarantees(side, client)).await.unwrap_or_default();
        notes.into_iter().for_each(|note| self.probe.note(Level::Warning, note));
        let missing = self.probe.ask(client, client.missing_features()).await.unwrap_or_default();
        if missing.contains(&Feature::RightsLookup) {
            self.probe.note(
                Level::Warning,
                format!("{} does not say what a login may do, so rights are not checked", client.alias()),
            );
        }
    }

    async fn create_copies(&mut self, target: &Reached, copies: Vec<NewTopic>) {
        let mut refused = BTreeMap::<_, Vec<_>>::new();
        for (copy, config) in
            self.probe.on_creation(target, copies).await.into_iter().filter(|(_, it)| is_worth_telling(it))
        {
            refused.entry(config.to_string()).or_default().push(copy);
        }
        for (config, copies) in refused {
            let (alias, copies) = (target.client.alias(), some_of("topic", &copies));
            self.probe.note(Level::Warning, format!("for {copies}, {alias} refuses {config}"));
        }
    }

    /// As a worker would give the map topic.
    fn map_replication_factor(&self, settings: &SourceSettings) -> ReplicationFactor {
        let worker = self.worker.and_then(|worker| WorkerSettings::parse(worker).ok());
        worker
            .map_or(settings.map_replication_factor, |it| ReplicationFactor::up_to(it.topics.offset.replication_factor))
    }

    async fn copy_into(&mut self, settings: &SourceSettings, target: &Reached, topics: &[Arc<str>]) {
        self.probe.on_topics(target, topics, wish(&[Alter], "add partitions when the source does")).await;
        if settings.sync_configs.is_some() {
            self.probe.on_topics(target, topics, need(&[DescribeConfigs, AlterConfigs], "sync topic configs")).await;
        }
        let map =
            MapTopic::shape(&target.client, &settings.flow.map_topic(), self.map_replication_factor(settings)).await;
        if map.configs.contains_key("retention.ms") {
            self.probe
                .on_topics(target, std::slice::from_ref(&map.name), wish(&[Delete], "keep the offset map small"))
                .await;
        }
        own_topic(self.probe, target, map, "keep the offset map").await;
        if let Some(producer) = self.reach_producer(&settings.flow).await {
            self.probe.on_topics(&producer, topics, need(&[Write], "copy records")).await;
            self.probe.on_topics(&producer, topics, wish(&[Read], "repeat nothing after a crash")).await;
            // Kafka 2.8 brought topic ids, and let Write stand in for this right.
            if producer.metadata.topics.values().any(|topic| topic.id.is_none()) {
                self.probe.on_cluster(&producer, wish(&[IdempotentWrite], "write idempotently")).await;
            }
        }
    }

    async fn acl_sync(&mut self, settings: &SourceSettings, source: &Reached, target: &Reached) {
        const PURPOSE: &str = "sync ACLs, which creates and deletes them (or set sync.topic.acls.enabled=false)";
        if settings.sync_acls.is_none() {
            return;
        }
        self.probe.on_cluster(source, need(&[Describe], PURPOSE)).await;
        let rules = async {
            match source.client.describe_acls().await {
                Err(error)
                    if error
                        .code()
                        .is_some_and(|code| code == ErrorCode::SECURITY_DISABLED || code.is_authorization()) =>
                {
                    Ok(Vec::new())
                }
                outcome => outcome,
            }
        };
        let rules = self.probe.ask(&source.client, rules).await.unwrap_or_default();
        let mut on_topics = rules.iter().filter(|rule| rule.resource_type == tain_kafka::admin::ResourceType::Topic);
        if on_topics.any(|rule| settings.select(&rule.resource_name).is_ok()) {
            self.probe.on_cluster(target, need(&[Alter], PURPOSE)).await;
        }
    }

    async fn offset_syncs(&mut self, settings: &SourceSettings) -> Option<()> {
        let flow = settings.emit_offset_syncs.then_some(&settings.flow)?;
        let topic = settings.syncs_topic();
        let topics = [topic.name.clone()];
        let admin = self.reach(flow, flow.syncs_side, ClientKind::Admin).await?;
        self.probe.on_creation(&admin, [topic]).await;
        let producer = self.reach(flow, flow.syncs_side, ClientKind::Producer).await?;
        self.probe.on_topics(&producer, &topics, need(&[Write], "write offset syncs")).await;
        let consumer = self.reach(flow, flow.syncs_side, ClientKind::Consumer).await?;
        self.probe.on_topics(&consumer, &topics, wish(&[Read], "translate offsets that Java copied")).await;
        Some(())
    }

    /// The groups that pass the filter and have committed on a topic that passes its own.
    async fn groups(&mut self, settings: &CheckpointSettings, source: &Reached) -> Option<Vec<Arc<str>>> {
        let listing = self.probe.ask(&source.client, source.client.list_groups()).await?;
        let chosen: Vec<_> =
            listing.groups.into_keys().filter(|group| settings.groups.accepts(group) == Ok(true)).collect();
        let commits = async { Ok(source.client.fetch_group_offsets(&chosen).await) };
        let (mut groups, mut failures) = (Vec::new(), listing.failures);
        for (group, commits) in self.probe.ask(&source.client, commits).await? {
            match commits {
                Ok(commits) if commits.keys().any(|read| settings.topics.accepts(&read.topic) == Ok(true)) => {
                    groups.push(group.into());
                }
                Ok(_) => {}
                Err(error) => failures.push(error),
            }
        }
        failures.iter().for_each(|error| self.probe.note(Level::Error, error.to_string()));
        Some(groups)
    }
}
