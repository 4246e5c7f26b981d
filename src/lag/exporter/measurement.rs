//! Measures any MirrorMaker from outside: its stored offsets against the source's log ends.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use tain_connector::problems::{Diagnosis, ProblemKind, Reporter, Subject};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Metadata, TopicPartition, epoch_millis};
use tain_mirror::lag::{self, Copied, CopyPosition, EchoCounter, LagMeter};
use tain_rest_api::LagSource;
use tain_rest_api::types::{ConnectorLag, LagReport, PartitionLag, Side};

use super::Settings;
use super::offsets::{OffsetsReader, Stored};
use crate::lag::partition_lag;

pub(super) struct OutsideLag {
    settings: Arc<Settings>,
    source: Client,
    echo_counter: EchoCounter,
    offsets: OffsetsReader,
    meters: BTreeMap<String, LagMeter>,
    /// By [`Side`], the failure that a reader has stopped at, until it is restarted.
    halted: [Option<String>; 2],
    /// Logs each trouble once, and its end.
    log: Reporter,
}

/// One connector, as the file and the offsets topic have it.
struct Watched {
    topics: BTreeSet<Arc<str>>,
    /// `None` while the offsets topic has never been read.
    positions: Option<HashMap<TopicPartition, Copied>>,
}

impl Watched {
    fn copies(&self, partitions: impl IntoIterator<Item = TopicPartition>) -> BTreeMap<TopicPartition, Copied> {
        let copied = |partition: &TopicPartition| match &self.positions {
            Some(positions) => positions.get(partition).copied().unwrap_or(CopyPosition::NeverCopied.into()),
            None => CopyPosition::Unknown.into(),
        };
        partitions.into_iter().map(|partition| (partition.clone(), copied(&partition))).collect()
    }
}

impl OutsideLag {
    pub fn new(settings: Arc<Settings>) -> Self {
        let source = Client::new(&settings.clusters.source, settings.source.clone());
        let target = Client::new(&settings.clusters.target, settings.target.clone());
        Self {
            echo_counter: EchoCounter::between(source.clone(), target),
            source,
            offsets: OffsetsReader::new(settings.clone()),
            meters: BTreeMap::new(),
            halted: [None, None],
            log: Reporter::default(),
            settings,
        }
    }

    async fn read_both(&mut self) -> (Result<Metadata, String>, Result<(), String>) {
        let measured = self.meters.values().flat_map(LagMeter::partitions).map(|partition| &partition.topic);
        let expected = self.settings.connectors.values().flatten().chain(measured).cloned().collect();
        let Self { source, offsets, halted: [source_halt, target_halt], .. } = self;
        let (listing, refreshed) = tokio::join!(
            async {
                unless(source_halt)?;
                lag::list(source, expected).await.map_err(|error| error.to_string())
            },
            async {
                unless(target_halt)?;
                offsets.refresh().await
            },
        );
        if !self.settings.auto_restart {
            let halt = |error: &String| format!("{error}; stopped until it is restarted");
            *source_halt = source_halt.take().or_else(|| listing.as_ref().err().map(halt));
            *target_halt =
                target_halt.take().or_else(|| refreshed.as_ref().err().filter(|_| !offsets.is_opening()).map(halt));
        }
        (listing, refreshed)
    }

    /// One offsets topic may serve several sources, so the alias picks. Where it matches nothing, it is
    /// no more than a label.
    fn watched(&self, mut stored: Option<Stored>) -> BTreeMap<String, Watched> {
        let (alias, mut named) = (&self.settings.clusters.source, self.settings.connectors.clone());
        if named.is_empty() {
            let ours = stored.iter().flatten().filter(|(_, by_alias)| by_alias.contains_key(alias));
            named.extend(ours.map(|(name, _)| (name.clone(), BTreeSet::new())));
            let others: BTreeSet<_> = stored.iter().flatten().flat_map(|(_, by_alias)| by_alias.keys()).collect();
            let stray = (named.is_empty() && !others.is_empty())
                .then(|| format!("no offset bears it, so all are taken for this source's; they bear {others:?}"));
            if stray.is_some() {
                named.extend(stored.iter().flatten().map(|(name, _)| (name.clone(), BTreeSet::new())));
            }
            self.note(Subject::job("source.cluster.alias"), stray.as_ref());
        }
        let watch = |(name, mut topics): (String, BTreeSet<Arc<str>>)| {
            let positions = stored.as_mut().map(|stored| {
                let mut by_alias = stored.remove(&name).unwrap_or_default();
                by_alias.remove(alias).or_else(|| by_alias.into_values().next()).unwrap_or_default()
            });
            let is_absent = positions.as_ref().is_some_and(HashMap::is_empty);
            self.note(
                Subject::Job(format!("connector {name:?}").into()),
                is_absent.then_some(&"the offsets topic has nothing of it"),
            );
            if topics.is_empty() {
                topics.extend(positions.iter().flat_map(HashMap::keys).map(|partition| partition.topic.clone()));
            }
            (name, Watched { topics, positions })
        };
        named.into_iter().map(watch).collect()
    }

    fn note(&self, subject: Subject, cause: Option<&impl Display>) {
        self.log.update(subject, cause.map(|cause| Diagnosis::new(ProblemKind::Lag, cause)));
    }
}

fn unless(halt: &Option<String>) -> Result<(), String> {
    halt.clone().map_or(Ok(()), Err)
}

#[async_trait]
impl LagSource for OutsideLag {
    async fn take(&mut self) -> LagReport {
        let (listing, refreshed) = self.read_both().await;
        let watched = self.watched(self.offsets.stored());
        self.meters = watched.keys().map(|name| (name.clone(), self.meters.remove(name).unwrap_or_default())).collect();
        let listing = listing.map(Arc::new);
        if let Ok(listing) = &listing {
            let is_copied = |topic: &str| watched.values().any(|watched| watched.topics.contains(topic));
            self.echo_counter.refresh(is_copied, listing).await;
        }

        let (source, clusters, read_at) = (&self.source, &self.settings.clusters, self.offsets.read_at);
        let (listing, refreshed, echo_counter) = (&listing, &refreshed, Some(&self.echo_counter));
        let measurements =
            self.meters.iter_mut().zip(watched.into_values()).map(|((name, meter), watched)| async move {
                let (copies, measured) = match listing {
                    Ok(listing) => {
                        let copies =
                            watched.copies(watched.topics.iter().flat_map(|it| meter.partitions_of(it, listing)));
                        // Whatever the mirror's own level is, aborted records are nothing that the target lacks.
                        let measured =
                            meter.measure(source, Isolation::ReadCommitted, echo_counter, listing, &copies).await;
                        (copies, measured.map_err(|error| error.to_string()))
                    }
                    Err(error) => (watched.copies(meter.partitions().cloned().collect::<Vec<_>>()), Err(error.clone())),
                };
                let row = |partition| PartitionLag {
                    state: "unknown".to_owned(),
                    ..partition_lag(meter, partition, read_at)
                };
                ConnectorLag {
                    name: name.clone(),
                    clusters: clusters.clone(),
                    source_error: measured.err(),
                    target_error: refreshed.clone().err(),
                    partitions: copies.keys().map(row).collect(),
                    ..ConnectorLag::default()
                }
            });
        let connectors = join_all(measurements.collect::<Vec<_>>()).await;

        if let Ok(listing) = listing {
            for topic in self.settings.connectors.values().flatten() {
                let missing = (!listing.topics.contains_key(topic)).then_some(&"the source has no such topic");
                self.note(Subject::Topic(topic.clone()), missing);
            }
        }
        let source_error =
            listing.as_ref().err().or(connectors.iter().find_map(|it| it.source_error.as_ref())).cloned();
        let target_error = refreshed.clone().err();
        self.note(Subject::job("reading the source"), source_error.as_ref());
        self.note(Subject::job("reading the offsets"), target_error.as_ref());
        LagReport { at: epoch_millis(), source_error, target_error, connectors }
    }

    fn restart(&mut self, side: Side) {
        self.halted[side as usize] = None;
        match side {
            Side::Source => self.source = Client::new(&self.settings.clusters.source, self.settings.source.clone()),
            Side::Target => self.offsets.reopen(),
        }
    }
}
