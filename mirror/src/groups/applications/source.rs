//! The requests by which a group is sampled on a real cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tain_kafka::admin::{CommitSample, CommitSampler, OffsetAt, offsets_topic};
use tain_kafka::batch::{Batch, BatchError, Batches};
use tain_kafka::reader::is_abort_marker;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, ErrorCode, TopicPartition};
use tokio::time::{Instant, sleep};

use super::transactions::{Commits, Offsets, Source};
use super::window::{Marker, Window, Windows, Written};

/// Thirty commit intervals of an exactly-once application with its defaults.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(13);

/// The transactional ids of a group's producers, by producer id.
pub(super) type Producers = BTreeMap<i64, String>;

pub(super) struct Cluster<'a> {
    admin: &'a Client,
    /// Has the consumer's settings, which may bear other credentials.
    reader: &'a Client,
    group: &'a str,
    producers: &'a mut Producers,
    sampler: Option<CommitSampler>,
    deadline: Instant,
}

impl<'a> Cluster<'a> {
    pub fn new([admin, reader]: [&'a Client; 2], group: &'a str, producers: &'a mut Producers) -> Self {
        Self { admin, reader, group, producers, sampler: None, deadline: Instant::now() + PATIENCE }
    }

    fn take(&self, partition: &TopicPartition, batch: &Batch<'_>, window: &mut Window) -> Result<(), BatchError> {
        let header = &batch.header;
        if header.is_control() {
            let marker = Marker {
                offset: header.base_offset,
                epoch: header.producer.epoch,
                is_commit: !is_abort_marker(batch)?,
            };
            window.end_transaction(header.producer.id, marker);
            return Ok(());
        }
        let (is_of_commits, mut commits) = (&*partition.topic == offsets_topic::NAME, Vec::new());
        if is_of_commits {
            for record in batch.open(&mut Vec::new())? {
                let fields = record?.fields()?;
                if let Some(at) = fields.key.and_then(|key| offsets_topic::committed_partition(self.group, key)) {
                    let commit = |value| offsets_topic::commit(value).ok_or(BatchError::OutOfRange("commit's version"));
                    commits.push((at, fields.value.map(commit).transpose()?));
                }
            }
        }
        let (offsets, producer) =
            (header.base_offset..header.end_offset(), header.is_transactional().then_some(header.producer));
        match is_of_commits && commits.is_empty() {
            true => window.pass(offsets.end),
            false => window.push(Written { offsets, producer, marker: None, commits }),
        }
        Ok(())
    }
}

impl Source for Cluster<'_> {
    async fn ends(&mut self, partitions: &[TopicPartition], isolation: Isolation) -> Result<Offsets, Error> {
        let listed = self.reader.list_offsets(partitions, OffsetAt::Latest, isolation).await;
        listed.into_iter().map(|(partition, end)| Ok((partition, end?.offset))).collect()
    }

    async fn commits(&mut self) -> Result<Commits, Error> {
        let fetched = self.admin.fetch_group_offsets(&[self.group.to_owned()]).await.into_values().next();
        Ok(fetched.transpose()?.unwrap_or_default())
    }

    async fn read_on(&mut self, windows: &mut Windows) -> Result<(), Error> {
        let mut ends = Offsets::new();
        loop {
            let behind = windows.iter().filter(|(it, window)| ends.get(*it).is_none_or(|end| window.position() < *end));
            let from = Offsets::from_iter(behind.map(|(partition, window)| (partition.clone(), window.position())));
            if from.is_empty() {
                return Ok(());
            }
            let mut is_starved = !ends.is_empty();
            for (partition, reply) in self.reader.fetch_batches(&from).await {
                let (reply, Some(window)) = (reply?, windows.get_mut(&partition)) else { continue };
                let taken = Batches::new(&reply.batches).try_for_each(|it| self.take(&partition, &it?, window));
                taken.map_err(|error| self.reader.damaged(&partition, window.position(), &error))?;
                is_starved &= reply.batches.is_empty();
                ends.entry(partition).or_insert(reply.bounds.end);
            }
            // A quota answers with nothing.
            if is_starved {
                sleep(PAUSE * 10).await;
            }
        }
    }

    async fn sample(&mut self, partitions: &[TopicPartition]) -> Result<Option<CommitSample>, Error> {
        let ids = || self.producers.values().cloned().collect();
        let sampler = match self.sampler.take() {
            Some(sampler) => sampler,
            None => self.admin.commit_sampler(self.group, ids(), partitions.to_vec()).await?,
        };
        // One of the ids may have expired.
        let sample = sampler.sample().await.inspect_err(|_| self.producers.clear())?;
        self.sampler = Some(sampler);
        Ok(sample)
    }

    async fn watch(&mut self, producers: BTreeSet<i64>) -> Result<bool, Error> {
        if producers.iter().all(|id| self.producers.contains_key(id)) {
            return Ok(false);
        }
        // Those that have fallen silent are dropped here, so that restarts do not add up.
        let found = self.admin.list_transactions(&Vec::from_iter(producers.iter().copied())).await?;
        if let Some(id) = producers.iter().find(|id| !found.contains_key(id)) {
            let (place, action) =
                (self.admin.alias().to_owned(), format!("name the transactional id of producer {id}"));
            return Err(Error::Refused {
                place,
                action,
                code: ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                detail: None,
            });
        }
        (*self.producers, self.sampler) = (found, None);
        Ok(true)
    }

    async fn pause(&mut self) -> bool {
        sleep(PAUSE).await;
        Instant::now() < self.deadline
    }
}
