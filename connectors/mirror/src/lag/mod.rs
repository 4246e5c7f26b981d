//! How far a copy is behind its source, whoever makes the copy and whether or not it runs.
//!
//! The caller says where the copy stands, and a [`Gauge`] then asks the source. In that order, a
//! position past the source's end can only mean that the log is not the one that was copied.

mod ahead;
mod backflow;
mod probe;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tain_connector::{Progress, SourcePartition, StoredOffset};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, Metadata, TopicId, TopicPartition};

use self::ahead::Ahead;
pub use self::backflow::Backflow;
use self::probe::Probe;
use crate::formats::positions;
use crate::metrics::seconds_between;
use crate::offset_map::Provenance;

/// For each step. A scrape gives up after ten seconds, and must get the last figures before that.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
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
    pub position: Position,
    topic_id: Option<TopicId>,
    recent_timestamp: Option<i64>,
    seen_end: Option<(i64, i64)>,
}

impl From<Position> for Copied {
    fn from(position: Position) -> Self {
        Self { position, ..Self::default() }
    }
}

impl Copied {
    /// `None` until the task has opened the partition.
    pub fn live(progress: &Progress) -> Option<Self> {
        let Progress { position, source_id, recent_timestamp, seen_end, .. } = *progress;
        Some(Self { position: Position::At(position?), topic_id: source_id, recent_timestamp, seen_end })
    }

    /// Reads a source connector's entry in an offsets topic, which also names the source's alias.
    pub fn stored<'a>(key: &'a SourcePartition, offset: &StoredOffset) -> Option<(&'a str, TopicPartition, Self)> {
        let text = |field| key.get(field).and_then(Value::as_str);
        let number = key.get("partition")?.as_i64()?.try_into().ok()?;
        let last = positions::last_copied(&offset.fields);
        let provenance = offset.provenance.as_ref().and_then(|bytes| Provenance::decode(bytes).ok().flatten());
        let copied = Self {
            position: last.map_or(Position::NeverCopied, |last| Position::At(last.saturating_add(1))),
            topic_id: provenance.and_then(|provenance| provenance.source_id),
            ..Self::default()
        };
        Some((text("cluster")?, TopicPartition::new(text("topic")?, number), copied))
    }

    /// Where copying goes on in the log of `topic_id`, which reaches from `start` to `end`.
    fn resumes_at(&self, topic_id: Option<TopicId>, start: i64, end: i64) -> Option<i64> {
        let is_same_topic = self.topic_id.zip(topic_id).map(|(then, now)| then == now);
        match self.position {
            Position::Unknown => None,
            Position::At(next) if is_same_topic.unwrap_or(next <= end) => Some(next.max(start).min(end)),
            Position::At(_) | Position::NeverCopied => Some(start.min(end)),
        }
    }

    /// What the task knew at its last fetch, for when the source no longer answers.
    fn own_reading(&self) -> Option<Reading> {
        let (Position::At(next), Some((end, at))) = (self.position, self.seen_end) else { return None };
        Some(Reading { position: Some(next), end: end.max(next), at, waiting_since: self.recent_timestamp, echoes: 0 })
    }
}

/// One partition at one moment. Times are in milliseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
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

impl Reading {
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
pub struct Gauge {
    known: HashMap<TopicPartition, Known>,
    has_warned: bool,
}

#[derive(Clone, Copy, Default)]
struct Known {
    topic_id: Option<TopicId>,
    reading: Option<Reading>,
    ahead: Option<Ahead>,
}

/// Every topic that the source shows.
pub async fn list(source: &Client) -> Result<Metadata, Error> {
    patiently(source, source.metadata(None)).await
}

async fn patiently<T>(source: &Client, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(PATIENCE, call).await.unwrap_or_else(|_| {
        let cause = format!("no answer within {} seconds", PATIENCE.as_secs());
        Err(Error::Unreachable { place: source.alias().to_owned(), cause })
    })
}

impl Gauge {
    /// Takes a new reading of each of `copies`, and forgets other partitions. One that cannot be
    /// measured keeps its last reading, and the first such failure is returned.
    ///
    /// `isolation` says whether the copy leaves aborted records out, and `backflow` which records are echoes.
    pub async fn measure(
        &mut self,
        source: &Client,
        isolation: Isolation,
        backflow: Option<&Backflow>,
        listing: &Metadata,
        copies: &BTreeMap<TopicPartition, Copied>,
    ) -> Result<(), Error> {
        self.fall_back(copies);
        let (mut shares, mut failure) = (BTreeMap::<_, Vec<_>>::new(), None);
        for (partition, copied) in copies {
            let (known, topic_id) =
                (self.known.entry(partition.clone()).or_default(), listing.topic_id(&partition.topic));
            if std::mem::replace(&mut known.topic_id, topic_id) != topic_id {
                known.ahead = None;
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
        let probes =
            shares.into_iter().map(|(broker, share)| Probe::new(source, broker, isolation, backflow).run(share));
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

    pub fn reading(&self, partition: &TopicPartition) -> Option<Reading> {
        self.known.get(partition)?.reading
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
        Copied { topic_id, ..Position::At(next).into() }
    }

    #[test]
    fn a_position_counts_only_in_the_log_that_it_was_true_of() {
        let resumes = |copied: Copied| copied.resumes_at(ID, 10, 50);
        assert_eq!(resumes(at(30, ID)), Some(30));
        assert_eq!(resumes(at(3, None)), Some(10));
        assert_eq!(resumes(at(30, OTHER_ID)), Some(10));
        assert_eq!(resumes(at(90, None)), Some(10));
        assert_eq!(resumes(at(90, ID)), Some(50));
        assert_eq!(resumes(Position::NeverCopied.into()), Some(10));
        assert_eq!(resumes(Position::Unknown.into()), None);
    }

    #[test]
    fn without_the_source_the_newer_of_two_readings_stands() {
        let partition = TopicPartition::new("t", 0);
        let seen =
            |end, when| BTreeMap::from([(partition.clone(), Copied { seen_end: Some((end, when)), ..at(5, ID) })]);
        let mut gauge = Gauge::default();
        gauge.fall_back(&seen(9, 2000));
        gauge.fall_back(&seen(6, 1000));
        assert_eq!(
            gauge.reading(&partition).map(|it| (it.lag(), it.lag_seconds(), it.at)),
            Some((Some(4), None, 2000))
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lag_is_never_negative_nor_more_than_the_log(next in any::<i64>(), start in 0..99_i64, end in 0..99_i64, id in 0..3_usize) {
            let position = at(next, [None, ID, OTHER_ID][id]).resumes_at(ID, start, end).unwrap();
            prop_assert!((start.min(end)..=end).contains(&position));
        }
    }
}
