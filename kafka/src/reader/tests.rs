//! A reader against made-up replies.

use proptest::prelude::*;

use super::*;
use crate::batch::{BatchBuilder, Codec, Header, Producer};
use crate::{ClientSettings, PartitionMetadata, TopicMetadata};

const LEADER: BrokerId = 1;
const FOLLOWER: BrokerId = 2;
const LINGER: Duration = Duration::from_millis(5);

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
        let reader = Reader::new(ClientSettings::parse(&props.into()).unwrap().consumer, LINGER, Budget::new(1 << 20));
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
    assert_eq!((bench.fetch(), bench.reader.deadline(bench.now)), (None, Some(bench.now + throttle)));
    bench.now += throttle;
    assert!(bench.fetch().is_some());
}

#[test]
fn a_lost_leader_is_reported_also_when_metadata_shows_it_before_a_fetch_does() {
    let mut bench = Bench::new();
    bench.fetch();
    bench.metadata.topics.values_mut().for_each(|topic| topic.partitions[0].leader = None);
    assert!(matches!(bench.reader.on_metadata(&bench.metadata)[..], [(_, ReadEvent::Retrying(_))]));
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

/// Brokers that each lead one partition, and answer a fetch a millisecond after it has a record.
/// `writes` has the brokers that get a record in each millisecond. Gives the times of each broker's fetches, the times
/// at which records were passed on, and how long each of those had taken.
fn gather(linger: Duration, writes: &[Vec<usize>]) -> ([Vec<usize>; 3], Vec<usize>, Vec<usize>) {
    let Bench { mut reader, mut metadata, partition, now: start } = Bench::new();
    reader.remove(&partition);
    reader.linger = Linger::new(linger);
    let led_by = |leader| PartitionMetadata { leader: Some(leader), leader_epoch: 0, replicas: 1 };
    metadata.topics.values_mut().for_each(|topic| topic.partitions = (0..3).map(led_by).collect());
    (0..3).for_each(|number| reader.assign(&TopicPartition::new("t", number), Position::at(0), None, &metadata));
    let (mut logs, mut fetches): ([Vec<usize>; 3], [Vec<usize>; 3]) = Default::default();
    let (mut asked, mut served, mut passed_at, mut delays) = ([false; 3], [0; 3], Vec::new(), Vec::new());
    for millis in 0..writes.len() + 50 {
        let (now, mut events) = (start + Duration::from_millis(millis as u64), Vec::new());
        for broker in (0..3).filter(|it| asked[*it] && served[*it] < logs[*it].len()).collect::<Vec<_>>() {
            let (mut builder, end) = (BatchBuilder::default(), logs[broker].len());
            (served[broker]..end).for_each(|_| builder.push_fields(0, None, None, std::iter::empty()));
            let batch = builder.build(Codec::None, None).unwrap();
            let header = Header { base_offset: served[broker] as i64, ..batch.header(Producer::ANONYMOUS, -1) };
            let partitions = vec![PartitionReply {
                topic: "t".into(),
                partition: broker as i32,
                bounds: LogBounds { start: 0, stable: end as i64, end: end as i64 },
                batches: [&header.encode(&batch.payload)[..], &batch.payload].concat().into(),
                ..PartitionReply::default()
            }];
            (asked[broker], served[broker]) = (false, end);
            let reply = FetchReply { session_id: 9, partitions, ..FetchReply::default() };
            events.extend(reader.on_reply(broker as BrokerId, Ok(reply), now));
        }
        events.extend(reader.gathered(now));
        passed_at.extend(events.first().map(|_| millis));
        for (partition, event) in events {
            let ReadEvent::Fetched { offsets, .. } = event else { panic!("{event:?}") };
            delays.extend(offsets.map(|offset| millis - logs[partition.partition as usize][offset as usize]));
        }
        for (Fetch { broker, .. }, _) in reader.poll(now, usize::MAX) {
            asked[broker as usize] = true;
            fetches[broker as usize].push(millis);
        }
        writes.get(millis).into_iter().flatten().for_each(|broker| logs[*broker].push(millis));
    }
    (fetches, passed_at, delays)
}

#[test]
fn busy_brokers_are_asked_once_in_each_linger_and_their_replies_go_on_together() {
    let (fetches, passed_at, _) = gather(LINGER, &vec![vec![0, 1, 2]; 21]);
    assert_eq!((fetches, passed_at), ([(); 3].map(|()| vec![0, 1, 6, 11, 16, 21, 26]), vec![1, 2, 7, 12, 17, 22]));
}

#[test]
fn a_record_after_a_quiet_spell_does_not_linger() {
    let writes = Vec::from_iter((0..40).map(|millis| Vec::from_iter((millis % 7 == 0).then_some(millis % 3))));
    assert_eq!(gather(LINGER, &writes).2, [1; 6]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn lingering_bounds_both_the_requests_and_the_delay(
        linger in 0..12usize,
        writes in prop::collection::vec(prop::collection::vec(0..3usize, 0..3), 1..80),
    ) {
        let (fetches, passed_at, delays) = gather(Duration::from_millis(linger as u64), &writes);
        prop_assert_eq!(delays.len(), writes.iter().flatten().count());
        prop_assert!(delays.iter().all(|delay| *delay <= 2 * linger + 1), "{delays:?}");
        prop_assert!(fetches.iter().all(|times| times[1..].windows(2).all(|pair| pair[1] - pair[0] >= linger)));
        // Once when a round is complete, and once at its end for brokers that were not in it.
        prop_assert!(passed_at.windows(4).all(|times| times[3] - times[0] >= linger), "{passed_at:?}");
    }
}
