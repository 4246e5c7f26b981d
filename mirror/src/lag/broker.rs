//! Measures the partitions of one broker, so that a silent broker costs only its own.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tain_kafka::admin::OffsetAt;
use tain_kafka::reader::{self, Fetch, PartitionFetch};
use tain_kafka::settings::Isolation;
use tain_kafka::{BrokerId, Client, Error, ErrorCode, TopicPartition, epoch_millis};

use super::ahead::{Ahead, Pass, Then};
use super::echoes::EchoCounter;
use super::{Copied, LagReading, PartitionReadings, patiently};

/// A broker sends no part of a batch, so this has to hold a usual one. It grows where it does not.
const FIRST_FETCH_BYTES: usize = 32 << 10;
const REQUEST_BYTES: usize = 8 << 20;
/// One measurement reads no more and no longer than this from a broker. The next goes on from there.
const READ_BYTES: usize = 32 << 20;
const READ_TIME: Duration = Duration::from_secs(2);
/// For a partition that quick fetches have brought nothing. Kafka 3.6 and 3.7 give tiered storage no more than this.
const REMOTE_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct BrokerReadings {
    pub known: BTreeMap<TopicPartition, PartitionReadings>,
    /// Why some partition has no new reading.
    pub failure: Option<Error>,
    /// Why what lies past some position could not be read.
    pub unread: Option<Error>,
}

pub(super) struct BrokerMeasurement<'a> {
    source: &'a Client,
    broker: BrokerId,
    isolation: Isolation,
    echo_counter: Option<&'a EchoCounter>,
    bytes_read: usize,
    findings: BrokerReadings,
}

/// A partition, and how much of it to fetch.
type Look = (TopicPartition, usize);

impl<'a> BrokerMeasurement<'a> {
    pub fn new(
        source: &'a Client,
        broker: BrokerId,
        isolation: Isolation,
        echo_counter: Option<&'a EchoCounter>,
    ) -> Self {
        Self { source, broker, isolation, echo_counter, bytes_read: 0, findings: BrokerReadings::default() }
    }

    /// `share` is in order.
    pub async fn run(mut self, share: Vec<(TopicPartition, Copied, PartitionReadings)>) -> BrokerReadings {
        let partitions: Vec<_> = share.iter().map(|(partition, ..)| partition.clone()).collect();
        let ends = self.offsets(&partitions, OffsetAt::Latest).await;
        let at = epoch_millis();
        let is_behind = |(partition, copied, known): &&(TopicPartition, Copied, PartitionReadings)| {
            ends.get(partition)
                .is_some_and(|end| copied.resumes_at(known.topic_id, 0, *end).is_some_and(|it| it < *end))
        };
        let behind: Vec<_> = share.iter().filter(is_behind).map(|(partition, ..)| partition.clone()).collect();
        let starts = self.offsets(&behind, OffsetAt::Earliest).await;

        let mut looks = Vec::new();
        for (partition, copied, mut known) in share {
            let start = if behind.binary_search(&partition).is_ok() { starts.get(&partition) } else { Some(&0) };
            let (Some(&start), Some(&end)) = (start, ends.get(&partition)) else { continue };
            let position = copied.resumes_at(known.topic_id, start, end);
            known.reading = Some(LagReading { position, end, at, waiting_since: copied.recent_timestamp, echoes: 0 });
            let unexplained = position.filter(|_| copied.recent_timestamp.is_none());
            known.ahead = unexplained.map(|position| Ahead::of(position, end, known.ahead));
            if let Some(ahead) = known.ahead.filter(|ahead| ahead.wants_fetch(end)) {
                looks.push((end - ahead.clear_to, partition.clone()));
            }
            self.findings.known.insert(partition, known);
        }
        // A small lag is the likeliest to be nothing but a marker, and the cheapest to read.
        looks.sort();
        let looks = looks.into_iter().map(|(_, partition)| (partition, FIRST_FETCH_BYTES)).collect();
        if let Ok(Err(error)) = tokio::time::timeout(READ_TIME, self.look_ahead(looks)).await {
            self.findings.unread = Some(error);
        }
        for (partition, PartitionReadings { reading, ahead, .. }) in &mut self.findings.known {
            let Some(reading) = reading else { continue };
            if let Some(ahead) = ahead {
                (reading.position, reading.waiting_since) = (Some(ahead.clear_to), ahead.timestamp());
            }
            if let (Some(echo_counter), Some(position)) =
                (self.echo_counter, reading.position.filter(|it| *it < reading.end))
            {
                reading.echoes = echo_counter.count(partition, position..reading.end);
            }
        }
        self.findings.known.values_mut().for_each(PartitionReadings::bound_wait);
        self.findings
    }

    async fn offsets(&mut self, partitions: &[TopicPartition], at: OffsetAt) -> BTreeMap<TopicPartition, i64> {
        let asked = self.source.list_offsets_on(self.broker, partitions, at, Isolation::ReadUncommitted);
        let mut offsets = BTreeMap::new();
        match patiently(self.source, asked).await {
            Ok(outcomes) => outcomes.into_iter().for_each(|(partition, outcome)| match outcome {
                Ok(listed) => offsets.extend((listed.offset >= 0).then_some((partition, listed.offset))),
                Err(error) => self.findings.failure = Some(error),
            }),
            Err(error) => self.findings.failure = Some(error),
        }
        offsets
    }

    async fn look_ahead(&mut self, looks: VecDeque<Look>) -> Result<(), Error> {
        let undecided = self.pass(looks, Pass::AsTheCopy).await?;
        self.pass(undecided, Pass::IntoTransactions).await.map(drop)
    }

    /// Returns the partitions that an open transaction holds back.
    async fn pass(&mut self, mut looks: VecDeque<Look>, pass: Pass) -> Result<VecDeque<Look>, Error> {
        let isolation = if pass == Pass::AsTheCopy { self.isolation } else { Isolation::ReadUncommitted };
        let mut undecided = VecDeque::new();
        while !looks.is_empty() && self.bytes_read < READ_BYTES {
            let mut room = REQUEST_BYTES;
            let mut asked = BTreeMap::new();
            while let Some((partition, bytes)) = looks.pop_front_if(|(_, bytes)| *bytes <= room) {
                room -= bytes;
                asked.insert(partition, bytes);
            }
            // The reply to a throttled fetch lists no partition, which leaves those to the next measurement.
            for reply in self.fetch(&asked, isolation).await? {
                self.bytes_read += reply.batches.len();
                let partition = TopicPartition::new(reply.topic.clone(), reply.partition);
                let (Some(bytes), Some(PartitionReadings { reading: Some(reading), ahead: Some(ahead), .. })) =
                    (asked.remove(&partition), self.findings.known.get_mut(&partition))
                else {
                    continue;
                };
                let echoes = self.echo_counter.map(|echo_counter| echo_counter.echoes(&partition)).unwrap_or_default();
                match reply.error {
                    // The leader or the log's start has moved since the offsets were listed.
                    Some(code) if code.is_retriable() || code == ErrorCode::OFFSET_OUT_OF_RANGE => {}
                    Some(code) => {
                        let (place, action) = (self.source.alias().to_owned(), format!("read {partition}"));
                        self.findings.unread = Some(Error::Refused { place, action, code, detail: None });
                    }
                    None => match ahead.take(&reply, reading.end, pass, &echoes) {
                        Then::Done => {}
                        // Alone in its request, it was sent a first batch of any size if there was one.
                        Then::FetchMore if bytes == REQUEST_BYTES && reply.batches.is_empty() => {
                            let unread = ahead.clear_to..reply.bounds.readable_end(isolation).min(reading.end);
                            if self.source.is_compacted_away(&partition, unread.clone()).await? {
                                ahead.pass_gap(unread.end);
                            } else {
                                self.findings.unread = Some(self.source.withheld(&partition, unread));
                            }
                        }
                        Then::FetchMore => looks.push_back((partition, (bytes * 4).min(REQUEST_BYTES))),
                        Then::LookIntoTransactions => undecided.push_back((partition, FIRST_FETCH_BYTES)),
                    },
                }
            }
        }
        Ok(undecided)
    }

    async fn fetch(
        &self,
        asked: &BTreeMap<TopicPartition, usize>,
        isolation: Isolation,
    ) -> Result<Vec<reader::PartitionReply>, Error> {
        let one = |(partition, bytes): (&TopicPartition, &usize)| {
            let position = reader::Position::at(self.findings.known.get(partition)?.ahead?.clear_to);
            Some(PartitionFetch {
                partition: partition.clone(),
                topic_id: None,
                position,
                leader_epoch: -1,
                max_bytes: *bytes,
            })
        };
        let max_wait = if asked.values().eq([&REQUEST_BYTES]) { REMOTE_WAIT } else { Duration::ZERO };
        let partitions = asked.iter().filter_map(one).collect();
        let fetch = Fetch { partitions, max_wait, ..Fetch::new(self.broker, isolation, REQUEST_BYTES) };
        let connection = self.source.connection(self.broker).await?;
        Ok(fetch.send(&connection, self.source.settings().request_timeout, None).await?.partitions)
    }
}
