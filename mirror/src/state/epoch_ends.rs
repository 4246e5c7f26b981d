//! Holds commits against a live log's leader epochs, as a consumer does before it resumes (KIP-320).

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use tain_kafka::admin::{Commit, Outcomes};
use tain_kafka::reader::Position;
use tain_kafka::{Client, Error, Metadata, TopicPartition};

/// Where the epochs that were asked for end.
pub(crate) struct EpochEnds(BTreeMap<(TopicPartition, i32), Result<End, Error>>);

#[derive(Clone, Copy)]
enum End {
    /// With the last epoch that the log has of those up to the one that was asked for.
    At(Position),
    /// The log has not got that far, so the epoch is of an earlier topic of the same name.
    Foreign,
}

impl EpochEnds {
    /// It asks nothing about the epoch that `listing` gives as current, so a calm cluster gets no request.
    pub async fn ask(
        client: &Client,
        listing: &Metadata,
        epochs: impl IntoIterator<Item = (TopicPartition, i32)>,
    ) -> Self {
        // A request takes one epoch for each partition.
        let mut requests = Vec::<BTreeMap<_, _>>::new();
        for (partition, epoch) in BTreeSet::from_iter(epochs) {
            if epoch >= 0 && epoch_of(listing, &partition).is_some_and(|current| current != epoch) {
                match requests.iter_mut().find(|request| !request.contains_key(&partition)) {
                    Some(request) => _ = request.insert(partition, epoch),
                    None => requests.push([(partition, epoch)].into()),
                }
            }
        }
        let replies = join_all(requests.iter().map(|request| client.epoch_ends(request))).await;
        let answers = requests.iter().zip(replies).flat_map(|(request, reply)| {
            reply.into_iter().map(|(partition, end)| (request[&partition], partition, end))
        });
        Self::from_answers(listing, answers)
    }

    /// Each answer is for an epoch of a partition.
    pub fn from_answers(
        listing: &Metadata,
        answers: impl IntoIterator<Item = (i32, TopicPartition, Result<Option<Position>, Error>)>,
    ) -> Self {
        let mut ends = BTreeMap::new();
        for (epoch, partition, end) in answers {
            let foreign = (epoch_of(listing, &partition) < Some(epoch)).then_some(End::Foreign);
            let end = end.map(|end| end.map(End::At).or(foreign)).transpose();
            ends.extend(end.map(|end| ((partition, epoch), end)));
        }
        Self(ends)
    }

    /// For the commits that were just fetched from the cluster of `client`.
    pub async fn of_commits(
        client: &Client,
        fetched: &Outcomes<String, BTreeMap<TopicPartition, Commit>>,
    ) -> Result<Self, Error> {
        let commits = fetched.values().flatten().flatten().filter(|(_, commit)| commit.leader_epoch >= 0);
        let epochs = Vec::from_iter(commits.map(|(partition, commit)| (partition.clone(), commit.leader_epoch)));
        let topics = Vec::from_iter(BTreeSet::from_iter(epochs.iter().map(|(partition, _)| partition.topic.clone())));
        let listing = if topics.is_empty() { Metadata::default() } else { client.metadata(Some(&topics)).await? };
        Ok(Self::ask(client, &listing, epochs).await)
    }

    /// How much of today's log lies before `offset` of the log as it was in `epoch`.
    pub fn intact_to(&self, partition: &TopicPartition, offset: i64, epoch: i32) -> Result<i64, Error> {
        Ok(match self.0.get(&(partition.clone(), epoch)).cloned().transpose()? {
            Some(End::At(end)) => offset.min(end.offset),
            Some(End::Foreign) => 0,
            None => offset,
        })
    }

    /// Where `epoch` ends, if that was asked and answered.
    pub fn end_of(&self, partition: &TopicPartition, epoch: i32) -> Option<i64> {
        let Ok(End::At(end)) = self.0.get(&(partition.clone(), epoch))? else { return None };
        Some(end.offset)
    }

    /// Whether the leader has said that its log went on without `epoch`.
    pub fn lacks(&self, partition: &TopicPartition, epoch: i32) -> bool {
        matches!(self.0.get(&(partition.clone(), epoch)), Some(Ok(End::At(end))) if end.epoch < epoch)
    }

    /// Where the commit's consumer would resume.
    pub fn resumes_at(&self, partition: &TopicPartition, commit: &Commit) -> Result<i64, Error> {
        self.intact_to(partition, commit.offset, commit.leader_epoch)
    }
}

/// The leader epoch of a partition that has a leader.
pub(crate) fn epoch_of(listing: &Metadata, partition: &TopicPartition) -> Option<i32> {
    let partition = listing.partition(partition).filter(|partition| partition.leader.is_some())?;
    Some(partition.leader_epoch).filter(|epoch| *epoch >= 0)
}
