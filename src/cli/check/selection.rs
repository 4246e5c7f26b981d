//! Which topics the source connector would mirror, and which it would leave out.

use std::sync::Arc;

use tain_connector::Pipeline;
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_kafka::Metadata;
use tain_kafka::admin::NewTopic;
use tain_mirror::flow::SourceSettings;
use tain_mirror::state::loops::UnmarkedReason;
use tain_mirror::topics::{Preview, PreviewedTopic, preview};

use super::probe::{Probe, Reached};
use super::report::{Level, MirroredTopic, some_of};

/// Also gives the copies that a start would create. `target` is `None` where it cannot be reached.
pub(super) async fn copies(
    probe: &mut Probe,
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    source: &Reached,
    target: Option<&Reached>,
    idempotent: bool,
) -> Option<(Vec<MirroredTopic>, Vec<NewTopic>)> {
    let flow = &settings.flow;
    let unmarked_reason = (!idempotent).then_some(UnmarkedReason::NoIdempotence);
    let unknown = Metadata::default();
    let listings = [&source.metadata, target.map_or(&unknown, |target| &target.metadata)];
    let previewed = async { Ok(preview(settings, pipeline, &source.client, listings, unmarked_reason).await) };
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
    let copy = |(source, it): (Arc<str>, PreviewedTopic)| MirroredTopic {
        source,
        target: it.target.map(|target| target.to_string()),
        two_way: it.two_way,
    };
    Some((mirrored.into_iter().map(copy).collect(), to_create))
}

/// A missing right to describe configs is found and reported apart from this.
async fn compacted(probe: &mut Probe, source: &Reached, topics: &[Arc<str>]) -> Vec<Arc<str>> {
    let described = probe.ask(&source.client, async { Ok(source.client.describe_topic_configs(topics).await) }).await;
    let compacted = described.into_iter().flatten().filter_map(|(topic, configs)| {
        configs.ok()?.get("cleanup.policy")?.value.as_ref()?.contains("compact").then_some(topic)
    });
    compacted.collect()
}
