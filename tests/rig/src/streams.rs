//! A real Kafka Streams application, `tests/kafka/CountEvents.java`, with its input and the judge of its state.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::{Cluster, Jars, Jvm, Process, Record, Version, eventually, scratch_dir};

/// Event time runs ten times as fast as the clock, as it does for an application that catches up.
const EVENT_MILLIS: i64 = 20;
const EVENTS_PER_STEP: u64 = 25;
const STEP: Duration = Duration::from_millis(50);
const REPARTITIONS: [&str; 3] = ["users", "halves-left", "halves-right"];

#[derive(Clone, Copy, Debug)]
pub struct StreamsClient {
    pub version: Version,
    /// `classic` or `streams`.
    pub protocol: &'static str,
    pub threads: usize,
}

#[derive(Clone)]
pub struct StreamsApp {
    pub id: String,
    pub input: String,
    partitions: u64,
    /// The number of the next event.
    next: u64,
    /// The time of event 0.
    began: i64,
}

/// A store's counts, by key.
type Counts = BTreeMap<Vec<u8>, i64>;

impl StreamsApp {
    /// Creates its input on `cluster`.
    pub fn new(cluster: &Cluster, id: &str, input: &str, partitions: usize) -> Self {
        cluster.create_topic(input, partitions, &[]);
        let began = SystemTime::now() - Duration::from_hours(3);
        let began = began.duration_since(UNIX_EPOCH).expect("the clock is past 1970").as_millis() as i64;
        Self { id: id.to_owned(), input: input.to_owned(), partitions: partitions as u64, next: 0, began }
    }

    pub fn stand_in(&self, prefix: &str) -> Self {
        Self { id: format!("{prefix}{}", self.id), ..self.clone() }
    }

    pub fn changelog(&self, store: &str) -> String {
        format!("{}-{store}-changelog", self.id)
    }

    pub fn repartition(&self, name: &str) -> String {
        format!("{}-{name}-repartition", self.id)
    }

    /// Runs it under exactly-once, with no local state.
    pub fn start(&self, cluster: &Cluster, client: StreamsClient) -> Process {
        static CLASSES: LazyLock<Mutex<HashMap<Version, PathBuf>>> = LazyLock::new(Mutex::default);
        let jars = Jars::Streams(client.version);
        let compile = || jars.compile("CountEvents.java");
        let classes = CLASSES
            .lock()
            .expect("an earlier compilation failed")
            .entry(client.version)
            .or_insert_with(compile)
            .clone();
        let (mut java, state) = (jars.command_with(&[classes], Jvm::Frugal, "warn"), scratch_dir("state"));
        // RocksDB unpacks its library there, and a killed process leaves it.
        java.arg(format!("-Djava.io.tmpdir={}", state.display())).arg("CountEvents").arg(&self.input).args([
            format!("application.id={}", self.id),
            format!("bootstrap.servers={}", cluster.bootstrap()),
            format!("state.dir={}", state.display()),
            format!("num.stream.threads={}", client.threads),
            format!("group.protocol={}", client.protocol),
        ]);
        java.args(["processing.guarantee=exactly_once_v2", "repartition.purge.interval.ms=2000"]);
        if client.protocol == "classic" {
            java.args(["session.timeout.ms=6000", "heartbeat.interval.ms=500"]);
        }
        Process::start(&self.id, java)
    }

    fn events(&mut self, count: u64, time: impl Fn(u64) -> i64) -> Vec<Record> {
        let numbers: Range<u64> = self.next..self.next + count;
        self.next = numbers.end;
        let event = |number: u64| {
            let record = Record::new(number.to_string()).with_key(format!("key-{}", number % (2 * self.partitions)));
            record.in_partition((number % self.partitions) as i32).with_timestamp(time(number))
        };
        numbers.map(event).collect()
    }

    /// Produces 500 events a second, for as long as `goes_on` says.
    pub fn feed_while(&mut self, cluster: &Cluster, mut goes_on: impl FnMut() -> bool) {
        let (producer, began) = (cluster.producer(&[]), self.began);
        loop {
            producer
                .send(&self.input.clone(), self.events(EVENTS_PER_STEP, |number| began + number as i64 * EVENT_MILLIS));
            if !goes_on() {
                return;
            }
            std::thread::sleep(STEP);
        }
    }

    pub fn feed(&mut self, cluster: &Cluster, time: Duration) {
        let until = Instant::now() + time;
        self.feed_while(cluster, || Instant::now() < until);
    }

    /// Produces events at the latest time that each partition has there, so that stranded ones do not come late.
    pub fn feed_in_place(&mut self, cluster: &Cluster, count: u64) {
        let latest =
            BTreeMap::from_iter(cluster.read(&self.input).iter().map(|it| (it.partition as u64, it.timestamp)));
        let (partitions, began) = (self.partitions, self.began);
        let events =
            self.events(count, |number| latest.get(&(number % partitions)).copied().flatten().unwrap_or(began));
        cluster.produce(&self.input, events);
    }

    /// Whether each of its steps has committed something.
    pub fn has_begun(&self, cluster: &Cluster) -> bool {
        let has_commits = |topic: String| {
            cluster.has_topic(&topic) && cluster.committed(&self.id, &topic).iter().all(Option::is_some)
        };
        REPARTITIONS.into_iter().all(|name| has_commits(self.repartition(name)))
    }

    /// Waits until it has read all its input, and asserts that its stores hold the result of just that. Gives the number of events.
    #[track_caller]
    pub fn assert_counts_its_input(&self, cluster: &Cluster) -> usize {
        for topic in [self.input.clone()].into_iter().chain(REPARTITIONS.map(|name| self.repartition(name))) {
            eventually(&format!("{} to read all of {topic}", self.id), || {
                let (records, commits) = (cluster.read(&topic), cluster.committed(&self.id, &topic));
                let unread = records.iter().filter(|it| commits[it.partition as usize] <= Some(it.offset)).count();
                if unread == 0 { Ok(()) } else { Err(format!("{unread} records are left")) }
            });
        }
        let events = cluster.read(&self.input);
        let number = |event: &Record| event.value_text().parse::<u64>().expect("an event is a number");
        let numbers = BTreeSet::from_iter(events.iter().map(number));
        assert_eq!(numbers.len(), events.len(), "{} holds an event twice", self.input);
        // A window's key ends with its start and a sequence number.
        let second = |it: &Record| {
            [it.key_text().as_bytes(), &(it.timestamp.unwrap_or(0) / 1000 * 1000).to_be_bytes(), &[0; 4]].concat()
        };
        let pairs = numbers.iter().filter(|it| *it % 2 == 0 && numbers.contains(&(*it + 1)));
        let expected = [
            ("users", count(numbers.iter().map(|it| format!("user-{}", it % 50).into()))),
            ("seconds", count(events.iter().map(second))),
            ("pairs", count(pairs.map(|it| format!("pair-{}", it / 2).into()))),
        ];
        for (store, expected) in expected {
            // A transaction's markers reach the commits and the changelogs one by one.
            eventually(&format!("the store {store} to hold the result of {} events", events.len()), || {
                let found = self.table(cluster, store);
                let keys = BTreeSet::from_iter(found.keys().chain(expected.keys()));
                let wrong =
                    keys.into_iter().map(|key| (key.escape_ascii().to_string(), found.get(key), expected.get(key)));
                let wrong = Vec::from_iter(wrong.filter(|(_, found, expected)| found != expected));
                wrong.first().map_or(Ok(()), |first| {
                    Err(format!("{} keys differ, as (key, found, expected) {first:?}", wrong.len()))
                })
            });
        }
        events.len()
    }

    fn table(&self, cluster: &Cluster, store: &str) -> Counts {
        let last = BTreeMap::from_iter(cluster.read(&self.changelog(store)).into_iter().map(|it| (it.key, it.value)));
        let count = |value: Vec<u8>| i64::from_be_bytes(value.try_into().expect("a count has eight bytes"));
        last.into_iter().filter_map(|(key, value)| Some((key?, count(value?)))).collect()
    }
}

fn count(keys: impl Iterator<Item = Vec<u8>>) -> Counts {
    let mut counts = Counts::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}
