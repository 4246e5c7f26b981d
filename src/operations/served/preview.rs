//! Tries a connector's config on its clusters, and says which topics it would mirror. Nothing is written.

use std::collections::BTreeMap;

use futures::future::OptionFuture;
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_connector::{Pipeline, Props};
use tain_kafka::{Client, ClientSettings, Error, Metadata};
use tain_mirror::flow::{ClientKind, FlowSettings, Side, SourceSettings, some_of, spelling};
use tain_mirror::schemas::{SchemaSettings, probe_import};
use tain_mirror::state::loops::UnmarkedReason;
use tain_mirror::topics;
use tain_rest_api::types::{KeyFault, Preview, PreviewedTopic};
use tain_rest_api::{ApiError, ApiResult};

use crate::operations::trial::{
    failing_brokers, in_time, place_of, read_map, same_login, unlisted_names, why_not_created,
};
use crate::plugins;
use crate::worker::Observer;
use crate::worker::clients::OVERRIDDEN_SERVERS;

const SERVERS: &str = "bootstrap.servers";
const TOPICS: &str = "topics";
const TOPICS_LISTED: usize = 1000;
const LEFT_OUT_LISTED: usize = 10;

/// A cluster, as the connector's admin client sees it.
struct Reached {
    client: Client,
    listing: Metadata,
}

/// The trial of one of the connector's two clusters.
struct ClusterTrial<'a> {
    worker: &'a Observer,
    /// With its references resolved.
    config: &'a Props,
    flow: &'a FlowSettings,
    side: Side,
    found: Preview,
}

/// The config passes the checks of one that is stored, and so reaches no file, provider or host that such a one may not.
pub(super) async fn preview(worker: &Observer, sent: &Props) -> ApiResult<Preview> {
    let faults = worker.faults(sent).await;
    if !faults.is_empty() {
        return Err(ApiError::InvalidConfig(faults.iter().map(ToString::to_string).collect()));
    }
    let invalid = |fault: String| ApiError::InvalidConfig(vec![fault]);
    let (config, pipeline) = worker.as_it_runs(sent).map_err(|failure| invalid(failure.to_string()))?;
    if !plugins::reads_source_cluster(&config) && !plugins::writes_heartbeats(&config) {
        return Err(ApiError::BadRequest("Only a source, a checkpoint or a heartbeat connector has a preview".into()));
    }
    let flow = FlowSettings::parse(&config).map_err(|error| invalid(error.hidden().to_string()))?;
    let [mut of_source, mut of_target] = [Side::Source, Side::Target].map(|side| ClusterTrial {
        worker,
        config: &config,
        flow: &flow,
        side,
        found: Preview::default(),
    });
    let source = OptionFuture::from(plugins::reads_source_cluster(&config).then(|| of_source.source()));
    let (source, target, of_registries) = tokio::join!(source, of_target.target(), try_registries(&config));
    let mut found = of_source.found;
    found.errors.extend(of_registries);
    found.errors.extend(of_target.found.errors);
    found.warnings.extend(of_target.found.warnings);
    if let Some(source) = source.flatten().filter(|_| plugins::copies_topics(&config)) {
        let settings = SourceSettings::parse(&config).map_err(|error| invalid(error.hidden().to_string()))?;
        match select(&settings, &*pipeline, &source, target.as_ref()).await {
            Ok(mut selected) => {
                selected.refuse_worker_topics(worker.own_topics(), &source.listing);
                if let Some((target, _)) = &target
                    && let Err(cause) = refuse_uncreatable(&mut selected, target).await
                {
                    found.warnings.push(KeyFault::new(TOPICS, cause));
                }
                list_topics(&mut found, selected, &flow, &unlisted_names(&config, &source.listing));
            }
            Err(cause) => found.errors.push(KeyFault::new(TOPICS, cause)),
        }
    }
    Ok(found)
}

/// Whether both schema registries answer, if the config names them, and the target's can keep ids.
async fn try_registries(config: &Props) -> Vec<KeyFault> {
    let Ok(Some(schemas)) = SchemaSettings::parse(config) else { return Vec::new() };
    let [source, target] = [Side::Source, Side::Target].map(|side| schemas.registry(side));
    let outcomes = tokio::join!(source.ping(), probe_import(&target));
    let faults = [(Side::Source, outcomes.0.err()), (Side::Target, outcomes.1.err())].into_iter();
    let key = |side| format!("{side}.cluster.schema.registry.url");
    faults.filter_map(|(side, error)| Some(KeyFault::new(&key(side), error?.to_string()))).collect()
}

impl ClusterTrial<'_> {
    async fn source(&mut self) -> Option<Reached> {
        let reached = self.admin().await?;
        let consumer = self.settings(ClientKind::Consumer)?;
        if !same_login(&consumer, reached.client.settings()) {
            self.reach(ClientKind::Consumer, consumer).await?;
        }
        Some(reached)
    }

    /// With the settings that the tasks would write with.
    async fn target(&mut self) -> Option<(Reached, ClientSettings)> {
        let reached = self.admin().await?;
        let producer = in_time(self.flow.alias(self.side), self.worker.producer(self.config)).await.flatten();
        let producer = producer.map_err(|cause| self.fail(ClientKind::Producer, SERVERS, cause)).ok()?;
        if !same_login(&producer, reached.client.settings()) {
            self.reach(ClientKind::Producer, producer.clone()).await?;
        }
        Some((reached, producer))
    }

    async fn admin(&mut self) -> Option<Reached> {
        let settings = self.settings(ClientKind::Admin)?;
        self.reach(ClientKind::Admin, settings).await
    }

    fn settings(&mut self, kind: ClientKind) -> Option<ClientSettings> {
        let settings = self.flow.client(self.side, kind, "preview");
        settings.map_err(|error| self.fail(kind, SERVERS, error.hidden().to_string())).ok()
    }

    /// Logs in, lists the topics, and tries the address that each broker advertises.
    async fn reach(&mut self, kind: ClientKind, settings: ClientSettings) -> Option<Reached> {
        let client = Client::new(self.flow.alias(self.side), settings);
        let listing = match in_time(&place_of(&client), client.metadata(None)).await {
            Ok(outcome) => outcome.map_err(|error| (key_at_fault(&error, client.settings()), error.to_string())),
            Err(silence) => Err((SERVERS, silence)),
        };
        let listing = listing.map_err(|(key, cause)| self.fail(kind, key, cause)).ok()?;
        let failures = failing_brokers(&client, &listing).await;
        let (is_reached, key) = (failures.len() < listing.brokers.len(), self.key(kind, SERVERS));
        let faults = if is_reached { &mut self.found.warnings } else { &mut self.found.errors };
        faults.extend(failures.into_iter().map(|cause| KeyFault::new(&key, cause)));
        is_reached.then_some(Reached { client, listing })
    }

    fn fail(&mut self, kind: ClientKind, key: &str, cause: String) {
        self.found.errors.push(KeyFault::new(&self.key(kind, key), cause));
    }

    /// A client's `key` as the config spells it, or would.
    fn key(&self, kind: ClientKind, key: &str) -> String {
        let overridden = Some(OVERRIDDEN_SERVERS.replace(SERVERS, key));
        let overridden = overridden.filter(|key| kind == ClientKind::Producer && self.config.contains_key(key));
        let spelt = overridden.or_else(|| spelling(self.config, self.side, kind, key));
        spelt.unwrap_or_else(|| format!("{}.cluster.{key}", self.side))
    }
}

/// A failed TLS handshake names the setting to look at.
fn key_at_fault(error: &Error, settings: &ClientSettings) -> &'static str {
    let Error::Authentication { cause, .. } = error else { return SERVERS };
    let named = ["ssl.truststore.location", "ssl.keystore.location"].into_iter().find(|key| cause.contains(key));
    let is_login = settings.sasl.is_some() && !cause.contains("certificate") && !cause.contains("ssl.");
    named.unwrap_or(if is_login { "sasl.jaas.config" } else { "security.protocol" })
}

/// A target that cannot be reached counts as empty.
async fn select(
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    source: &Reached,
    target: Option<&(Reached, ClientSettings)>,
) -> Result<topics::Preview, String> {
    let (map_topic, empty) = (settings.flow.map_topic(), Metadata::default());
    let is_idempotent = target.is_none_or(|(_, producer)| producer.producer.is_idempotent());
    let (target, unmarked_reason) = (target.map(|it| &it.0), (!is_idempotent).then_some(UnmarkedReason::NoIdempotence));
    let selected = async {
        let map = OptionFuture::from(target.map(|it| read_map(&it.client, &it.listing, &map_topic))).await.flatten();
        let listings = [&source.listing, target.map_or(&empty, |target| &target.listing)];
        let clients = (&source.client, target.map(|target| &target.client));
        topics::preview(settings, pipeline, clients, map.as_ref(), listings, unmarked_reason).await
    };
    in_time("one of the clusters", selected).await?.map_err(|error| error.to_string())
}

/// Asks the target whether it would make the first of the copies that it lacks.
async fn refuse_uncreatable(selected: &mut topics::Preview, target: &Reached) -> Result<(), String> {
    let asked = &selected.to_create[..selected.to_create.len().min(TOPICS_LISTED)];
    let outcomes = in_time(&place_of(&target.client), target.client.validate_topics(asked)).await?;
    let refusals = BTreeMap::from_iter(outcomes.into_iter().filter_map(|(copy, it)| Some((copy, it.err()?))));
    selected.mirrored.retain(|topic, it| {
        let Some((copy, error)) = it.target.as_ref().and_then(|copy| refusals.get_key_value(copy)) else { return true };
        let why = why_not_created(error, copy, &target.listing);
        let cause = format!("{} would not create {copy}: {why}", target.client.alias());
        selected.refused.insert(topic.clone(), Diagnosis::new(ProblemKind::Refused, cause));
        false
    });
    Ok(())
}

fn list_topics(found: &mut Preview, mut selected: topics::Preview, flow: &FlowSettings, unlisted: &[&str]) {
    let source = &flow.source_alias;
    selected.mirrored.retain(|topic, _| !flow.policy.is_heartbeats(topic));
    selected.refused.retain(|topic, it| it.kind != ProblemKind::Cycle && !flow.policy.is_heartbeats(topic));
    if selected.mirrored.is_empty() {
        let cause = match selected.refused.is_empty() {
            true => format!("This matches no topic that the login may describe on {source}"),
            false => "Every topic that this matches would be left out".to_owned(),
        };
        found.errors.push(KeyFault::new(TOPICS, cause));
    } else if !unlisted.is_empty() {
        let cause = format!("{source} has no topic {}, or the login may not describe it", some_of(unlisted));
        found.warnings.push(KeyFault::new(TOPICS, cause));
    }
    let more = selected.refused.len().saturating_sub(LEFT_OUT_LISTED);
    for (topic, Diagnosis { cause, remedy, .. }) in selected.refused.into_iter().take(LEFT_OUT_LISTED) {
        let remedy = remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
        found.warnings.push(KeyFault::new(TOPICS, format!("{topic} would be left out: {cause}{remedy}")));
    }
    found.warnings.extend((more > 0).then(|| KeyFault::new(TOPICS, format!("So would {more} more"))));
    found.topic_count = Some(selected.mirrored.len());
    found.topics.extend(selected.mirrored.into_iter().take(TOPICS_LISTED).map(|(topic, it)| PreviewedTopic {
        topic: topic.to_string(),
        target_topic: it.target.map(|target| target.to_string()),
        two_way: it.two_way,
    }));
}
