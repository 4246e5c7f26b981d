//! Reads and writes groups' committed offsets, from outside the group.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{ApiKey, OffsetCommitRequest, OffsetFetchRequest};

use super::Outcomes;
use super::routing::Coordinator;
use crate::connection::text;
use crate::partition::by_topic;
use crate::{Client, Connection, ErrorCode, Result, TopicPartition};

type Commits = BTreeMap<TopicPartition, Commit>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
    /// -1 for none. An epoch means nothing on another cluster.
    pub leader_epoch: i32,
}

/// Reads a group's part of a reply. The two layouts of OffsetFetch name the same fields in separate types.
macro_rules! commits_in {
    ($group:expr, $name:expr, $coordinator:expr) => {{
        let check = |code| $coordinator.check(code, None, || format!("read the offsets of group {}", $name));
        check($group.error_code).and_then(|()| {
            let mut commits = Commits::new();
            for topic in &$group.topics {
                let name = Arc::<str>::from(topic.name.as_str());
                for found in &topic.partitions {
                    check(found.error_code)?;
                    let commit = Commit {
                        offset: found.committed_offset,
                        metadata: found.metadata.as_deref().unwrap_or_default().into(),
                        leader_epoch: found.committed_leader_epoch,
                    };
                    if commit.offset >= 0 {
                        commits.insert(TopicPartition::new(name.clone(), found.partition_index), commit);
                    }
                }
            }
            Ok(commits)
        })
    }};
}

impl Client {
    /// Each group's commits on the topics that we may describe. An unknown group has none.
    pub async fn fetch_group_offsets(&self, groups: &[String]) -> Outcomes<String, BTreeMap<TopicPartition, Commit>> {
        self.routed(Coordinator::Group, groups.iter().cloned(), |it, groups| fetch(it, groups, false)).await
    }

    /// A group that has members fails as a whole, with `UNKNOWN_MEMBER_ID`.
    pub async fn commit_group_offsets(
        &self,
        commits: &BTreeMap<String, BTreeMap<TopicPartition, Commit>>,
    ) -> Outcomes<String, Outcomes<TopicPartition, ()>> {
        self.routed(Coordinator::Group, commits.keys().cloned(), |coordinator, groups| async move {
            let calls: Vec<_> = groups.iter().map(|group| commit(&coordinator, group, &commits[group])).collect();
            let outcomes = join_all(calls).await;
            Ok(groups.into_iter().zip(outcomes).collect())
        })
        .await
    }
}

/// Fails with `UNSTABLE_OFFSET_COMMIT` while a transaction holds a commit of the group. Unsupported before Kafka 2.5.
pub(super) async fn fetch_stable(coordinator: &Connection, group: &str) -> Result<Commits> {
    coordinator.version(ApiKey::OffsetFetch, 7..=i16::MAX)?;
    let left_out =
        || crate::Error::Malformed { place: coordinator.place().into(), cause: format!("it leaves out {group}") };
    fetch(coordinator.clone(), vec![group.to_owned()], true).await?.remove(group).ok_or_else(left_out)?
}

async fn fetch(coordinator: Connection, groups: Vec<String>, stable: bool) -> Result<Outcomes<String, Commits>> {
    // Many groups fit in one request from v8 on (KIP-709).
    if coordinator.version_of::<OffsetFetchRequest>()? < 8 {
        let calls: Vec<_> = groups.iter().map(|group| fetch_one(&coordinator, group, stable)).collect();
        let outcomes = join_all(calls).await;
        return Ok(groups.into_iter().zip(outcomes).collect());
    }
    let asked =
        groups.iter().map(|group| OffsetFetchRequestGroup::default().with_group_id(text(group)).with_topics(None));
    let request = OffsetFetchRequest::default().with_groups(asked.collect()).with_require_stable(stable);
    let reply = coordinator.call(request).await?;
    Ok(reply.groups.iter().map(|it| (it.group_id.to_string(), commits_in!(it, *it.group_id, coordinator))).collect())
}

async fn fetch_one(coordinator: &Connection, group: &str, stable: bool) -> Result<Commits> {
    let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None);
    let reply = coordinator.call(request.with_require_stable(stable)).await?;
    commits_in!(reply, group, coordinator)
}

async fn commit(coordinator: &Connection, group: &str, commits: &Commits) -> Result<Outcomes<TopicPartition, ()>> {
    let mut outcomes = Outcomes::new();
    for topic in coordinator.call(commit_request(group, commits)).await?.topics {
        for partition in topic.partitions {
            let (key, code) =
                (TopicPartition::new(topic.name.as_str(), partition.partition_index), partition.error_code);
            if ErrorCode::from_wire(code).is_some_and(concerns_the_group) {
                coordinator.check(code, None, || format!("commit offsets for group {group}"))?;
            }
            let checked = coordinator.check(code, None, || format!("commit an offset of {key} for group {group}"));
            outcomes.insert(key, checked);
        }
    }
    match commits.keys().find(|key| !outcomes.contains_key(key)) {
        Some(key) => {
            Err(crate::Error::Malformed { place: coordinator.place().into(), cause: format!("it leaves out {key}") })
        }
        None => Ok(outcomes),
    }
}

/// The reply has no code for the group, and repeats it for each partition.
fn concerns_the_group(code: ErrorCode) -> bool {
    code.is_coordinator_change() || matches!(code, ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::GROUP_AUTHORIZATION_FAILED)
}

fn commit_request(group: &str, commits: &Commits) -> OffsetCommitRequest {
    let committed = |key: &TopicPartition| {
        let Commit { offset, metadata, leader_epoch } = &commits[key];
        OffsetCommitRequestPartition::default()
            .with_partition_index(key.partition)
            .with_committed_offset(*offset)
            .with_committed_leader_epoch(*leader_epoch)
            .with_committed_metadata(Some(text(metadata)))
    };
    let partitions: Vec<_> = commits.keys().cloned().collect();
    let topics = by_topic(&partitions).map(|(topic, keys)| {
        OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(keys.iter().map(committed).collect())
    });
    OffsetCommitRequest::default()
        .with_group_id(text(group))
        .with_generation_id_or_member_epoch(-1)
        .with_topics(topics.collect())
}
