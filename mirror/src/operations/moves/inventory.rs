//! The flow's topics and groups: from the source while it answers, and from the map in any case.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Once;

use tain_kafka::{Error, ErrorCode, Metadata};

use super::scope::TopicNames;
use crate::groups::{GROUPS_PER_BATCH, SourceCommits};
use crate::operations::admin::{CommandError, FlowAdmin};
use crate::state::map::Scope;

const OFFSETS_TOPIC: &str = "__consumer_offsets";

pub type CommitsByGroup = BTreeMap<String, SourceCommits>;

pub struct FlowInventory<'a> {
    mirror: &'a FlowAdmin,
    /// Once the source has failed to answer it is not asked again, so a dead one costs one timeout.
    pub outage: Option<Error>,
    /// Empty in an outage.
    pub listing: Metadata,
    pub topics: TopicNames,
    pub groups: BTreeSet<String>,
    /// The source's groups that the flow's filter does not take.
    pub left_out: BTreeSet<String>,
    pub share_groups: BTreeSet<String>,
    /// Why the source may have groups besides these.
    pub unlisted: Option<Error>,
}

impl<'a> FlowInventory<'a> {
    pub async fn take(mirror: &'a FlowAdmin) -> Result<Self, CommandError> {
        let (read, listing, listed) = tokio::join!(
            mirror.read_map(),
            mirror.groups.context.patiently(mirror.source.metadata(None)),
            mirror.groups.reader.list()
        );
        read?;
        let (listing, outage) = listing.map_or_else(|error| (Metadata::default(), Some(error)), |it| (it, None));
        if let (Some(error), Some(_)) = (&outage, mirror.map.absence()) {
            return Err(CommandError::Failed(format!("{}, and {error}", mirror.no_map())));
        }
        let unlisted = match (&outage, listed.failure) {
            // The stored commits stand in for the list, unless nothing would have stored any.
            (Some(outage), _) => {
                let are_stored = !mirror.groups.reader.stored_groups().is_empty();
                let are_known = are_stored || mirror.map.state().observations().had_no_groups();
                (!(are_known && mirror.groups.context.settings.has_work())).then(|| outage.clone())
            }
            (None, Some(failure)) => Some(failure),
            (None, None) => {
                warn_if_coordinators_are_hidden(mirror, &listing).await;
                without_coordinator(&listing, mirror.source.alias())
            }
        };
        let (mut topics, mut groups) = (mirror.mirrored_topics(&listing), listed.groups);
        groups.extend(mirror.groups.reader.stored_groups());
        let left_out = groups.extract_if(.., |group| !mirror.takes_group(group)).collect();
        let (state, mut share_groups) = (mirror.map.state(), listed.share_groups);
        share_groups.extend(state.observations().share_groups().filter(|_| outage.is_some()).cloned());
        share_groups.retain(|group| mirror.takes_group(group));
        topics.extend(state.maps().map(|(route, _)| route.source.topic.clone()));
        topics.extend(state.observations().topics().keys().filter(|_| outage.is_some()).cloned());
        for mark in state.marks().keys().cloned() {
            match mark {
                Scope::Topic(topic) => _ = topics.insert(topic),
                Scope::Group(group) => _ = groups.insert(group),
                Scope::Flow => {}
            }
        }
        Ok(Self { mirror, outage, listing, topics, groups, left_out, share_groups, unlisted })
    }

    pub fn mirror(&self) -> &'a FlowAdmin {
        self.mirror
    }

    /// A name that is not among the groups may be no mistake while some are unlisted.
    pub fn doubting(&self, error: CommandError) -> CommandError {
        match (error, &self.unlisted) {
            (CommandError::Unknown(fault), Some(cause)) => {
                CommandError::Failed(format!("{fault}, but not every group could be listed: {cause}"))
            }
            (error, _) => error,
        }
    }

    /// Why groups that `wanted` names or patterns would take may be missing. None at all takes any group.
    pub fn may_lack(&self, wanted: &[String]) -> Option<&Error> {
        let all_known = !wanted.is_empty() && wanted.iter().all(|name| self.groups.contains(name.trim()));
        self.unlisted.as_ref().filter(|_| !all_known)
    }

    pub async fn read(&mut self, groups: &[String]) -> Result<CommitsByGroup, CommandError> {
        let mut all = CommitsByGroup::new();
        for batch in groups.chunks(GROUPS_PER_BATCH) {
            let source_commits = match &self.outage {
                Some(error) => self.mirror.groups.reader.stored(batch, error),
                None => self.mirror.groups.reader.read(batch).await?,
            };
            // These groups' coordinator may be all that is down.
            if self.outage.is_none() && source_commits.values().all(|on_source| on_source.stale.is_some()) {
                self.outage = self.mirror.groups.context.patiently(self.mirror.source.metadata(Some(&[]))).await.err();
            }
            all.extend(source_commits);
        }
        Ok(all)
    }
}

/// A listing leaves out what we may not describe, just as it does a topic that no group has made yet.
async fn warn_if_coordinators_are_hidden(mirror: &FlowAdmin, listing: &Metadata) {
    static WARNING: Once = Once::new();
    if listing.topics.contains_key(OFFSETS_TOPIC) || WARNING.is_completed() {
        return;
    }
    let by_name = mirror.groups.context.patiently(mirror.source.metadata(Some(&[OFFSETS_TOPIC.into()]))).await;
    let cause = match by_name.map(|listing| listing.topics.get(OFFSETS_TOPIC).and_then(|topic| topic.error)) {
        Ok(Some(code)) if code.is_authorization() => format!("it needs Describe on {OFFSETS_TOPIC}"),
        Ok(_) => return,
        Err(error) => error.to_string(),
    };
    let source = mirror.source.alias();
    WARNING.call_once(|| tracing::warn!("cannot tell whether a dead broker hides groups on {source}: {cause}"));
}

/// A dead broker leaves the cluster's list and so fails no listing, but nobody names the groups that it had.
fn without_coordinator(listing: &Metadata, alias: &str) -> Option<Error> {
    let partitions = &listing.topics.get(OFFSETS_TOPIC)?.partitions;
    let leaderless = partitions.iter().position(|partition| partition.leader.is_none())?;
    let action = format!("list the groups in {OFFSETS_TOPIC}-{leaderless}");
    Some(Error::Refused { place: alias.to_owned(), action, code: ErrorCode::LEADER_NOT_AVAILABLE, detail: None })
}

#[cfg(test)]
mod tests {
    use tain_kafka::{PartitionMetadata, TopicMetadata};

    use super::*;

    #[test]
    fn a_leaderless_part_of_the_offsets_topic_hides_groups() {
        let hidden = |leaders: [Option<i32>; 2]| {
            let partitions = leaders.map(|leader| PartitionMetadata { leader, ..PartitionMetadata::default() }).into();
            let topics = [(OFFSETS_TOPIC.into(), TopicMetadata { partitions, ..TopicMetadata::default() })].into();
            without_coordinator(&Metadata { topics, ..Metadata::default() }, "A").map(|error| error.to_string())
        };
        assert_eq!(hidden([Some(0), Some(1)]), None);
        assert!(hidden([Some(0), None]).unwrap().contains("__consumer_offsets-1"));
    }
}
