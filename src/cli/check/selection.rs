//! Which topics the source connector would mirror, and which it would leave out.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Pipeline;
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_kafka::Metadata;
use tain_kafka::admin::NewTopic;
use tain_mirror::flow::SourceSettings;
use tain_mirror::state::loops::UnmarkedReason;
use tain_mirror::state::map::MapTopic;
use tain_mirror::topics::{Preview, PreviewedTopic, REMEDY, RefusedChange, preview, preview_sync};

use super::probe::{Probe, Reached, TOPICS_PER_QUESTION};
use super::report::{Level, MirroredTopic, some_of};
use crate::operations::trial::read_map;

/// Also gives the copies that a start would create. `target` is `None` where it cannot be reached.
pub(super) async fn copies(
    probe: &mut Probe,
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    source: &Reached,
    target: Option<&Reached>,
    idempotent: bool,
    offsets_topic: Option<&str>,
) -> Option<(Vec<MirroredTopic>, Vec<NewTopic>)> {
    let flow = &settings.flow;
    let unmarked_reason = (!idempotent).then_some(UnmarkedReason::NoIdempotence);
    let unknown = Metadata::default();
    let listings = [&source.metadata, target.map_or(&unknown, |target| &target.metadata)];
    let map = match target {
        // A missing right to read it is found and reported apart from this.
        Some(target) => read_map(&target.client, &target.metadata, &flow.map_topic()).await,
        None => None,
    };
    let rival = map.as_ref().zip(offsets_topic).and_then(|(map, offsets_topic)| {
        let servers = &source.client.settings().bootstrap_servers;
        Some((
            map.state().sources().rival(&source.metadata.cluster_id, servers, offsets_topic)?.servers.join(","),
            offsets_topic,
        ))
    });
    if let Some((servers, offsets_topic)) = rival {
        let advice = "If that is another source, give this one its own group.id and storage topics, or it takes the other's place";
        probe.note(
            Level::Warning,
            format!("{flow}: {offsets_topic} belongs to a flow from the cluster at {servers}. {advice}"),
        );
    }
    let clients = (&source.client, target.map(|target| &target.client));
    let previewed = async { Ok(preview(settings, pipeline, clients, map.as_ref(), listings, unmarked_reason).await) };
    let previewed = probe.ask(&source.client, previewed).await?;
    let Preview { mirrored, refused, to_create } =
        previewed.map_err(|error| probe.note(Level::Error, error.to_string())).ok()?;

    for (topic, Diagnosis { kind, cause, remedy }) in refused {
        let level = if kind == ProblemKind::Cycle { Level::Warning } else { Level::Error };
        let remedy = remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
        probe.note(level, format!("{flow} leaves out {topic}: {cause}{remedy}"));
    }
    let two_way: Vec<_> = mirrored.iter().filter(|(_, it)| it.two_way).map(|(topic, _)| topic.clone()).collect();
    let compacted = compacted(probe, source, &two_way).await;
    if !compacted.is_empty() {
        let topics = some_of("compacted two-way topic", &compacted);
        let risk = "a key that is written on both clusters can end with different values on them";
        probe.note(Level::Warning, format!("{flow}: in the {topics}, {risk}"));
    }
    if let Some(target) = target.filter(|_| settings.sync_configs.is_some()) {
        let copies = mirrored
            .iter()
            .filter(|(_, it)| !it.two_way)
            .filter_map(|(topic, it)| Some((topic.clone(), it.target.clone()?)));
        let existing = Vec::from_iter(copies.filter(|(_, copy)| target.metadata.topics.contains_key(copy)));
        config_sync(probe, settings, [source, target], map.as_ref(), &existing).await;
    }
    let copy = |(source, it): (Arc<str>, PreviewedTopic)| MirroredTopic {
        source,
        target: it.target.map(|target| target.to_string()),
        two_way: it.two_way,
        keeps_offsets: false,
    };
    Some((mirrored.into_iter().map(copy).collect(), to_create))
}

async fn config_sync(
    probe: &mut Probe,
    settings: &SourceSettings,
    [source, target]: [&Reached; 2],
    map: Option<&MapTopic>,
    pairs: &[(Arc<str>, Arc<str>)],
) {
    let mut refused = BTreeMap::<_, Vec<_>>::new();
    for pairs in pairs.chunks(TOPICS_PER_QUESTION) {
        let previewed = async { Ok(preview_sync(settings, [&source.client, &target.client], map, pairs).await) };
        for RefusedChange { copy, config, is_needed } in probe.ask(&target.client, previewed).await.unwrap_or_default()
        {
            refused.entry((is_needed, config.to_string())).or_default().push(copy);
        }
    }
    for ((is_needed, config), copies) in refused {
        let news = format!("for {}, {} refuses {config}", some_of("topic", &copies), target.client.alias());
        match is_needed {
            true => probe.note(Level::Error, format!("{news}; {REMEDY}")),
            false => probe.note(Level::Warning, news),
        }
    }
}

/// A missing right to describe configs is found and reported apart from this.
async fn compacted(probe: &mut Probe, source: &Reached, topics: &[Arc<str>]) -> Vec<Arc<str>> {
    let described = probe.ask(&source.client, async { Ok(source.client.describe_topic_configs(topics).await) }).await;
    let compacted = described.into_iter().flatten().filter_map(|(topic, configs)| {
        configs.ok()?.get("cleanup.policy")?.value.as_ref()?.contains("compact").then_some(topic)
    });
    compacted.collect()
}
