//! A steady stream of small batches, the same for every engine, and how late its copies are.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Result, ensure};
use tain_rig::{Batch, Cluster, Codec};

use crate::brokers::{Leaders, poll_until};
use crate::contender::Job;
use crate::report::percentile;
use crate::wire::{Connection, seal, stamp};
use crate::workload::Sample;

pub const CODEC: Codec = Codec::Lz4;
pub const RECORDS_PER_BATCH: usize = 4;
/// The broker notes when each batch arrives.
pub const STAMPED: &[(&str, &str)] = &[("message.timestamp.type", "LogAppendTime")];
/// A broker takes an id that it has not given out.
const PRODUCER_ID: i64 = 1 << 40;

/// One idempotent producer, which gives the partitions a batch each, in turn.
pub struct SteadyStream<'a> {
    job: &'a Job<'a>,
    topic: &'a str,
    sample: Sample,
    batches_per_request: usize,
    interval: Duration,
}

/// In whole milliseconds, from each record's timestamp to its copy's append.
pub struct Delays(pub Vec<f64>);

impl<'a> SteadyStream<'a> {
    /// Creates `topic` and its copy with the job's partitions, and writes a first batch to each.
    pub fn new(job: &'a Job<'a>, topic: &'a str, batches_per_request: usize, interval: Duration) -> Result<Self> {
        let sample = Sample::new(job.flow.source, CODEC, RECORDS_PER_BATCH);
        job.flow.target.create_topic(&job.flow.remote(topic), job.partitions, STAMPED);
        sample.fill(job.flow.source, topic, job.partitions, 1)?;
        Ok(Self { job, topic, sample, batches_per_request, interval })
    }

    /// Waits until the engine has copied all that is written.
    pub fn await_copy(&self) -> Result<()> {
        let Job { flow, partitions, .. } = self.job;
        let written = Leaders::of(flow.source, self.topic)?.total(*partitions)?;
        let mut copy = Leaders::of(flow.target, &flow.remote(self.topic))?;
        poll_until("the stream's copy", || Ok(copy.total(*partitions)? >= written))
    }

    /// Writes for as long as `meanwhile` takes.
    pub fn write_during<T>(&self, meanwhile: impl FnOnce() -> Result<T>) -> Result<T> {
        let connection = Connection::open_with(&self.job.source_address, self.topic, self.job.uses_tls)?;
        let Self { job: &Job { partitions, .. }, ref sample, batches_per_request, interval, .. } = *self;
        thread::scope(|scope| {
            let (running, stop) = mpsc::channel();
            let writing =
                scope.spawn(move || write(connection, sample, partitions, batches_per_request, interval, stop));
            let outcome = meanwhile();
            drop(running);
            writing.join().expect("write the stream").and(outcome)
        })
    }

    /// Of the records that were written within `span`. It fails unless the copy has as many as its source.
    pub fn delays(&self, span: Range<i64>) -> Result<Delays> {
        self.await_copy()?;
        let flow = &self.job.flow;
        let (originals, copies) = (stamps(flow.source, self.topic), stamps(flow.target, &flow.remote(self.topic)));
        ensure!(originals.iter().map(Vec::len).eq(copies.iter().map(Vec::len)), "the copy differs from its source");
        let pairs = iter::zip(originals.concat(), copies.concat()).filter(|(written, _)| span.contains(written));
        Ok(Delays(pairs.map(|(written, copied)| (copied - written) as f64).collect()))
    }
}

impl Delays {
    pub fn percentile(&self, share: f64) -> f64 {
        percentile(self.0.iter().copied(), share)
    }
}

fn write(
    mut connection: Connection,
    sample: &Sample,
    partitions: usize,
    batches_per_request: usize,
    interval: Duration,
    stop: Receiver<()>,
) -> Result<()> {
    let began = Instant::now();
    for request in (0..).take_while(|_| stop.try_recv() == Err(TryRecvError::Empty)) {
        thread::sleep((began + interval * request).saturating_duration_since(Instant::now()));
        let (first, now) = (request as usize * batches_per_request, now_millis());
        let batch = |number: usize| {
            let mut batch = sample.batches[number % sample.batches.len()].clone();
            stamp(&mut batch, now);
            seal(&mut batch, PRODUCER_ID, 0, (number / partitions * RECORDS_PER_BATCH) as i32);
            (number % partitions, batch)
        };
        let batches = Vec::from_iter((first..first + batches_per_request).map(batch));
        connection.produce(batches.iter().map(|(partition, batch)| (*partition, &batch[..])))?;
    }
    connection.flush()
}

/// Each record's timestamp, by partition. The records of one batch share theirs.
fn stamps(cluster: &Cluster, topic: &str) -> Vec<Vec<i64>> {
    let of_batch = |batch: &Batch| iter::repeat_n(batch.max_timestamp(), batch.record_count() as usize);
    let of_log = |log: Vec<Batch>| log.iter().filter(|batch| !batch.is_control()).flat_map(of_batch).collect();
    cluster.logs(topic).map(of_log).collect()
}

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
