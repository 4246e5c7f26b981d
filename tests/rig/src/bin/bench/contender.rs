//! The engines that are compared, and their settings.

use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tain_rig::{Codec, Flow, Java, Process, Properties, Tain, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    /// Tain, with its defaults.
    Tain,
    /// Java's MirrorMaker 2, with its defaults.
    Java,
    /// Java's MirrorMaker 2, with large batches, two tasks and the source's codec.
    TunedJava,
    /// A loop that only forwards batches.
    BareLoop,
}

/// One topic to be copied.
pub struct Job<'a> {
    pub flow: Flow<'a>,
    /// The addresses that the engine is given, which may be a proxy's.
    pub source_address: &'a str,
    pub target_address: &'a str,
    pub topic: &'a str,
    pub partitions: usize,
    pub codec: Codec,
    /// Settings for Tain alone.
    pub extra: &'a [(String, String)],
}

impl Contender {
    /// Makes ready what the engine cannot do by itself, before the clock starts.
    pub fn prepare(self, job: &Job) {
        if self == Self::BareLoop {
            job.flow.target.create_topic(&job.copy(), job.partitions, &[]);
        }
    }

    pub fn start(self, job: &Job) -> Result<Process> {
        let java = Java(Version::V4_3);
        Ok(match self {
            Self::Tain => Tain.mirror_at_full_speed(&job.settings().with_all(job.extra_settings())).into(),
            Self::Java => java.mirror_at_full_speed(&job.settings()).into(),
            Self::TunedJava => java.mirror_at_full_speed(&job.tuned_settings()).into(),
            Self::BareLoop => {
                let mut this = Command::new(std::env::current_exe().context("cannot find this program")?);
                this.args(["bare-loop", job.source_address, job.topic, job.target_address, &job.copy()]);
                this.arg(job.partitions.to_string());
                Process::start("the bare loop", this)
            }
        })
    }
}

impl Job<'_> {
    pub fn copy(&self) -> String {
        self.flow.remote(self.topic)
    }

    /// Defaults, but for the topic and the replication factors that single brokers need.
    fn settings(&self) -> Properties {
        let flow = &self.flow;
        let defaults_again = ["emit.heartbeats.enabled", "offset.storage.partitions", "status.storage.partitions"];
        defaults_again
            .into_iter()
            .fold(flow.settings(), Properties::without)
            .with(flow.source_key("bootstrap.servers"), self.source_address)
            .with(flow.target_key("bootstrap.servers"), self.target_address)
            .with("topics", self.topic)
    }

    fn tuned_settings(&self) -> Properties {
        let consumer = [("max.poll.records", "10000"), ("receive.buffer.bytes", "-1")];
        let producer = [
            ("batch.size", "262144"),
            ("linger.ms", "20"),
            ("max.request.size", "8388608"),
            ("send.buffer.bytes", "-1"),
            ("enable.idempotence", "true"),
            ("max.in.flight.requests.per.connection", "5"),
            ("compression.type", self.codec.name()),
        ];
        self.settings()
            .with("tasks.max", 2)
            .with("offset.lag.max", 10_000)
            .with_all(consumer.map(|(key, value)| (self.flow.source_key(&format!("consumer.{key}")), value)))
            .with_all(producer.map(|(key, value)| (self.flow.target_key(&format!("producer.{key}")), value)))
    }

    /// Every run has aliases of its own, for which the user writes `src` and `dst`.
    fn extra_settings(&self) -> impl Iterator<Item = (String, &String)> {
        self.extra.iter().map(|(key, value)| match key.split_once('.') {
            Some(("src->dst", key)) => (self.flow.key(key), value),
            Some(("src", key)) => (self.flow.source_key(key), value),
            Some(("dst", key)) => (self.flow.target_key(key), value),
            _ => (key.clone(), value),
        })
    }
}
