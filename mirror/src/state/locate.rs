//! Finds a flow's map topic, which is not always the one named for its source's alias.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_connector::problems::{Reporter, RetriedJob, Subject};
use tain_connector::{Deployment, Lease};
use tain_kafka::{Client, Error};

use super::map::{Key, MapChoice, MapError, MapTopic, SourceCluster, SourceConnector, Sources};
use super::origins::MapTopics;
use crate::flow::{FlowSettings, ReplicationFactor, Side, some_of};

/// For a source that may be dead, while someone waits.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(1);
pub const FINDING_THE_MAP: Subject = Subject::job("finding the offset map");

pub struct MapLocator {
    alias: String,
    /// As the user has named it.
    chosen: Option<String>,
    source: Client,
    /// The map topic of the alias.
    index: Arc<MapTopic>,
    timeout: Duration,
}

impl MapLocator {
    pub fn new(flow: &FlowSettings, maps: &MapTopics) -> Result<Self, ConfigError> {
        let (alias, chosen, timeout) = (flow.source_alias.clone(), flow.chosen_map.clone(), flow.admin_timeout);
        Ok(Self { alias, chosen, source: flow.admin(Side::Source, "offset-map")?, index: maps.map(flow)?, timeout })
    }

    /// For a source connector and its tasks. The first time it needs the source, and reports as `job` until that answers.
    pub async fn register(&self, flow: &mut FlowSettings, writer: &MapWriter<'_>, job: Subject) {
        let mut job = RetriedJob::new(job, self.timeout, writer.reporter);
        flow.chosen_map = self.chosen.clone();
        while flow.chosen_map.is_none() {
            flow.chosen_map = job.attempt(self.try_to_register(writer, None)).await.map(|it| it.topic(&self.alias));
        }
    }

    /// Notes the source again if the alias's map topic is deleted, so that no source changes its map.
    pub async fn keep_registered(&self, writer: &MapWriter<'_>) -> Infallible {
        let (mut job, mut ours) = (RetriedJob::new(FINDING_THE_MAP, self.timeout, writer.reporter), None);
        loop {
            let noted = self
                .noted(writer)
                .map(|(source, choice)| SourceCluster { is_first: choice == MapChoice::OfAlias, ..source });
            if noted.is_none() && ours.is_some() {
                job.attempt(self.try_to_register(writer, ours.clone())).await;
            }
            ours = noted.or(ours);
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    fn noted(&self, writer: &MapWriter<'_>) -> Option<(SourceCluster, MapChoice)> {
        let state = self.index.state();
        state.sources().of(&writer.key()).map(|source| (source.clone(), state.sources().choice_of(source)))
    }

    async fn try_to_register(
        &self,
        writer: &MapWriter<'_>,
        earlier: Option<SourceCluster>,
    ) -> Result<MapChoice, MapError> {
        let written = async {
            self.index.catch_up().await?;
            if self.noted(writer).is_some() {
                return Ok(());
            }
            let source = match earlier {
                Some(source) => source,
                None => {
                    let (id, offsets_topic) =
                        (self.source.metadata(Some(&[])).await?.cluster_id, &writer.deployment.offsets_topic);
                    self.index.state().sources().entry_for(&id, self.servers(), offsets_topic)
                }
            };
            writer.lease.clone().acquired().await;
            if !self.index.is_present() {
                self.index.create(writer.factor).await?;
            }
            self.index.write(&[Key::Source(writer.key()).with(&source)]).await
        };
        match written.await {
            // The tasks go without a map, and say why.
            Err(MapError::Kafka(error @ Error::Refused { .. })) if !error.is_retriable() => Ok(MapChoice::OfAlias),
            outcome => outcome.map(|()| self.noted(writer).map_or(MapChoice::OfAlias, |(_, choice)| choice)),
        }
    }

    /// For a checkpoint connector and its tasks: runs `work` on the flow's map, and anew if that turns out to be another.
    pub async fn follow<F: Future>(
        &self,
        flow: &FlowSettings,
        (deployment, reporter): (&Deployment, &Reporter),
        work: impl Fn(FlowSettings) -> F,
    ) -> F::Output {
        let mut job = RetriedJob::new(FINDING_THE_MAP, self.timeout, reporter);
        let mut map = self.next_map(deployment, &mut job, None).await;
        loop {
            let mut located = flow.clone();
            located.chosen_map = Some(map.clone());
            map = tokio::select! {
                done = work(located) => return done,
                other = self.next_map(deployment, &mut job, Some(&map)) => other,
            };
        }
    }

    /// Waits until the flow's map is another than the `current` one.
    async fn next_map(&self, deployment: &Deployment, job: &mut RetriedJob, current: Option<&str>) -> String {
        loop {
            let known = self.index.state().sources().all().count();
            let Some(found) = job.attempt(self.of_deployment(deployment)).await else { continue };
            if Some(&*found) != current {
                return found;
            }
            while self.index.state().sources().all().count() <= known {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    async fn of_deployment(&self, deployment: &Deployment) -> Result<String, MapError> {
        self.index.catch_up().await?;
        let settled = self.by_sources(|sources| match sources.all().next() {
            None => Some(MapChoice::OfAlias),
            Some(_) => {
                sources.at(self.servers(), Some(&deployment.offsets_topic)).next().map(|it| sources.choice_of(it))
            }
        });
        if let Some(map) = self.chosen.clone().or(settled) {
            return Ok(map);
        }
        let by_id = |id: &str, sources: &Sources| sources.choice_of(&sources.entry_for(id, &[], ""));
        match self.source_id().await {
            Ok(id) => Ok(by_id(&id, self.index.state().sources()).topic(&self.alias)),
            Err(error) => self.by_servers(None).ok_or(error.into()),
        }
    }

    /// For a command or a query, which may come with the source dead. `offsets_topic` is the workers', if it is known.
    pub async fn find(&self, flow: &mut FlowSettings, offsets_topic: Option<&str>) -> Result<(), MapError> {
        if self.chosen.is_some() {
            return Ok(());
        }
        self.index.catch_up().await?;
        let all = Vec::from_iter({
            let state = self.index.state();
            state.sources().choices(state.sources().all()).into_iter().map(|choice| choice.topic(&self.alias))
        });
        if all.len() <= 1 {
            flow.chosen_map = all.into_iter().next();
            return Ok(());
        }
        let id = self.source_id().await.ok();
        let by_id = self.by_sources(|sources| Some(sources.choice_of(sources.with_id(id.as_deref()?)?)));
        let found = by_id.or_else(|| self.by_servers(offsets_topic)).or_else(|| self.by_servers(None));
        flow.chosen_map = Some(found.ok_or_else(|| MapError::Ambiguous(some_of(all)))?);
        Ok(())
    }

    fn by_servers(&self, offsets_topic: Option<&str>) -> Option<String> {
        self.by_sources(|sources| {
            let mut choices = sources.choices(sources.at(self.servers(), offsets_topic));
            choices.pop_first().filter(|_| choices.is_empty())
        })
    }

    fn by_sources(&self, choose: impl FnOnce(&Sources) -> Option<MapChoice>) -> Option<String> {
        choose(self.index.state().sources()).map(|choice| choice.topic(&self.alias))
    }

    async fn source_id(&self) -> Result<String, Error> {
        let silent = || Error::Unreachable { place: self.alias.clone(), cause: format!("no answer in {PATIENCE:?}") };
        Ok(tokio::time::timeout(PATIENCE, self.source.metadata(Some(&[]))).await.map_err(|_| silent())??.cluster_id)
    }

    fn servers(&self) -> &[String] {
        &self.source.settings().bootstrap_servers
    }
}

/// A source connector or one of its tasks.
pub struct MapWriter<'a> {
    pub connector: &'a str,
    pub deployment: &'a Deployment,
    /// For a map topic that it has to create.
    pub factor: ReplicationFactor,
    pub lease: &'a Lease,
    pub reporter: &'a Reporter,
}

impl MapWriter<'_> {
    fn key(&self) -> SourceConnector {
        let Deployment { offsets_topic, kafka_cluster_id, .. } = self.deployment;
        SourceConnector {
            connector: self.connector.into(),
            offsets_topic: offsets_topic.clone(),
            cluster: kafka_cluster_id.as_str().into(),
        }
    }
}
