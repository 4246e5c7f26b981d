//! Finds commits and prefixes that hold whole transactions only, while the application runs.
//!
//! A transaction's markers reach its partitions one by one, so no moment shows it everywhere at once. There are two ways to
//! tell which batches belong to the commits:
//!
//! - From Kafka 4.0 each transaction has its own producer epoch (KIP-890). So the group's partition of the offsets topic says
//!   which transactions made the commits, however far away the cluster is.
//! - Otherwise the transaction coordinators can say that none was ending while commits and ends were read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tain_kafka::admin::{Commit, CommitSample};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};

use super::window::{Window, Windows, Written};
use crate::state::map::{Prefix, TopicRole};

pub(super) type Commits = BTreeMap<TopicPartition, Commit>;
pub(super) type Offsets = BTreeMap<TopicPartition, i64>;
pub(super) type PartitionRoles = BTreeMap<TopicPartition, TopicRole>;

/// What sampling asks of the source, for one group.
pub(super) trait Source {
    async fn ends(&mut self, partitions: &[TopicPartition], isolation: Isolation) -> Result<Offsets, Error>;
    async fn commits(&mut self) -> Result<Commits, Error>;
    /// Reads each window up to where its log ends.
    async fn read_on(&mut self, windows: &mut Windows) -> Result<(), Error>;
    /// As [`CommitSampler::sample`](tain_kafka::admin::CommitSampler::sample), for the producers that are watched.
    async fn sample(&mut self, partitions: &[TopicPartition]) -> Result<Option<CommitSample>, Error>;
    /// Watches these producer ids from now on. False if it did so already.
    async fn watch(&mut self, producers: BTreeSet<i64>) -> Result<bool, Error>;
    /// Waits a moment. False once the time for this sample has run out.
    async fn pause(&mut self) -> bool;
}

#[derive(Debug)]
pub(super) struct Sample {
    pub commits: Commits,
    pub prefixes: BTreeMap<TopicPartition, Prefix>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NoSample {
    #[error("its transactions share their producers' epochs, as before Kafka 4.0")]
    SharedEpochs,
    #[error("one of its transactions stays open")]
    Open,
    #[error("one of its transactions was ending at every look")]
    Busy,
    #[error("a task had two writers")]
    Entangled,
    #[error(transparent)]
    Kafka(#[from] Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Membership {
    In,
    Out,
    Aborted,
}

/// A producer id and an epoch.
type TransactionId = (i64, i16);

fn id_of(batch: &Written) -> Option<TransactionId> {
    batch.producer.map(|producer| (producer.id, producer.epoch))
}

async fn open_windows(source: &mut impl Source, partitions: &[TopicPartition]) -> Result<Windows, Error> {
    let stable = source.ends(partitions, Isolation::ReadCommitted).await?;
    Ok(stable.into_iter().map(|(partition, start)| (partition, Window::starting_at(start))).collect())
}

/// Takes the transactions whose commits lie before some offset of the offsets topic. One that has read another's records
/// committed after it, so none is taken without those that it rests on.
pub(super) async fn by_offsets_topic(
    source: &mut impl Source,
    roles: &PartitionRoles,
    offsets_partition: &TopicPartition,
) -> Result<Sample, NoSample> {
    let (internal, ours) = (Vec::from_iter(roles.keys().cloned()), std::slice::from_ref(offsets_partition));
    let (mut windows, mut log) = (open_windows(source, &internal).await?, open_windows(source, ours).await?);
    let begun = source.ends(&internal, Isolation::ReadUncommitted).await?;
    let mut commits = source.commits().await?;
    let cut = source.ends(ours, Isolation::ReadUncommitted).await?[offsets_partition];

    // Only a read that begins after a transaction has ended is sure to hold all its batches.
    let mut had_ended = false;
    let (outcomes, early) = loop {
        source.read_on(&mut windows).await?;
        source.read_on(&mut log).await?;
        let outcomes = outcomes(windows.values().chain(log.values()))?;
        let early = windows
            .iter()
            .map(|(partition, window)| (window, begun[partition]))
            .chain([(&log[offsets_partition], cut)]);
        let early = early.flat_map(|(window, end)| window.batches().iter().filter(move |it| it.offsets.start < end));
        let early = HashSet::<TransactionId>::from_iter(early.filter_map(id_of));
        if had_ended {
            break (outcomes, early);
        }
        had_ended = early.iter().all(|id| outcomes.contains_key(id));
        if !had_ended && !source.pause().await {
            return Err(NoSample::Open);
        }
    };

    // A punctuator's transaction commits no offset. It has read nothing, so it is taken if it had begun.
    let (before, after) = log[offsets_partition].batches().iter().partition::<Vec<_>, _>(|it| it.offsets.start < cut);
    let later = HashSet::<TransactionId>::from_iter(after.into_iter().filter_map(id_of));
    let mut last_taken = HashMap::<i64, i16>::new();
    for &(producer, epoch) in early.difference(&later).filter(|id| outcomes[*id]) {
        last_taken.entry(producer).and_modify(|last| *last = epoch.max(*last)).or_insert(epoch);
    }
    let membership = |batch: &Written| match id_of(batch) {
        Some(id) if outcomes.get(&id) == Some(&false) => Membership::Aborted,
        Some((producer, epoch)) if last_taken.get(&producer).is_none_or(|last| *last < epoch) => Membership::Out,
        _ => Membership::In,
    };
    for (partition, commit) in
        before.into_iter().filter(|it| membership(it) == Membership::In).flat_map(|it| &it.commits)
    {
        match commit {
            Some(commit) => commits.insert(partition.clone(), commit.clone()),
            None => commits.remove(partition),
        };
    }
    settle(commits, &windows, roles, |_, batch| membership(batch))
}

/// Whether each transaction that is seen to have ended was committed.
fn outcomes<'a>(windows: impl Iterator<Item = &'a Window>) -> Result<HashMap<TransactionId, bool>, NoSample> {
    let ended = windows.flat_map(Window::batches).filter_map(|batch| id_of(batch).zip(batch.marker));
    ended.map(|(id, it)| if it.epoch > id.1 { Ok((id, it.is_commit)) } else { Err(NoSample::SharedEpochs) }).collect()
}

/// Takes the transactions that had ended at a moment when none was ending.
pub(super) async fn by_coordinators(source: &mut impl Source, roles: &PartitionRoles) -> Result<Sample, NoSample> {
    let internal = Vec::from_iter(roles.keys().cloned());
    let mut windows = open_windows(source, &internal).await?;
    loop {
        if let Some(CommitSample { commits, ends }) = source.sample(&internal).await? {
            source.read_on(&mut windows).await?;
            let producers = windows.values().flat_map(Window::batches).filter_map(|it| Some(it.producer?.id));
            if !source.watch(producers.collect()).await? {
                return settle(commits, &windows, roles, |partition, batch| match batch.marker {
                    Some(marker) if !marker.is_commit => Membership::Aborted,
                    Some(marker) if marker.offset < ends[partition] => Membership::In,
                    _ if batch.producer.is_none() => Membership::In,
                    _ => Membership::Out,
                });
            }
        }
        if !source.pause().await {
            return Err(NoSample::Busy);
        }
    }
}

fn settle(
    commits: Commits,
    windows: &Windows,
    roles: &PartitionRoles,
    membership: impl Fn(&TopicPartition, &Written) -> Membership,
) -> Result<Sample, NoSample> {
    let mut prefixes = BTreeMap::new();
    for (partition, window) in windows {
        let with = |wanted| Vec::from_iter(window.batches().iter().filter(|it| membership(partition, it) == wanted));
        let read_to = commits.get(partition).map_or(0, |commit| commit.offset);
        let end = with(Membership::In).last().map_or(window.start(), |last| last.offsets.end).max(read_to);
        let except =
            Vec::from_iter(with(Membership::Out).iter().map(|it| it.offsets.clone()).filter(|it| it.start < end));
        if except.first().is_some_and(|first| roles[partition] == TopicRole::Changelog || first.start < read_to) {
            return Err(NoSample::Entangled);
        }
        prefixes.insert(partition.clone(), Prefix { end, except, ..Prefix::default() });
    }
    Ok(Sample { commits, prefixes })
}
