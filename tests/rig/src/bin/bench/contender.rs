//! The engines that are compared, and their settings.

use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tain_rig::{Cluster, Codec, Flow, Java, Process, Properties, Tain, Version, pki};

use crate::brokers::TLS_LISTENER;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    /// Tain, with its defaults.
    Tain,
    /// Tain, with exactly-once.
    ExactlyOnce,
    /// Java's MirrorMaker 2, with its defaults.
    Java,
    /// Java's MirrorMaker 2, with large batches, two tasks and the source's codec.
    TunedJava,
    /// A loop that only forwards batches.
    BareLoop,
}

/// What is to be copied.
pub struct Job<'a> {
    pub flow: Flow<'a>,
    /// The addresses that the engine is given, which may be a proxy's.
    pub source_address: String,
    pub target_address: String,
    pub uses_tls: bool,
    /// A name, or for any engine but the bare loop a pattern.
    pub topic: &'a str,
    pub partitions: usize,
    pub codec: Codec,
    /// Lines for every engine's file, and for Tain's alone. The clusters are `src` and `dst` in them.
    pub for_all: &'a [(&'a str, &'a str)],
    pub for_tain: &'a [(String, String)],
}

impl Contender {
    pub fn is_java(self) -> bool {
        matches!(self, Self::Java | Self::TunedJava)
    }

    /// Makes ready what the engine cannot do by itself, before the clock starts.
    pub fn prepare(self, job: &Job) {
        if self == Self::BareLoop {
            job.flow.target.create_topic(&job.copy(), job.partitions, &[]);
        }
    }

    pub fn start(self, job: &Job) -> Result<Process> {
        let java = Java(Version::V4_3);
        Ok(match self {
            Self::Tain => Tain.mirror_at_full_speed(&job.tain_settings()).into(),
            Self::ExactlyOnce => {
                let switch = job.flow.target_key("exactly.once.source.support");
                Tain.mirror_at_full_speed(&job.tain_settings().with(switch, "enabled")).into()
            }
            Self::Java => java.mirror_at_full_speed(&job.settings()).into(),
            Self::TunedJava => java.mirror_at_full_speed(&job.tuned_settings()).into(),
            Self::BareLoop => {
                let mut this = Command::new(std::env::current_exe().context("cannot find this program")?);
                this.args(["bare-loop", &job.source_address, job.topic, &job.target_address, &job.copy()]);
                this.arg(job.partitions.to_string()).args(job.uses_tls.then_some("--tls"));
                Process::start("the bare loop", this)
            }
        })
    }
}

impl<'a> Job<'a> {
    pub fn new(source: &'a Cluster, target: &'a Cluster, topic: &'a str, partitions: usize) -> Self {
        Self {
            flow: Flow::between(source, target),
            source_address: source.bootstrap(),
            target_address: target.bootstrap(),
            uses_tls: false,
            topic,
            partitions,
            codec: Codec::None,
            for_all: &[],
            for_tain: &[],
        }
    }

    /// The brokers must have been started [for that](crate::brokers::with_tls).
    pub fn over_tls(self) -> Self {
        let [source_address, target_address] = [self.flow.source, self.flow.target].map(|it| it.listener(TLS_LISTENER));
        Self { source_address, target_address, uses_tls: true, ..self }
    }

    pub fn copy(&self) -> String {
        self.flow.remote(self.topic)
    }

    pub fn tain_settings(&self) -> Properties {
        self.settings().with_all(self.for_tain.iter().map(|(key, value)| (self.with_aliases(key), value)))
    }

    /// Defaults, but for the topic and the replication factors that small clusters need.
    fn settings(&self) -> Properties {
        let flow = &self.flow;
        let defaults_again =
            ["groups", "emit.heartbeats.enabled", "offset.storage.partitions", "status.storage.partitions"];
        let tls = || {
            let keys = ["security.protocol", "ssl.truststore.type", "ssl.truststore.location"];
            keys.into_iter().zip(["SSL".to_owned(), "PEM".to_owned(), pki::path("ca.crt")])
        };
        defaults_again
            .into_iter()
            .fold(flow.settings(), Properties::without)
            .with(flow.source_key("bootstrap.servers"), &self.source_address)
            .with(flow.target_key("bootstrap.servers"), &self.target_address)
            .with(flow.key("replication.factor"), flow.target.size())
            .with("topics", self.topic)
            .with_all(self.uses_tls.then(tls).into_iter().flatten())
            .with_all(self.for_all.iter().map(|(key, value)| (self.with_aliases(key), value)))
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

    /// Every run has aliases of its own.
    fn with_aliases(&self, key: &str) -> String {
        match key.split_once('.') {
            Some(("src->dst", key)) => self.flow.key(key),
            Some(("src", key)) => self.flow.source_key(key),
            Some(("dst", key)) => self.flow.target_key(key),
            _ => key.to_owned(),
        }
    }
}

/// Parses `--set`.
pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("there is no `=`")
}
