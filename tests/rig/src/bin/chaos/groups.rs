//! Consumers on a flow's source, which commit their leader epochs: one that follows the traffic, and more and more
//! that stop somewhere and stay there.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Message, Offset, TopicPartitionList};
use tain_rig::{Flow, Record, discard, eventually};

use crate::Dice;
use crate::journal::now;
use crate::stage::{IMPATIENT, PARTITIONS, Stage, Topic};

const POLL: Duration = Duration::from_millis(200);
/// A group that is being parked commits what it has by then, since a broker may be down.
const PATIENCE: Duration = Duration::from_secs(3);
/// A librdkafka consumer may stop answering commits for good, after a broker has died.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(60);

/// A group, a topic and a partition.
pub type Seat = (String, Topic, usize);

/// A consumer reads in order. So its last record says what it has read: the log up to there, as it was then.
#[derive(Clone)]
pub struct Commit {
    pub last_read: Record,
    /// When the commit was sent.
    pub time: i64,
}

/// Every commit that a consumer has made, oldest first.
#[derive(Default)]
pub struct Commits(Mutex<BTreeMap<Seat, Vec<Commit>>>);

impl Commits {
    pub fn on(&self, alias: &str) -> BTreeMap<Seat, Vec<Commit>> {
        let mut commits = self.0.lock().unwrap().clone();
        commits.retain(|(group, ..), _| lives_on(alias, group));
        commits
    }
}

/// Whether the group commits on this cluster. On the other one, every commit of it is Tain's.
pub fn lives_on(alias: &str, group: &str) -> bool {
    group.starts_with(alias)
}

struct Consumer<'a> {
    client: Arc<BaseConsumer>,
    group: String,
    /// The last record of each partition, if it is not committed yet.
    uncommitted: BTreeMap<Seat, Record>,
    commits: &'a Commits,
}

impl<'a> Consumer<'a> {
    /// `start` picks each partition's first offset, given where its log starts and ends.
    fn new(stage: &'a Stage, flow: &Flow, name: &str, mut start: impl FnMut(i64, i64) -> i64) -> Self {
        let (group, mut partitions) = (format!("{}-{name}", flow.source_alias), TopicPartitionList::new());
        for &topic in Topic::of(flow) {
            for ((partition, end), head) in (0..).zip(flow.source.end_offsets(topic.name())).zip(stage.heads.of(topic))
            {
                let offset = start(head, end).max(head);
                partitions
                    .add_partition_offset(topic.name(), partition, Offset::Offset(offset))
                    .expect("list a partition");
                // librdkafka commits past markers and aborted records, even if it has read no record before them.
                if topic == Topic::Transactional && offset > 0 {
                    let began = Commit {
                        last_read: Record { offset: offset - 1, partition, ..Record::default() },
                        time: now(),
                    };
                    stage.commits.0.lock().unwrap().insert((group.clone(), topic, partition as usize), vec![began]);
                }
            }
        }
        let client = flow.source.consumer(&group, &[&IMPATIENT[..], &[("fetch.wait.max.ms", "500")]].concat());
        client.assign(&partitions).expect("assign partitions");
        Self { client: client.into(), group, uncommitted: BTreeMap::new(), commits: &stage.commits }
    }

    /// librdkafka recovers from errors by itself, and goes back to where a log was cut.
    fn read(&mut self) -> Option<Seat> {
        let message = self.client.poll(POLL)?.ok()?;
        let record = Record::from(&message);
        let seat = (self.group.clone(), Topic::named(message.topic())?, record.partition as usize);
        self.uncommitted.insert(seat.clone(), record);
        Some(seat)
    }

    /// Whether the consumer still answers.
    fn commit(&mut self) -> bool {
        if self.uncommitted.is_empty() {
            return true;
        }
        let (mut commits, time) = (self.commits.0.lock().unwrap(), now());
        for (seat, last_read) in std::mem::take(&mut self.uncommitted) {
            commits.entry(seat).or_default().push(Commit { last_read, time });
        }
        drop(commits);
        eventually(&format!("{} to commit", self.group), || {
            let (client, (answer, answered)) = (self.client.clone(), mpsc::channel());
            thread::spawn(move || answer.send(client.commit_consumer_state(CommitMode::Sync)));
            match answered.recv_timeout(COMMIT_TIMEOUT) {
                Err(_) => Ok(false),
                // Going back after a truncation has voided the position.
                Ok(Err(error)) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::NoOffset) => Ok(true),
                Ok(outcome) => outcome.map(|()| true),
            }
        })
    }

    /// Reads a record of each partition, and commits.
    fn park(mut self, flow: &Flow) {
        let began = Instant::now();
        while self.uncommitted.len() < Topic::of(flow).len() * PARTITIONS && began.elapsed() < PATIENCE {
            if let Some((_, topic, partition)) = self.read() {
                let mut done = TopicPartitionList::new();
                done.add_partition(topic.name(), partition as i32);
                self.client.pause(&done).expect("pause a partition");
            }
        }
        self.commit();
        discard(self.client);
    }
}

pub fn follow(stage: &Stage, flow: &Flow, mut dice: Dice) {
    let mut consumer = Consumer::new(stage, flow, "following", |head, _| head);
    while !dice.is_over() {
        let until = Instant::now() + Duration::from_millis(dice.random.u64(1000..5000));
        while Instant::now() < until {
            consumer.read();
        }
        if !consumer.commit() {
            stage.journal.note(format_args!("the consumer of {} hangs, and a new group follows", consumer.group));
            let next = Consumer::new(stage, flow, &format!("following-{}", now()), |head, _| head);
            discard(std::mem::replace(&mut consumer, next).client);
        }
    }
    discard(consumer.client);
}

pub fn park(stage: &Stage, flow: &Flow, mut dice: Dice) {
    while dice.pause(20_000..40_000) {
        Consumer::new(stage, flow, &format!("parked-{}", now()), |head, end| dice.random.i64(head..=end.max(head)))
            .park(flow);
    }
}

/// Leaves a group on the newest records, which an election is about to take.
pub fn park_at_the_end(stage: &Stage, flow: &Flow, dice: &mut Dice) {
    Consumer::new(stage, flow, &format!("stranded-{}", now()), |_, end| end - dice.random.i64(1..10)).park(flow);
    // Often enough for a round of checkpoints to see the commit before the election.
    dice.pause(0..6000);
}
