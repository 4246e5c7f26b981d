//! What our principal may do, as the brokers themselves judge it (KIP-430). Nothing is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiKey, DescribeGroupsRequest, EndTxnRequest, MetadataRequest};

use super::Operation;
use crate::connection::{Request, text};
use crate::{Client, Connection, ErrorCode, Feature, Result};

/// The last version that reports rights on the cluster.
const METADATA_VERSION: i16 = 10;
/// The last version that reports rights on a group that does not exist.
const DESCRIBE_GROUPS_VERSION: i16 = 5;
/// What a broker sends where it does not say.
const UNSAID: i32 = i32::MIN;

/// A set of operations on one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights(i32);

impl Rights {
    pub fn allow(self, operation: Operation) -> bool {
        self.0 & (1 << operation as i32) != 0
    }

    /// Most rights imply Describe, so one who may not describe a resource has none of them.
    fn from_wire(code: i16, bits: i32) -> Option<Self> {
        let refused = ErrorCode::from_wire(code).is_some_and(ErrorCode::is_authorization);
        if refused { Some(Self(0)) } else { (bits != UNSAID).then_some(Self(bits)) }
    }
}

/// Each call leaves out what the brokers do not say. The resources need not exist.
impl Client {
    pub async fn cluster_rights(&self) -> Result<Option<Rights>> {
        let request =
            MetadataRequest::default().with_topics(Some(Vec::new())).with_include_cluster_authorized_operations(true);
        let broker = self.any_connection().await?;
        if !broker.has(Feature::RightsLookup) {
            return Ok(None);
        }
        let reply = self.call_up_to(&broker, METADATA_VERSION, &request).await?;
        Ok(Rights::from_wire(0, reply.cluster_authorized_operations))
    }

    pub async fn topic_rights(&self, topics: &[Arc<str>]) -> Result<BTreeMap<Arc<str>, Rights>> {
        let broker = self.any_connection().await?;
        let named = |topic: &Arc<str>| MetadataRequestTopic::default().with_name(Some(text(topic)));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(named).collect()))
            .with_allow_auto_topic_creation(false)
            .with_include_topic_authorized_operations(broker.has(Feature::RightsLookup));
        let found = broker.call(request).await?.topics.into_iter().filter_map(|topic| {
            Some((topic.name?.as_str().into(), Rights::from_wire(topic.error_code, topic.topic_authorized_operations)?))
        });
        Ok(found.collect())
    }

    /// Asks every broker, since looking up a coordinator makes a new cluster create its offsets topic.
    pub async fn group_rights(&self, groups: &[Arc<str>]) -> Result<BTreeMap<Arc<str>, Rights>> {
        let request = DescribeGroupsRequest::default().with_groups(groups.iter().map(|group| text(group)).collect());
        let request = &request;
        let ask = |broker: Connection| async move {
            let request = request.clone().with_include_authorized_operations(broker.offers(ApiKey::DescribeGroups, 3));
            self.call_up_to(&broker, DESCRIBE_GROUPS_VERSION, &request).await
        };
        let mut rights = BTreeMap::new();
        for reply in self.ask_every_broker(ask).await? {
            rights.extend(reply?.groups.into_iter().filter_map(|group| {
                Some((
                    group.group_id.as_str().into(),
                    Rights::from_wire(group.error_code, group.authorized_operations)?,
                ))
            }));
        }
        Ok(rights)
    }

    /// Those of `ids` that we may not write. No request reports rights on one, but a broker checks them
    /// first when asked to end a transaction, and then finds that no producer has the id -1.
    pub async fn refused_transactional_ids(&self, ids: &[String]) -> Result<Vec<String>> {
        let (broker, mut refused) = (self.any_connection().await?, Vec::new());
        for id in ids {
            let nobodys = EndTxnRequest::default().with_producer_id((-1).into()).with_producer_epoch(-1);
            let code = ErrorCode::from_wire(broker.call(nobodys.with_transactional_id(text(id))).await?.error_code);
            refused.extend((code == Some(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)).then(|| id.clone()));
        }
        Ok(refused)
    }

    async fn call_up_to<R: Request>(&self, broker: &Connection, newest: i16, request: &R) -> Result<R::Reply> {
        let version = broker.version_of::<R>()?.min(newest);
        let body = vec![broker.encode(version, request)?];
        broker
            .decode::<R>(version, broker.send_raw(R::KEY, version, body, Some(self.settings().request_timeout)).await?)
    }
}
