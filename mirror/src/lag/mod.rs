//! How far a copy is behind its source, whoever makes the copy and whether or not it runs.
//!
//! The caller says where the copy stands, and a [`LagMeter`] then asks the source. In that order, a
//! position past the source's end can only mean that the log is not the one that was copied.

mod ahead;
mod broker;
mod echoes;
mod idle;
mod watermarks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tain_connector::{PartitionProgress, SourcePartition, StoredOffset};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, ErrorCode, Metadata, TopicId, TopicMetadata, TopicPartition};

use self::ahead::Ahead;
use self::broker::BrokerMeasurement;
pub use self::echoes::EchoCounter;
pub use self::idle::IdlePartitions;
pub(crate) use self::watermarks::WATERMARK_INTERVAL;
pub use self::watermarks::WatermarkObserver;
use crate::flow::formats::positions;
use crate::flow::seconds_between;
use crate::state::map::Provenance;

/// For each step. A scrape gives up after ten seconds, and must get the last figures before that.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CopyPosition {
    /// The stored offsets could not be read.
    #[default]
    Unknown,
    NeverCopied,
    /// The next offset to copy.
    At(i64),
}

/// What is known of one partition's copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    pub position: CopyPosition,
    topic_id: Option<TopicId>,
    recent_timestamp: Option<i64>,
    seen_end: Option<(i64, i64)>,
    /// Of a stored position.
    provenance: Option<Provenance>,
}

impl From<CopyPosition> for Copied {
    fn from(position: CopyPosition) -> Self {
        Self { position, ..Self::default() }
    }
}

impl Copied {
    /// `None` until the task has opened the partition.
    pub fn live(progress: &PartitionProgress) -> Option<Self> {
        let PartitionProgress { position, source_id, recent_timestamp, seen_end, .. } = *progress;
        Some(Self {
            position: CopyPosition::At(position?),
            topic_id: source_id,
            recent_timestamp,
            seen_end,
            provenance: None,
        })
    }

    /// Reads a source connector's entry in an offsets topic, which also names the source's alias.
    pub fn stored<'a>(key: &'a SourcePartition, offset: &StoredOffset) -> Option<(&'a str, TopicPartition, Self)> {
        let (alias, partition) = positions::parse_source_partition(key)?;
        let last = positions::last_copied(&offset.fields);
        let provenance = offset.provenance.as_ref().and_then(|bytes| Provenance::decode(bytes).ok().flatten());
        let copied = Self {
            position: last.map_or(CopyPosition::NeverCopied, |last| CopyPosition::At(last.saturating_add(1))),
            topic_id: provenance.and_then(|provenance| provenance.source_id),
            provenance,
            ..Self::default()
        };
        Some((alias, partition, copied))
    }

    /// Where copying goes on in the log of `topic_id`, which reaches from `start` to `end`.
    fn resumes_at(&self, topic_id: Option<TopicId>, start: i64, end: i64) -> Option<i64> {
        let is_same_topic = self.topic_id.zip(topic_id).map(|(then, now)| then == now);
        match self.position {
            CopyPosition::Unknown => None,
            // The log was truncated, and only its epochs can tell the task where it diverged.
            CopyPosition::At(next) if next > end && is_same_topic == Some(true) => None,
            CopyPosition::At(next) if is_same_topic.unwrap_or(next <= end) => Some(next.max(start).min(end)),
            CopyPosition::At(_) | CopyPosition::NeverCopied => Some(start.min(end)),
        }
    }

    /// What the task knew at its last fetch, for when the source no longer answers.
    fn own_reading(&self) -> Option<LagReading> {
        let (CopyPosition::At(next), Some((end, at))) = (self.position, self.seen_end) else { return None };
        Some(LagReading {
            position: Some(next),
            end: end.max(next),
            at,
            waiting_since: self.recent_timestamp,
            echoes: 0,
        })
    }
}

/// One partition at one moment. Times are in milliseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LagReading {
    /// The next offset that may hold something to copy.
    pub position: Option<i64>,
    /// The high watermark, so that an open transaction counts as lag.
    pub end: i64,
    pub at: i64,
    /// The timestamp of the record at `position`.
    waiting_since: Option<i64>,
    /// Those between `position` and `end`.
    echoes: i64,
}

impl LagReading {
    pub fn lag(&self) -> Option<i64> {
        Some(self.end - self.position? - self.echoes)
    }

    /// The age of the oldest record that is not copied.
    pub fn lag_seconds(&self) -> Option<f64> {
        if self.lag()? == 0 { Some(0.0) } else { Some(seconds_between(self.waiting_since?, self.at)) }
    }
}

/// Measures one connector's lag, and keeps each partition's last reading.
#[derive(Default)]
pub struct LagMeter {
    known: HashMap<TopicPartition, PartitionReadings>,
    has_warned: bool,
}

#[derive(Clone, Copy, Default)]
struct PartitionReadings {
    topic_id: Option<TopicId>,
    reading: Option<LagReading>,
    ahead: Option<Ahead>,
    /// The position at which a record waits, and when that was first seen.
    waiting: Option<(i64, i64)>,
}

impl PartitionReadings {
    /// A record has waited at least since we first saw it, though its timestamp be missing or in the future.
    fn bound_wait(&mut self) {
        let Some(reading) = &mut self.reading else { return };
        let position = reading.position.filter(|_| reading.lag() > Some(0));
        self.waiting = self.waiting.filter(|(last, _)| Some(*last) == position).or(position.zip(Some(reading.at)));
        let seen_since = self.waiting.map(|(_, since)| since).filter(|since| *since < reading.at);
        reading.waiting_since = reading.waiting_since.into_iter().chain(seen_since).min();
    }
}

/// Every topic that the source shows, and those of `expected` that it hides from us. A listing leaves
/// out a hidden topic just as it does a deleted one.
pub async fn list(source: &Client, expected: BTreeSet<Arc<str>>) -> Result<Metadata, Error> {
    patiently(source, async {
        let mut listing = source.metadata(None).await?;
        let missing: Vec<_> = expected.into_iter().filter(|topic| !listing.topics.contains_key(topic)).collect();
        if !missing.is_empty() {
            let asked = source.metadata(Some(&missing)).await?.topics;
            listing.topics.extend(asked.into_iter().filter(|(_, topic)| is_hidden(topic)));
        }
        Ok(listing)
    })
    .await
}

pub fn is_hidden(topic: &TopicMetadata) -> bool {
    topic.error.is_some_and(ErrorCode::is_authorization)
}

async fn patiently<T>(source: &Client, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(PATIENCE, call).await.unwrap_or_else(|_| {
        let cause = format!("no answer within {} seconds", PATIENCE.as_secs());
        Err(Error::Unreachable { place: source.alias().to_owned(), cause })
    })
}

impl LagMeter {
    /// Takes a new reading of each of `copies`, and forgets other partitions. One that cannot be
    /// measured keeps its last reading, and the first such failure is returned.
    ///
    /// `isolation` says whether the copy leaves aborted records out, and `echo_counter` which records are echoes.
    pub async fn measure(
        &mut self,
        source: &Client,
        isolation: Isolation,
        echo_counter: Option<&EchoCounter>,
        listing: &Metadata,
        copies: &BTreeMap<TopicPartition, Copied>,
    ) -> Result<(), Error> {
        self.fall_back(copies);
        let (mut shares, mut failure) = (BTreeMap::<_, Vec<_>>::new(), None);
        for (partition, copied) in copies {
            let (known, topic_id) =
                (self.known.entry(partition.clone()).or_default(), listing.topic_id(&partition.topic));
            if std::mem::replace(&mut known.topic_id, topic_id) != topic_id {
                (known.ahead, known.waiting) = (None, None);
            }
            match listing.leader(partition) {
                Ok(leader) => shares.entry(leader).or_default().push((partition.clone(), *copied, *known)),
                Err(code) if failure.is_none() => {
                    let (place, action) = (source.alias().to_owned(), format!("name the leader of {partition}"));
                    failure = Some(Error::Refused { place, action, code, detail: None });
                }
                Err(_) => {}
            }
        }
        let probes = shares
            .into_iter()
            .map(|(broker, share)| BrokerMeasurement::new(source, broker, isolation, echo_counter).run(share));
        for findings in join_all(probes).await {
            self.known.extend(findings.known);
            failure = failure.or(findings.failure);
            if let Some(error) = findings.unread.filter(|_| !std::mem::replace(&mut self.has_warned, true)) {
                tracing::warn!("lag in seconds is unknown, and markers count as lag, wherever this recurs: {error}");
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Keeps the last readings of `copies` alone, or takes their tasks' where those are newer.
    pub fn fall_back(&mut self, copies: &BTreeMap<TopicPartition, Copied>) {
        self.known.retain(|partition, _| copies.contains_key(partition));
        for (partition, own) in copies.iter().filter_map(|(partition, it)| Some((partition, it.own_reading()?))) {
            let reading = &mut self.known.entry(partition.clone()).or_default().reading;
            if reading.is_none_or(|last| last.at <= own.at) {
                *reading = Some(own);
            }
        }
    }

    pub fn reading(&self, partition: &TopicPartition) -> Option<LagReading> {
        self.known.get(partition)?.reading
    }

    /// A hidden topic keeps those that it had, and has at least one, so that it cannot pass for measured.
    pub fn partitions_of(&self, topic: &Arc<str>, listing: &Metadata) -> Vec<TopicPartition> {
        let partitions = (0..).map(|number| TopicPartition::new(topic.clone(), number));
        match listing.topics.get(topic) {
            Some(listed) if is_hidden(listed) => {
                partitions.take_while(|it| it.partition == 0 || self.known.contains_key(it)).collect()
            }
            listed => partitions.take(listed.map_or(0, |listed| listed.partitions.len())).collect(),
        }
    }

    /// Those of the last measurement.
    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.known.keys()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ID: Option<TopicId> = Some(TopicId::from_u128(1));
    const OTHER_ID: Option<TopicId> = Some(TopicId::from_u128(2));

    fn at(next: i64, topic_id: Option<TopicId>) -> Copied {
        Copied { topic_id, ..CopyPosition::At(next).into() }
    }

    #[test]
    fn a_position_counts_only_in_the_log_that_it_was_true_of() {
        let resumes = |copied: Copied| copied.resumes_at(ID, 10, 50);
        assert_eq!(resumes(at(30, ID)), Some(30));
        assert_eq!(resumes(at(3, None)), Some(10));
        assert_eq!(resumes(at(30, OTHER_ID)), Some(10));
        assert_eq!(resumes(at(90, None)), Some(10));
        assert_eq!(resumes(at(90, ID)), None);
        assert_eq!(resumes(CopyPosition::NeverCopied.into()), Some(10));
        assert_eq!(resumes(CopyPosition::Unknown.into()), None);
    }

    #[test]
    fn without_the_source_the_newer_of_two_readings_stands() {
        let partition = TopicPartition::new("t", 0);
        let seen =
            |end, when| BTreeMap::from([(partition.clone(), Copied { seen_end: Some((end, when)), ..at(5, ID) })]);
        let mut gauge = LagMeter::default();
        gauge.fall_back(&seen(9, 2000));
        gauge.fall_back(&seen(6, 1000));
        assert_eq!(
            gauge.reading(&partition).map(|it| (it.lag(), it.lag_seconds(), it.at)),
            Some((Some(4), None, 2000))
        );
    }

    #[test]
    fn a_record_with_no_usable_timestamp_ages_from_when_it_was_first_seen() {
        let mut known = PartitionReadings::default();
        let mut seconds = |position, at, waiting_since| {
            known.reading = Some(LagReading { position: Some(position), end: 9, at, waiting_since, echoes: 0 });
            known.bound_wait();
            known.reading.unwrap().lag_seconds()
        };
        assert_eq!([seconds(5, 1000, None), seconds(5, 3000, None)], [None, Some(2.0)]);
        assert_eq!([seconds(5, 4000, Some(i64::MAX)), seconds(5, 5000, Some(0))], [Some(3.0), Some(5.0)]);
        assert_eq!([seconds(6, 6000, Some(5500)), seconds(9, 7000, None)], [Some(0.5), Some(0.0)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lag_is_never_negative_nor_more_than_the_log(next in any::<i64>(), start in 0..99_i64, end in 0..99_i64, id in 0..3_usize) {
            let position = at(next, [None, ID, OTHER_ID][id]).resumes_at(ID, start, end);
            prop_assert!(position.map_or(next > end, |position| (start.min(end)..=end).contains(&position)));
        }
    }
}
