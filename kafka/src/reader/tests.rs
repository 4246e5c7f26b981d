//! A reader of one partition, against made-up replies.

use super::*;
use crate::{ClientSettings, PartitionMetadata, TopicMetadata};

const LEADER: BrokerId = 1;
const FOLLOWER: BrokerId = 2;

struct Bench {
    reader: Reader,
    metadata: Metadata,
    partition: TopicPartition,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        let props =
            [("bootstrap.servers", "b:1"), ("client.rack", "near")].map(|(key, value)| (key.into(), value.into()));
        let reader = Reader::new(ClientSettings::parse(&props.into()).unwrap().consumer, Budget::new(1 << 20));
        let partitions = vec![PartitionMetadata { leader: Some(LEADER), leader_epoch: 0, replicas: 2 }];
        let topics = [("t".into(), TopicMetadata { partitions, ..TopicMetadata::default() })].into();
        let (metadata, partition) = (Metadata { topics, ..Metadata::default() }, TopicPartition::new("t", 0));
        let mut bench = Self { reader, metadata, partition, now: Instant::now() };
        bench.assign();
        bench
    }

    fn assign(&mut self) {
        self.reader.assign(&self.partition, Position::at(5), None, &self.metadata);
    }

    fn fetch(&mut self) -> Option<Fetch> {
        self.reader.poll(self.now, usize::MAX).pop().map(|(fetch, _)| fetch)
    }

    fn answer(&mut self, broker: BrokerId, throttle: Duration, partition: PartitionReply) -> Vec<ReadEvent> {
        let reply =
            FetchReply { throttle, session_id: 9, partitions: vec![PartitionReply { topic: "t".into(), ..partition }] };
        self.reader.on_reply(broker, Ok(reply), self.now).into_iter().map(|(_, event)| event).collect()
    }
}

#[test]
fn a_session_sends_only_changes_until_a_partition_comes_back() {
    let mut bench = Bench::new();
    let shape = |fetch: Fetch| (fetch.session_epoch, fetch.partitions.len());
    assert_eq!(bench.fetch().map(shape), Some((0, 1)));
    bench.answer(LEADER, Duration::ZERO, PartitionReply::default());
    assert_eq!(bench.fetch().map(shape), Some((1, 0)));
    bench.answer(LEADER, Duration::ZERO, PartitionReply::default());
    bench.assign();
    assert_eq!(bench.fetch().map(shape), Some((0, 1)));
}

#[test]
fn a_throttled_broker_is_left_alone_for_as_long_as_it_asks() {
    let (mut bench, throttle) = (Bench::new(), Duration::from_secs(2));
    bench.fetch();
    bench.answer(LEADER, throttle, PartitionReply::default());
    assert_eq!((bench.fetch(), bench.reader.deadline()), (None, Some(bench.now + throttle)));
    bench.now += throttle;
    assert!(bench.fetch().is_some());
}

#[test]
fn after_a_follower_fails_the_leader_is_asked_without_the_rack() {
    let mut bench = Bench::new();
    let route = |fetch: Fetch| (fetch.broker, fetch.rack.is_some());
    assert_eq!(bench.fetch().map(route), Some((LEADER, true)));
    bench.answer(
        LEADER,
        Duration::ZERO,
        PartitionReply { preferred_replica: Some(FOLLOWER), ..PartitionReply::default() },
    );
    assert_eq!(bench.fetch().map(route), Some((FOLLOWER, true)));

    let diverged = PartitionReply { diverged: true, ..PartitionReply::default() };
    assert!(matches!(bench.answer(FOLLOWER, Duration::ZERO, diverged.clone())[..], [ReadEvent::Retrying(_)]));
    bench.reader.on_metadata(&bench.metadata);
    assert_eq!(bench.fetch().map(route), Some((LEADER, false)));
    assert_eq!(bench.answer(LEADER, Duration::ZERO, diverged), [ReadEvent::Invalid]);
}
