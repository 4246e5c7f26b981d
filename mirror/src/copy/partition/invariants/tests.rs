//! Each test breaks one thing inside a copier that works, and sees that it blocks instead of writing.

use std::sync::Arc;

use bytes::Bytes;
use tain_connector::{AssignmentStamp, Unchanged};
use tain_kafka::batch::{BatchBuilder, Codec, Header};
use tain_kafka::reader::{LogBounds, Position, ReadEvent};
use tain_kafka::writer::{BatchReply, Produce, ProduceReply, Receipt, WriteEvent};
use tain_kafka::{Budget, ClientSettings, Metadata, PartitionMetadata, TopicMetadata, TopicPartition};
use uuid::Uuid;

use super::*;
use crate::copy::batches::FetchedBatches;
use crate::copy::copier::Copier;
use crate::copy::open::{OpenResults, OpenedPartition};
use crate::copy::partition::PartitionCopy;
use crate::copy::task::{Command, CopySettings, Event};
use crate::flow::Side;
use crate::flow::tests::props;
use crate::state::map::{Claim, Run};

const PRODUCER: Producer = Producer { id: 7, epoch: 1 };
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

struct Bench {
    copier: Copier,
    now: Instant,
}

fn partition() -> TopicPartition {
    TopicPartition::new("t", 0)
}

fn metadata(topic: &str) -> Metadata {
    let partitions = vec![PartitionMetadata { leader: Some(0), leader_epoch: 0, replicas: 1 }];
    Metadata {
        topics: [(topic.into(), TopicMetadata { id: None, error: None, partitions })].into(),
        ..Metadata::default()
    }
}

/// Ten records.
fn batch(base_offset: i64) -> Bytes {
    let mut builder = BatchBuilder::default();
    (0..10).for_each(|_| builder.push_fields(0, None, Some(b"value"), std::iter::empty()));
    let batch = builder.build(Codec::None, None).unwrap();
    let header = Header { base_offset, ..batch.header(Producer::ANONYMOUS, -1) };
    [&header.encode(&batch.payload), &batch.payload[..]].concat().into()
}

impl Bench {
    /// Offsets 0 to 9 are acknowledged, and not yet committed.
    fn copying() -> Self {
        let now = Instant::now();
        let ClientSettings { consumer, producer, .. } =
            ClientSettings::parse(&props(&[("bootstrap.servers", "model:1")])).unwrap();
        let (pipeline, budget, commit_interval) = (Arc::new(Unchanged), Budget::new(1 << 20), COMMIT_INTERVAL);
        let settings =
            CopySettings { consumer, producer, pipeline, budget, commit_interval, sync_lag: None, transactions: None };
        let mut bench = Self { copier: Copier::new(settings, now), now };
        bench.copier.assign(&[partition()], |topic| format!("A.{topic}"), now).unwrap();
        bench.poll();
        bench.open();
        bench.fetch(0);
        let [request] = bench.writes().try_into().ok().unwrap();
        let stored = BatchReply { offset: Some(0), ..BatchReply::default() };
        let reply = ProduceReply { batches: vec![stored], ..ProduceReply::default() };
        bench.copier.handle(Event::Produced(request.broker, request.id, Ok(reply)), now);
        assert_eq!(bench.progress().position.offset, 10);
        bench
    }

    fn open(&mut self) {
        let claim = Some(Claim::new(1, Uuid::nil(), PRODUCER, false, AssignmentStamp::default(), 0));
        let progress = CopyProgress { claim, target_offset: Some(0), ..CopyProgress::at(Position::at(0)) };
        let (bounds, max_bytes, compare_until, incidents, loss, echoes) = Default::default();
        let opened = OpenedPartition {
            progress,
            producer: PRODUCER,
            bounds,
            max_bytes,
            compare_until,
            is_stored: true,
            incidents,
            loss,
            echoes,
            equal_offsets: None,
        };
        let metadata = vec![(Side::Source, metadata("t")), (Side::Target, metadata("A.t"))];
        self.copier
            .handle(Event::Opened(OpenResults { metadata, outcomes: [(partition(), Ok(opened))].into() }), self.now);
    }

    fn copy(&mut self) -> &mut PartitionCopy {
        self.copier.parts(&partition()).0
    }

    fn progress(&mut self) -> &mut CopyProgress {
        self.copy().progress.as_mut().unwrap()
    }

    fn fetch(&mut self, from: i64) {
        let bounds = LogBounds { start: 0, stable: 100, end: 100 };
        let (offsets, is_verified) = (from..from + 1, false);
        let fetched = ReadEvent::Fetched { offsets, is_verified, batches: batch(from), aborted: Vec::new(), bounds };
        let (copy, task) = self.copier.parts(&partition());
        copy.on_read(fetched, task, self.now);
    }

    fn poll(&mut self) -> Vec<Command> {
        self.copier.poll(self.now, true, true)
    }

    fn writes(&mut self) -> Vec<Produce> {
        self.poll()
            .into_iter()
            .filter_map(|it| if let Command::Produce(request) = it { Some(request) } else { None })
            .collect()
    }

    fn outgoing(&mut self, from: i64) -> OutgoingBatch {
        let (copy, task) = self.copier.parts(&partition());
        FetchedBatches::new(batch(from), from, Vec::new()).prepare(&copy.rules(task, usize::MAX)).batches.remove(0)
    }

    #[track_caller]
    fn assert_blocked_by(&mut self, violation: &Violation) {
        self.now += COMMIT_INTERVAL * 2;
        let acts = |it: &Command| matches!(it, Command::Produce(_) | Command::Commit(_) | Command::Open { .. });
        assert!(!self.poll().iter().any(acts));
        let [(_, blockage)] = self.copier.blockages(self.now).try_into().unwrap();
        assert!(
            blockage.kind == ProblemKind::BrokenInvariant && blockage.cause.ends_with(&violation.to_string()),
            "{blockage:?}"
        );
    }
}

#[test]
fn a_sound_partition_writes_and_commits() {
    let mut bench = Bench::copying();
    bench.fetch(10);
    assert_eq!(bench.writes().len(), 1);
    bench.now += COMMIT_INTERVAL;
    assert!(
        bench
            .poll()
            .iter()
            .any(|it| matches!(it, Command::Commit(entries) if entries[0].progress.position.offset == 10))
    );
    assert_eq!(bench.copier.blockages(bench.now), []);
}

#[test]
fn a_fetch_that_leaves_a_gap_blocks_until_the_partition_is_opened_from_its_last_commit() {
    let mut bench = Bench::copying();
    bench.fetch(20);
    bench.assert_blocked_by(&Violation::FetchOutOfPlace { from: 20, expected: 10 });

    bench.now += RETRY_AFTER;
    assert!(bench.poll().iter().any(|it| matches!(it, Command::Open { .. })));
    bench.open();
    bench.fetch(0);
    assert_eq!(bench.writes().len(), 1);
}

#[test]
fn a_batch_that_goes_back_blocks() {
    let mut bench = Bench::copying();
    bench.copy().phase.open_mut().unwrap().prepared = Position::at(5);
    bench.fetch(5);
    bench.assert_blocked_by(&Violation::BatchOutOfOrder(5));
}

#[test]
fn a_batch_with_other_records_than_its_offsets_say_is_not_sent() {
    let mut bench = Bench::copying();
    let (mut outgoing, progress) = (bench.outgoing(10), bench.progress().clone());
    outgoing.batch.count -= 1;
    assert_eq!(bench.copy().invariants.sending(&[outgoing], &progress), Err(Violation::BatchOutOfOrder(10)));
}

#[test]
fn an_acknowledgement_that_overtakes_another_blocks() {
    let mut bench = Bench::copying();
    [10, 20].into_iter().for_each(|from| bench.fetch(from));
    let receipt =
        Receipt { offset: Some(10), log_start: 0, bytes: 1, producer: PRODUCER, sequence: 20, leader_epoch: 0 };
    let acknowledged = WriteEvent::Acknowledged { tag: bench.outgoing(20).source_offsets, receipt };
    let (copy, task) = bench.copier.parts(&partition());
    copy.on_write(acknowledged, task, bench.now);
    bench.assert_blocked_by(&Violation::AcknowledgedOutOfOrder(20));
}

#[test]
fn a_position_past_an_unacknowledged_record_is_not_stored() {
    let mut bench = Bench::copying();
    bench.fetch(10);
    assert_eq!(bench.writes().len(), 1);
    bench.progress().passed(Position::at(20));
    bench.assert_blocked_by(&Violation::PositionAhead { position: 20, unacknowledged: 10 });
}

#[test]
fn a_map_that_does_not_rise_or_ends_early_is_not_stored() {
    let mut bench = Bench::copying();
    bench.progress().map.runs.cut_source(4);
    bench.assert_blocked_by(&Violation::MapBehind(9));

    let mut bench = Bench::copying();
    bench.progress().map.runs.copy(Run { scanned_from: 30, source: 20, target: 10, len: 1 });
    bench.assert_blocked_by(&Violation::RunsOutOfOrder);
}

#[test]
fn nothing_is_written_under_a_released_claim_or_another_producers() {
    let breaks: [fn(&mut Claim); 2] = [|claim| claim.released = true, |claim| claim.producer_epoch += 1];
    for break_claim in breaks {
        let mut bench = Bench::copying();
        break_claim(bench.progress().claim.as_mut().unwrap());
        bench.fetch(10);
        bench.assert_blocked_by(&Violation::Unclaimed);
    }
}

#[test]
fn a_write_without_a_lease_or_a_fresh_map_is_withheld() {
    for (leased, informed) in [(false, true), (true, false)] {
        let mut bench = Bench::copying();
        bench.fetch(10);
        bench.copier.parts(&partition()).1.commands = bench.writes().into_iter().map(Command::Produce).collect();
        assert!(!bench.copier.poll(bench.now, leased, informed).iter().any(|it| matches!(it, Command::Produce(_))));
        bench.assert_blocked_by(&Violation::Unauthorized);
    }
}
