//! One source connector's lag: which partitions it owes, where each stands, and in what state.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_connector::problems::{ProblemKind, Subject};
use tain_connector::{PartitionProgress, PartitionState, Props};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Metadata, TopicPartition, epoch_millis};
use tain_mirror::flow::formats::assigned_partitions;
use tain_mirror::flow::{ClientKind, Side, SourceSettings};
use tain_mirror::lag::{self, Copied, CopyPosition, EchoCounter, IdlePartitions, LagMeter, PATIENCE};
use tain_mirror::topics::DISCOVERY;
use tain_rest_api::types::{Clusters, ConnectorLag, PaddingProgress, PartitionLag, Problem, State};
use tokio::time::timeout;

use crate::lag::partition_lag;
use crate::store::{StoredConnector, Target};
use crate::worker::{ConnectorOffsets, JobProgress, Observer};

#[derive(Default)]
pub(super) struct ConnectorWatch {
    readers: Option<Readers>,
    /// Of the last readings. It outlasts the readers, and a config that no longer resolves.
    clusters: Clusters,
    meter: LagMeter,
    /// When the stored offsets were last read to their end.
    offsets_at: Option<i64>,
}

/// Has no `Debug`, since it holds secrets.
struct Readers {
    config: Props,
    settings: SourceSettings,
    source: Client,
    target: Client,
    clusters: Clusters,
    offsets: ConnectorOffsets,
    echo_counter: EchoCounter,
}

impl Readers {
    /// `None` for a flow that copies nothing.
    fn new(worker: &Observer, name: &str, config: Props) -> Result<Option<Self>, ConfigError> {
        let settings = SourceSettings::parse(&config)?;
        let flow = &settings.flow;
        if !flow.enabled {
            return Ok(None);
        }
        let source = flow.client(Side::Source, ClientKind::Consumer, "lag-consumer")?;
        let target = flow.admin(Side::Target, "lag")?;
        let clusters = Clusters {
            source: flow.source_alias.clone(),
            target: flow.target_alias.clone(),
            source_servers: source.bootstrap_servers.join(","),
            target_servers: target.settings().bootstrap_servers.join(","),
        };
        let (source, offsets) = (Client::new(&flow.source_alias, source), worker.offsets(name, &config)?);
        Ok(Some(Self {
            echo_counter: EchoCounter::new(&settings)?,
            config,
            settings,
            source,
            target,
            clusters,
            offsets,
        }))
    }

    async fn refresh_offsets(&self) -> Result<(), String> {
        match timeout(PATIENCE, self.offsets.refresh()).await {
            Ok(outcome) => outcome.map_err(|error| error.to_string()),
            Err(_) => Err(format!("the offsets topic was not read to its end within {} seconds", PATIENCE.as_secs())),
        }
    }

    /// `None` if they have never been read.
    fn stored_positions(&self) -> Option<HashMap<TopicPartition, Copied>> {
        let offsets = self.offsets.list()?;
        let entries = offsets.iter().filter_map(|(key, offset)| Copied::stored(key, offset));
        Some(entries.filter(|(alias, ..)| *alias == self.clusters.source).map(|(_, key, it)| (key, it)).collect())
    }
}

impl ConnectorWatch {
    pub fn disconnect(&mut self) {
        self.readers = None;
    }

    pub async fn measure(&mut self, worker: &Observer, name: &str, stored: &StoredConnector) -> Option<ConnectorLag> {
        let state = worker.state(name);
        let report = ConnectorLag { name: name.to_owned(), state, ..ConnectorLag::default() };
        if let Err(error) = self.connect(worker, name, stored) {
            let source_error = Some(format!("the connector's config is unusable: {}", error.hidden()));
            let view = ConnectorView::new(stored, state, &[]);
            let known: BTreeSet<_> = self.meter.partitions().collect();
            let partitions = known.into_iter().map(|partition| self.row(partition, &view, self.offsets_at)).collect();
            return Some(ConnectorLag { clusters: self.clusters.clone(), source_error, partitions, ..report });
        }
        let readers = self.readers.as_mut()?;
        let began = epoch_millis();
        let assigned: Vec<_> = stored.tasks.iter().flat_map(assigned_partitions).flatten().collect();
        let expected = self.meter.partitions().chain(&assigned).map(|partition| partition.topic.clone()).collect();
        let (listing, mut refreshed) = tokio::join!(lag::list(&readers.source, expected), readers.refresh_offsets());
        self.offsets_at = if refreshed.is_ok() { Some(began) } else { self.offsets_at };
        let listing = listing.map(Arc::new);
        if let Ok(listing) = &listing {
            readers.echo_counter.refresh(|topic| readers.settings.select(topic).is_ok(), listing).await;
        }
        let (positions_at, jobs) = (epoch_millis(), worker.progress(name).await);
        let view = ConnectorView::new(stored, state, &jobs);

        let partitions = match &listing {
            Ok(listing) => view.owed(readers, &self.meter, listing),
            Err(_) => self.meter.partitions().chain(view.assigned.keys()).cloned().collect(),
        };
        let (mut copies, idle) = view.copies(partitions, || readers.stored_positions());
        let measured = match listing {
            Ok(listing) => {
                let isolation = readers.source.settings().consumer.isolation.unwrap_or(Isolation::ReadCommitted);
                idle.follow_source(&readers.source, &listing, &mut copies).await;
                if refreshed.is_ok() {
                    refreshed = idle.follow_target(&readers.target, &mut copies).await.map_err(|it| it.to_string());
                }
                let echo_counter = Some(&readers.echo_counter);
                self.meter.measure(&readers.source, isolation, echo_counter, &listing, &copies).await
            }
            Err(error) => {
                self.meter.fall_back(&copies);
                Err(error)
            }
        };
        let read_at = |partition| if view.live(partition).is_some() { Some(positions_at) } else { self.offsets_at };
        Some(ConnectorLag {
            clusters: self.clusters.clone(),
            source_error: measured.err().map(|error| error.to_string()),
            target_error: refreshed.err(),
            positions_at: Some(positions_at),
            partitions: copies.keys().map(|partition| self.row(partition, &view, read_at(partition))).collect(),
            ..report
        })
    }

    /// The config is resolved each time, so that a renewed password is used.
    fn connect(&mut self, worker: &Observer, name: &str, stored: &StoredConnector) -> Result<(), ConfigError> {
        worker.parse_resolved(&stored.config, |resolved| {
            if self.readers.as_ref().is_none_or(|readers| readers.config != *resolved) {
                self.readers = Readers::new(worker, name, resolved.clone())?;
            }
            Ok(())
        })?;
        if let Some(readers) = self.readers.as_ref().filter(|readers| readers.clusters != self.clusters) {
            (self.clusters, self.meter) = (readers.clusters.clone(), LagMeter::default());
        }
        Ok(())
    }

    fn row(&self, partition: &TopicPartition, view: &ConnectorView<'_>, position_at: Option<i64>) -> PartitionLag {
        let measured = partition_lag(&self.meter, partition, position_at);
        let Some((job, progress)) = view.running.get(partition) else {
            let task = view.assigned.get(partition).copied();
            let problem = view.obstacle(&partition.topic).filter(|_| task.is_none() && view.is_started());
            let state = match view.stored.target {
                Target::Paused => "paused",
                Target::Stopped => "stopped",
                Target::Started if problem.is_some() => "blocked",
                Target::Started => "down",
            };
            return PartitionLag { state: state.to_owned(), task, problem: problem.cloned(), ..measured };
        };
        let problem =
            progress.problem.as_deref().and_then(|subject| view.problems.get(&job.task)?.get(subject).copied());
        PartitionLag {
            target_topic: Some(progress.target.to_string()).filter(|topic| !topic.is_empty()),
            state: progress.state.to_string(),
            rate_limited: progress.rate_limited,
            padding: progress.padding.map(|it| PaddingProgress { at: it.at, to: it.to }),
            task: job.task,
            worker_id: Some(job.worker_id.clone()),
            records: Some(progress.records),
            bytes: Some(progress.bytes),
            problem: problem.cloned(),
            ..measured
        }
    }
}

/// What the config topic and the running jobs say of one connector.
struct ConnectorView<'a> {
    stored: &'a StoredConnector,
    state: Option<State>,
    assigned: HashMap<TopicPartition, u32>,
    running: HashMap<&'a TopicPartition, (&'a JobProgress, &'a PartitionProgress)>,
    /// By task and subject.
    problems: HashMap<Option<u32>, HashMap<&'a str, &'a Problem>>,
}

impl<'a> ConnectorView<'a> {
    fn new(stored: &'a StoredConnector, state: Option<State>, jobs: &'a [JobProgress]) -> Self {
        let mut assigned = HashMap::new();
        for (task, config) in (0..).zip(stored.tasks.iter()) {
            // A task whose list cannot be read has failed, and says so itself.
            assigned.extend(assigned_partitions(config).into_iter().flatten().map(|partition| (partition, task)));
        }
        let (mut running, mut problems) = (HashMap::new(), HashMap::new());
        for job in jobs {
            problems.insert(job.task, job.problems.iter().map(|problem| (problem.subject.as_str(), problem)).collect());
            // While a partition moves, the task that it leaves still lists it.
            let own = job.partitions.iter().filter(|progress| assigned.get(&progress.source) == job.task.as_ref());
            running.extend(own.map(|progress| (&progress.source, (job, progress))));
        }
        Self { stored, state, assigned, running, problems }
    }

    fn is_started(&self) -> bool {
        self.stored.target == Target::Started
    }

    /// What keeps the connector from giving `topic` to a task, unless it leaves it out on purpose.
    fn obstacle(&self, topic: &str) -> Option<&Problem> {
        let find = |subject: Subject| self.problems.get(&None)?.get(&*subject.to_string()).copied();
        match find(Subject::Topic(topic.into())) {
            Some(problem) => (!problem.kind().is_some_and(ProblemKind::leaves_topic_out)).then_some(problem),
            None => find(DISCOVERY),
        }
    }

    /// A connector at work may leave out a topic that its settings select, such as one that would
    /// loop. So the settings decide only where the connector cannot.
    fn owed(
        &self,
        Readers { settings, echo_counter, .. }: &Readers,
        meter: &LagMeter,
        listing: &Metadata,
    ) -> BTreeSet<TopicPartition> {
        let assigned: BTreeSet<_> = self.assigned.keys().map(|partition| &partition.topic).collect();
        let decides = self.is_started() && self.state != Some(State::Failed) && self.stored.tasks_revision.is_some();
        let mut owed = BTreeSet::new();
        for (name, topic) in &listing.topics {
            let is_selected = || settings.select(name).is_ok() && !echo_counter.would_loop(settings, name);
            let is_undecided = || !decides || lag::is_hidden(topic) || self.obstacle(name).is_some();
            if assigned.contains(name) || (is_selected() && is_undecided()) {
                owed.extend(meter.partitions_of(name, listing));
            }
        }
        owed
    }

    fn live(&self, partition: &TopicPartition) -> Option<Copied> {
        Copied::live(self.running.get(partition)?.1)
    }

    /// `stored` decodes every offset, so it is called only if some partition needs it.
    fn copies(
        &self,
        partitions: BTreeSet<TopicPartition>,
        stored: impl FnOnce() -> Option<HashMap<TopicPartition, Copied>>,
    ) -> (BTreeMap<TopicPartition, Copied>, IdlePartitions) {
        let stored = std::cell::LazyCell::new(stored);
        let copied = |partition: &TopicPartition| {
            self.live(partition).unwrap_or_else(|| match &*stored {
                Some(stored) => stored.get(partition).copied().unwrap_or(CopyPosition::NeverCopied.into()),
                None => CopyPosition::Unknown.into(),
            })
        };
        let is_idle = |it: &&TopicPartition| self.running.get(it).is_none_or(|it| it.1.state == PartitionState::Paused);
        let idle = partitions.iter().filter(is_idle).filter_map(|it| Some((it.clone(), *stored.as_ref()?.get(it)?)));
        (partitions.iter().map(|partition| (partition.clone(), copied(partition))).collect(), IdlePartitions::of(idle))
    }
}
