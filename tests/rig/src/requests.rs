//! The admin calls that librdkafka lacks.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse, ApiKey, MetadataRequest, MetadataResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use crate::client::ATTEMPT;
use crate::{Cluster, eventually};

/// The first with topic ids.
const METADATA_VERSION: i16 = 10;

impl Cluster {
    /// Starts to move each partition to its list of `replicas`. The first of a list leads once it is in sync.
    pub fn reassign(&self, topic: &str, replicas: &[Vec<i32>]) {
        let partitions = (0..).zip(replicas).map(|(index, brokers)| {
            let brokers = brokers.iter().map(|&id| id.into()).collect();
            ReassignablePartition::default().with_partition_index(index).with_replicas(Some(brokers))
        });
        let moved = ReassignableTopic::default().with_name(text(topic).into()).with_partitions(partitions.collect());
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![moved]);
        eventually(&format!("{topic} to be reassigned"), || {
            let reply: AlterPartitionReassignmentsResponse =
                self.call(ApiKey::AlterPartitionReassignments, 0, &request)?;
            let mut partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
            ensure!(reply.error_code == 0 && partitions.all(|partition| partition.error_code == 0), "{reply:?}");
            Ok(())
        });
    }

    /// Sets a quota of one client id, such as `producer_byte_rate`, or with `None` lifts it.
    pub fn set_quota(&self, client_id: &str, key: &str, limit: Option<u32>) {
        let entity = EntityData::default().with_entity_type(text("client-id")).with_entity_name(Some(text(client_id)));
        let change =
            OpData::default().with_key(text(key)).with_value(limit.unwrap_or(0).into()).with_remove(limit.is_none());
        let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![change]);
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        eventually(&format!("{key} of {client_id} to change"), || {
            let reply: AlterClientQuotasResponse = self.call(ApiKey::AlterClientQuotas, 0, &request)?;
            ensure!(reply.entries.iter().all(|entry| entry.error_code == 0), "{reply:?}");
            Ok(())
        });
    }

    /// As a hyphenated UUID.
    pub fn topic_id(&self, topic: &str) -> String {
        eventually(&format!("the id of {topic}"), || {
            let request = MetadataRequest::default().with_topics(None);
            let reply: MetadataResponse = self.call(ApiKey::Metadata, METADATA_VERSION, &request)?;
            let found = reply.topics.iter().find(|it| it.name.as_ref().is_some_and(|name| name.as_str() == topic));
            found.map(|it| it.topic_id.to_string()).context("it is not listed")
        })
    }

    /// Asks any broker that listens, since each forwards these requests to the controller.
    fn call<R: Decodable>(&self, api: ApiKey, version: i16, request: &impl Encodable) -> Result<R> {
        let connect = |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok();
        let mut socket = self.ports().into_iter().find_map(connect).context("no broker listens")?;
        socket.set_read_timeout(Some(ATTEMPT))?;

        let mut frame = Vec::new();
        let header = RequestHeader::default().with_request_api_key(api as i16).with_request_api_version(version);
        header.encode(&mut frame, api.request_header_version(version))?;
        request.encode(&mut frame, version)?;
        socket.write_all(&[&(frame.len() as u32).to_be_bytes(), frame.as_slice()].concat())?;

        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut reply = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut reply)?;
        let mut reply = Bytes::from(reply);
        ResponseHeader::decode(&mut reply, api.response_header_version(version))?;
        R::decode(&mut reply, version)
    }
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}
