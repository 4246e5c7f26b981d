//! The flow that runs against a mirror, and takes its copies' topics back to the names that they came from.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::{Failure, Pipeline, Plan, Props, Record, Verdict};
use uuid::Uuid;

use super::{CommandError, FlowAdmin};
use crate::flow::FlowSettings;

/// Stands in a restore's claims for the cluster of workers that it does not have.
pub(crate) const RESTORER: Uuid = Uuid::from_u128(u128::from_be_bytes(*b"tain.restore...."));

/// By the name on the target, the name on the source.
pub(crate) type SourceNames = BTreeMap<Arc<str>, Arc<str>>;

const CLIENT_PREFIXES: [&str; 3] = ["consumer.", "producer.", "admin."];
const KEPT: [&str; 5] = [
    "admin.timeout.ms",
    "offset-syncs.topic.replication.factor",
    "config.properties.exclude",
    "replication.factor",
    "tain.copy",
];
const FIXED: [(&str, &str); 14] = [
    ("name", "MirrorSourceConnector"),
    ("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy"),
    // No topic's name holds it, so none is taken for a cycle.
    ("replication.policy.separator", "/"),
    ("replication.policy.internal.topic.separator.enabled", "false"),
    ("topics.exclude", ""),
    ("heartbeats.replication.enabled", "false"),
    ("refresh.topics.enabled", "false"),
    ("sync.topic.configs.enabled", "false"),
    ("sync.topic.acls.enabled", "false"),
    ("emit.offset-syncs.enabled", "false"),
    ("source.consumer.isolation.level", "read_committed"),
    ("source.consumer.auto.offset.reset", "earliest"),
    // Only a producer id tells the mirror that a record has come back.
    ("target.producer.acks", "all"),
    ("target.producer.enable.idempotence", "true"),
];

impl FlowAdmin {
    /// Whether the same file enables a flow the other way that has transforms.
    pub(crate) fn opposite_has_transforms(&self) -> bool {
        self.config.get("tain.opposite.transforms").is_some_and(|aliases| !aliases.trim().is_empty())
    }

    /// It reaches each cluster with this flow's settings for that cluster, and has no transforms.
    /// `alias` is what it calls the target.
    pub(crate) fn opposite(&self, originals: &SourceNames, alias: &str) -> Result<Self, CommandError> {
        let unusable = |error| CommandError::BadRequest(format!("the way back cannot be set up: {error}"));
        let mut config = opposite_config(&self.config, originals);
        config.insert("target.cluster.alias".to_owned(), self.flow().source_alias.clone());
        config.insert("source.cluster.alias".to_owned(), alias.to_owned());
        let flow = FlowSettings::parse(&config).map_err(unusable)?;
        let names = originals.iter().map(|(copy, original)| (flow.remote_topic(copy), original.to_string()));
        Self::new(&config, Arc::new(Renaming(names.collect())), self.progress.clone()).map_err(unusable)
    }
}

fn opposite_config(config: &Props, originals: &SourceNames) -> Props {
    let swapped = |key: &str| match key.split_once('.') {
        Some(("source", rest)) => Some(format!("target.{rest}")),
        Some(("target", rest)) => Some(format!("source.{rest}")),
        _ => (KEPT.contains(&key) || CLIENT_PREFIXES.iter().any(|it| key.starts_with(it))).then(|| key.to_owned()),
    };
    let mut opposite: Props = config.iter().filter_map(|(key, value)| Some((swapped(key)?, value.clone()))).collect();
    if opposite.contains_key("target.cluster.replication.factor") {
        opposite.remove("replication.factor");
    }
    opposite.extend(FIXED.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let patterns: Vec<_> = originals.keys().map(|copy| copy.replace('.', r"\.")).collect();
    opposite.insert("topics".to_owned(), patterns.join(","));
    opposite
}

struct Renaming(BTreeMap<String, String>);

impl Renaming {
    fn original(&self, topic: &str) -> Result<String, Failure> {
        self.0.get(topic).cloned().ok_or_else(|| Failure::new(format!("{topic} is not a copy of this flow")))
    }
}

impl Pipeline for Renaming {
    fn plan(&self, topic: &str) -> Result<Plan, Failure> {
        Ok(Plan::Unchanged { topic: self.original(topic)? })
    }

    fn apply(&self, record: &mut Record<'_>) -> Result<Verdict, Failure> {
        record.topic = self.original(&record.topic)?.into();
        Ok(Verdict::Keep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::tests::flow_config;
    use crate::flow::{ClientKind, OnTopicRecreated, Side, SourceSettings};

    #[test]
    fn the_way_back_swaps_the_clusters_and_takes_only_the_named_copies() {
        let forward = flow_config(&[
            ("source.cluster.bootstrap.servers", "a:1"),
            ("target.cluster.bootstrap.servers", "b:1"),
            ("source.producer.acks", "1"),
            ("topics", "other"),
            ("tain.on.topic.recreated", "block"),
        ]);
        let originals =
            [("A.t", "t"), ("A.app-heartbeats", "app-heartbeats")].map(|(copy, it)| (copy.into(), it.into()));
        let settings = SourceSettings::parse(&opposite_config(&forward, &originals.into())).unwrap();
        let producer = settings.flow.client(Side::Target, ClientKind::Producer, "role").unwrap();
        assert_eq!((settings.flow.to_string(), producer.bootstrap_servers), ("B->A".into(), vec!["a:1".into()]));
        assert_eq!((producer.producer.acks, settings.on_topic_recreated), (-1, OnTopicRecreated::Copy));
        let selected = ["A.t", "A.app-heartbeats", "A-t", "other", "heartbeats"].map(|it| settings.select(it).is_ok());
        assert_eq!(selected, [true, true, false, false, false]);
    }
}
