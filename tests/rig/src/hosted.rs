//! Models of hosted services. None of them can run here, so Apache Kafka is given the limits that their vendors document:
//! those on topics by `tests/kafka/HostedPolicy.java`, and those on the protocol by a proxy.

use std::sync::LazyLock;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey::{self, *};

use crate::{Cluster, Codec, Flow, Properties, Proxy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Confluent,
    /// Standard brokers are Apache Kafka with no policy.
    MskExpress,
    MskServerless,
    EventHubs,
    Redpanda,
    WarpStream,
    Aiven,
}

type Caps = [(ApiKey, Option<i16>)];

const NO_ACLS: &Caps = &[(DescribeAcls, None), (CreateAcls, None), (DeleteAcls, None)];
const NO_NEW_GROUPS: &Caps = &[(ConsumerGroupDescribe, None), (ShareGroupDescribe, None), (DescribeCluster, None)];

const EVENT_HUBS: &Caps = &[
    (Produce, Some(7)),
    (Fetch, Some(6)),
    (Metadata, Some(5)),
    (ListOffsets, Some(2)),
    (OffsetCommit, Some(3)),
    (OffsetFetch, Some(3)),
    (FindCoordinator, Some(1)),
    (ListGroups, Some(1)),
    (DescribeGroups, Some(1)),
    (CreateTopics, Some(2)),
    (CreatePartitions, Some(1)),
    (DescribeConfigs, Some(2)),
    (InitProducerId, Some(1)),
    (OffsetForLeaderEpoch, None),
    (AlterConfigs, None),
    (IncrementalAlterConfigs, None),
    (DeleteRecords, None),
    (DescribeProducers, None),
];

/// Release 24.
const REDPANDA: &Caps = &[
    (Produce, Some(7)),
    (Fetch, Some(11)),
    (Metadata, Some(8)),
    (ListOffsets, Some(4)),
    (OffsetCommit, Some(8)),
    (OffsetFetch, Some(7)),
    (FindCoordinator, Some(3)),
    (ListGroups, Some(4)),
    (DescribeGroups, Some(5)),
    (CreateTopics, Some(6)),
    (InitProducerId, Some(3)),
];

const WARPSTREAM: &Caps =
    &[(IncrementalAlterConfigs, None), (OffsetForLeaderEpoch, None), (DeleteRecords, None), (DescribeProducers, None)];

/// A flow into a model of a service.
pub struct Hosted<'a> {
    pub flow: Flow<'a>,
    /// Tain reaches the target through it, and the rig's own clients do not.
    pub proxy: Proxy,
}

impl Service {
    pub fn target_of(self, source: &Cluster) -> Hosted<'_> {
        static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
            let policies = ["create.topic.policy.class.name", "alter.config.policy.class.name"];
            let brokers = Cluster::builder().brokers(3).one_controller().plugin("HostedPolicy.java");
            let brokers = policies.into_iter().fold(brokers, |brokers, key| brokers.set(key, "HostedPolicy"));
            brokers.set("default.replication.factor", 3).start()
        });
        let mut flow = Flow::between(source, &CLUSTER);
        // Every topic that the flow makes has the source's alias in its name, and so meets the service's policy.
        flow.source_alias.insert_str(0, &format!("{self:?}").to_lowercase());
        let proxy = Proxy::to_cluster(&CLUSTER);
        self.limit(&proxy);
        Hosted { flow, proxy }
    }

    fn limit(self, proxy: &Proxy) {
        match self {
            Self::Confluent => {
                proxy.hide_topic("__consumer_offsets");
                proxy.ignore_changes_of("min.cleanable.dirty.ratio");
            }
            Self::MskServerless => {
                proxy.cap_versions(NO_ACLS);
                proxy.ignore_changes_of("cleanup.policy");
            }
            Self::EventHubs => {
                proxy.cap_versions(&[EVENT_HUBS, NO_ACLS, NO_NEW_GROUPS].concat());
                proxy.cap_requests(1_046_528);
                let is_refused = |batch: &crate::Batch| ![Codec::None, Codec::Gzip].contains(&batch.codec());
                proxy.refuse_batches(ResponseError::UnsupportedForMessageFormat, is_refused);
            }
            Self::Redpanda => {
                proxy.cap_versions(&[REDPANDA, NO_NEW_GROUPS].concat());
                proxy.ignore_changes_of("min.cleanable.dirty.ratio");
            }
            Self::WarpStream => proxy.cap_versions(&[WARPSTREAM, NO_NEW_GROUPS].concat()),
            Self::MskExpress | Self::Aiven => {}
        }
    }
}

impl Hosted<'_> {
    /// `settings` as a user of the service would write them, with no replication factor.
    pub fn settings(&self, settings: &Properties) -> Properties {
        let kept = settings.iter().filter(|(key, _)| !key.ends_with("replication.factor"));
        Properties::new().with_all(kept).with(self.flow.target_key("bootstrap.servers"), self.proxy.bootstrap())
    }
}
