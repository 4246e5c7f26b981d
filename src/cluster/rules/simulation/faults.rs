//! The things that go wrong in a simulation.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::world::{WORKERS, World};
use super::{TIMEOUT, jobs};

#[derive(Default)]
pub struct Faults {
    /// Nothing passes from the first worker to the second.
    pub cuts: BTreeSet<(usize, usize)>,
    pub no_kafka: BTreeSet<usize>,
    /// Added to each way between any worker and Kafka.
    pub kafka_delay: Duration,
    /// Java workers are in the group.
    pub java: bool,
    /// These get no answer about Java, and so none at all once they restart.
    pub java_unknown: BTreeSet<usize>,
    /// These cannot store their file when they start.
    pub unprepared: BTreeSet<usize>,
    /// Until then the broker denies everyone the members topic.
    pub denied_until: Option<Instant>,
    /// One in so many messages is lost, and as many are late by up to two timeouts.
    pub lossy: Option<u32>,
}

impl World {
    pub fn inject_fault(&mut self) {
        let (worker, other) = (self.rng.usize(..WORKERS), self.rng.usize(..WORKERS));
        match self.rng.u8(..24) {
            0..=2 => self.start(worker),
            3 => self.crash(worker),
            4 => {
                self.crash(worker);
                self.start(worker);
            }
            5 => self.wipe(worker),
            6 => self.terminate(worker),
            7 => {
                let span = self.random_span(TIMEOUT * 4);
                self.pause(worker, span);
            }
            8 => self.isolate(worker),
            9 => self.split(),
            10 => drop(self.faults.cuts.insert((worker, other))),
            11 => drop(self.faults.no_kafka.insert(worker)),
            12 => self.faults.denied_until = Some(self.now + TIMEOUT / 2 + self.random_span(TIMEOUT * 3)),
            13 => self.faults.lossy = Some(self.rng.u32(3..30)),
            14 => {
                let tasks = self.rng.u32(1..9);
                self.want(jobs(tasks));
            }
            15 => self.faults.no_kafka.extend(0..WORKERS),
            16 => self.faults.kafka_delay = self.random_span(TIMEOUT / 3),
            17 => self.faults.java = !self.faults.java,
            18 => {
                let unready = if self.rng.bool() { &mut self.faults.java_unknown } else { &mut self.faults.unprepared };
                unready.insert(worker);
                self.crash(worker);
                self.start(worker);
            }
            19 => self.reopen_topic(worker),
            20 if self.seed.is_multiple_of(3) => {
                let kept_share = if self.rng.bool() { self.rng.f64() } else { 0.0 };
                self.lose_log(kept_share);
            }
            _ => self.faults = Faults { denied_until: self.faults.denied_until, ..Faults::default() },
        }
    }

    pub fn isolate(&mut self, worker: usize) {
        self.faults.cuts.extend((0..WORKERS).flat_map(|other| [(worker, other), (other, worker)]));
    }

    /// Cuts the workers in two, and perhaps one side from Kafka.
    fn split(&mut self) {
        let (left, right): (Vec<usize>, Vec<usize>) = (0..WORKERS).partition(|_| self.rng.bool());
        self.faults.cuts.extend(left.iter().flat_map(|&a| right.iter().flat_map(move |&b| [(a, b), (b, a)])));
        if self.rng.bool() {
            self.faults.no_kafka.extend(left);
        }
    }

    /// Ends the faults, and makes sure that somebody is left to work.
    pub fn heal(&mut self) {
        self.faults = Faults { denied_until: self.faults.denied_until, ..Faults::default() };
        self.run_for(TIMEOUT * 2);
        self.start(0);
    }

    pub fn random_span(&mut self, limit: Duration) -> Duration {
        limit.mul_f64(self.rng.f64())
    }

    /// How long a message takes, unless it is lost.
    pub fn latency(&mut self) -> Option<Duration> {
        match self.faults.lossy.map(|one_in| self.rng.u32(..one_in)) {
            Some(0) => None,
            Some(1) => Some(self.random_span(TIMEOUT * 2)),
            // A connection keeps its order, which lets writers fall into step where chance would part them.
            _ if self.seed % 2 == 1 => Some(Duration::from_millis(2)),
            _ => Some(self.random_span(Duration::from_millis(5))),
        }
    }
}
