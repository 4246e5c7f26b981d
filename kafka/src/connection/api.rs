//! The requests that we send, each with its reply and the versions that we speak.

use std::ops::RangeInclusive;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

pub(crate) trait Request: Encodable + Send + Sync {
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;
    type Reply: Decodable + Send;
}

/// A string as the protocol's messages hold it.
pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}

macro_rules! requests {
    ($($key:ident $versions:expr, $request:ty => $reply:ty;)*) => {
        $(impl Request for $request {
            const KEY: ApiKey = ApiKey::$key;
            const VERSIONS: RangeInclusive<i16> = $versions;
            type Reply = $reply;
        })*
    };
}

// A range starts at the oldest version that has every field we rely on.
requests! {
    AddPartitionsToTxn 0..=3, AddPartitionsToTxnRequest => AddPartitionsToTxnResponse;
    AlterConfigs 0..=2, AlterConfigsRequest => AlterConfigsResponse;
    ApiVersions 0..=3, ApiVersionsRequest => ApiVersionsResponse;
    ConsumerGroupDescribe 0..=1, ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse;
    CreateAcls 1..=3, CreateAclsRequest => CreateAclsResponse;
    CreatePartitions 0..=3, CreatePartitionsRequest => CreatePartitionsResponse;
    CreateTopics 2..=7, CreateTopicsRequest => CreateTopicsResponse;
    DeleteAcls 1..=3, DeleteAclsRequest => DeleteAclsResponse;
    DeleteGroups 0..=2, DeleteGroupsRequest => DeleteGroupsResponse;
    DeleteRecords 0..=2, DeleteRecordsRequest => DeleteRecordsResponse;
    DeleteTopics 1..=5, DeleteTopicsRequest => DeleteTopicsResponse;
    DescribeAcls 1..=3, DescribeAclsRequest => DescribeAclsResponse;
    DescribeConfigs 1..=4, DescribeConfigsRequest => DescribeConfigsResponse;
    DescribeGroups 0..=6, DescribeGroupsRequest => DescribeGroupsResponse;
    DescribeProducers 0..=0, DescribeProducersRequest => DescribeProducersResponse;
    DescribeTransactions 0..=0, DescribeTransactionsRequest => DescribeTransactionsResponse;
    EndTxn 0..=3, EndTxnRequest => EndTxnResponse;
    Fetch 5..=17, FetchRequest => FetchResponse;
    FindCoordinator 1..=6, FindCoordinatorRequest => FindCoordinatorResponse;
    IncrementalAlterConfigs 0..=1, IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse;
    InitProducerId 0..=5, InitProducerIdRequest => InitProducerIdResponse;
    ListGroups 0..=5, ListGroupsRequest => ListGroupsResponse;
    ListOffsets 2..=9, ListOffsetsRequest => ListOffsetsResponse;
    ListTransactions 0..=1, ListTransactionsRequest => ListTransactionsResponse;
    Metadata 4..=12, MetadataRequest => MetadataResponse;
    OffsetCommit 2..=9, OffsetCommitRequest => OffsetCommitResponse;
    OffsetFetch 2..=9, OffsetFetchRequest => OffsetFetchResponse;
    OffsetForLeaderEpoch 3..=4, OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse;
    Produce 3..=13, ProduceRequest => ProduceResponse;
    SaslAuthenticate 0..=2, SaslAuthenticateRequest => SaslAuthenticateResponse;
    SaslHandshake 1..=1, SaslHandshakeRequest => SaslHandshakeResponse;
    WriteTxnMarkers 1..=1, WriteTxnMarkersRequest => WriteTxnMarkersResponse;
}
