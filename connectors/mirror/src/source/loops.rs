//! Keeps out a topic that an opposite flow copies back under the same name, since its records
//! would go round for ever.

use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigError, split_list, with_prefix};
use tain_connector::regex::JavaRegex;
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogRecord, Metadata, TopicPartition};

use super::SourceSettings;
use super::connector::Mirror;
use super::survey::{Refusal, Survey};
use crate::FlowSettings;
use crate::policy::Naming;
use crate::rounds::epoch_millis;
use crate::tail::{Digest, Tail};

/// Dedicated mode puts the opposite flow's keys behind this, when the same file enables that flow.
const IN_FILE: &str = "tain.opposite.";
/// A cluster of Tain workers writes to its members topic far more often than this.
const SILENCE_MILLIS: i64 = 30_000;
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);

/// The flow from our target to our source.
pub(super) struct Opposite {
    settings: SourceSettings,
    config: Props,
}

impl Opposite {
    pub fn in_file(flow: &FlowSettings, config: &Props) -> Result<Option<Self>, ConfigError> {
        let config = with_prefix(config, IN_FILE);
        if config.is_empty() { Ok(None) } else { Self::parse(flow, config).map_err(|error| error.under(IN_FILE)) }
    }

    /// `None` for a flow that copies nothing, or that has a filter transform to break loops with.
    fn parse(flow: &FlowSettings, mut config: Props) -> Result<Option<Self>, ConfigError> {
        config.entry("source.cluster.alias".to_owned()).or_insert_with(|| flow.target_alias.clone());
        config.entry("target.cluster.alias".to_owned()).or_insert_with(|| flow.source_alias.clone());
        let settings = SourceSettings::parse(&config)?;
        Ok((settings.flow.enabled && !has_filter(&config)).then_some(Self { settings, config }))
    }

    fn copies_back(&self, topic: &str) -> bool {
        let routed = transforms(&self.config, "RegexRouter").fold(self.settings.flow.remote_topic(topic), route);
        self.settings.select(topic).is_ok() && routed == topic
    }
}

/// Whether a dedicated file gives this flow and its opposite the identity policy, with nothing to break a loop.
pub(crate) fn loops_in_file(config: &Props) -> bool {
    let keeps_names = |flow: &FlowSettings| flow.enabled && flow.policy.naming == Naming::Identity;
    let Some(flow) = FlowSettings::parse(config).ok().filter(keeps_names) else { return false };
    !has_filter(config)
        && matches!(Opposite::in_file(&flow, config), Ok(Some(opposite)) if keeps_names(&opposite.settings.flow))
}

pub(super) fn has_filter(config: &Props) -> bool {
    transforms(config, "Filter").next().is_some()
}

/// The keys of each transform of one class, in the order that they run.
fn transforms<'a>(config: &'a Props, class: &'a str) -> impl Iterator<Item = Props> + 'a {
    let aliases = split_list(config.get("transforms").map_or("", String::as_str));
    let all = aliases.map(|alias| with_prefix(config, &format!("transforms.{alias}.")));
    all.filter(move |keys| keys.get("type").is_some_and(|name| name.trim().ends_with(class)))
}

fn route(topic: String, router: Props) -> String {
    let rename = || {
        let regex = JavaRegex::new(router.get("regex")?).ok().filter(|regex| regex.matches(&topic) == Ok(true))?;
        regex.replace_first(&topic, router.get("replacement")?).ok()
    };
    rename().unwrap_or(topic)
}

/// The source connector's config in the config topic of a dedicated flow, Java's or Tain's.
#[derive(Default)]
struct StoredConfig(Option<Props>);

impl Digest for StoredConfig {
    fn take(&mut self, record: LogRecord) -> Result<(), String> {
        #[derive(serde::Deserialize)]
        struct Stored {
            properties: Props,
        }
        if record.key.as_deref() == Some(b"connector-MirrorSourceConnector") {
            // The parser's own message could quote a secret.
            let stored = record.value.map(|value| serde_json::from_slice::<Stored>(&value)).transpose();
            self.0 = stored.map_err(|_| "it is not a connector's config")?.map(|stored| stored.properties);
        }
        Ok(())
    }
}

pub(super) struct LoopGuard<'a> {
    mirror: &'a Mirror,
    in_file: Option<Opposite>,
    /// Run by another deployment, as far as the source showed when it last answered.
    elsewhere: Option<Opposite>,
    config_topic: String,
    stored: Tail<StoredConfig>,
}

impl<'a> LoopGuard<'a> {
    pub fn new(mirror: &'a Mirror, in_file: Option<Opposite>) -> Self {
        let config_topic = format!("mm2-configs.{}.internal", mirror.settings.flow.target_alias);
        let stored = Tail::new(&mirror.source, &config_topic);
        Self { mirror, in_file, elsewhere: None, config_topic, stored }
    }

    pub async fn refuse_loops(&mut self, survey: &mut Survey, source: &Metadata) {
        let same_name: Vec<_> =
            survey.mirrored.iter().filter(|(_, topic)| topic.keeps_name).map(|(name, _)| name.clone()).collect();
        if same_name.is_empty() || self.mirror.settings.has_filter_transform {
            return;
        }
        if self.in_file.is_none() {
            self.look_elsewhere(source).await;
        }
        let Some(opposite) = self.in_file.as_ref().or(self.elsewhere.as_ref()) else { return };
        for topic in same_name.iter().filter(|topic| opposite.copies_back(topic)) {
            let flow = &opposite.settings.flow;
            let cause = format!("{flow} copies it back under the same name, so its records would loop for ever");
            let remedy = Some("exclude it from one of the two flows, or use DefaultReplicationPolicy".to_owned());
            survey.refuse(topic, Refusal { kind: "loop", cause, remedy });
        }
    }

    async fn look_elsewhere(&mut self, source: &Metadata) {
        const SUBJECT: &str = "the check for an opposite flow";
        let reporter = &self.mirror.context.reporter;
        match tokio::time::timeout(LOOKUP_LIMIT, self.running_elsewhere(source)).await {
            Ok(Ok(opposite)) => {
                self.elsewhere = opposite;
                reporter.resolve(SUBJECT);
            }
            Ok(Err(error)) => reporter.raise(SUBJECT, "refused", error.to_string(), None),
            Err(_) => reporter.raise(SUBJECT, "unreachable", format!("{} is slow to answer", self.config_topic), None),
        }
    }

    /// A stored config alone proves nothing: turning a stopped flow round is how people fail back.
    async fn running_elsewhere(&mut self, source: &Metadata) -> Result<Option<Opposite>, Error> {
        if !source.topics.contains_key(self.config_topic.as_str()) {
            return Ok(None);
        }
        self.stored.catch_up().await?;
        let flow = &self.mirror.settings.flow;
        // A config that does not parse, such as one with a custom policy, says nothing about names.
        let opposite = self.stored.digest.0.clone().and_then(|config| Opposite::parse(flow, config).ok().flatten());
        let group = format!("{}-mm2", flow.target_alias);
        Ok(if opposite.is_some() && has_workers(&self.mirror.source, &group, source).await? { opposite } else { None })
    }
}

/// Tain's workers show in their members topic, and Java's in their group.
async fn has_workers(cluster: &Client, group: &str, listing: &Metadata) -> Result<bool, Error> {
    let members = TopicPartition::new(format!("mm2-members.{group}.internal"), 0);
    if listing.topics.contains_key(&members.topic) {
        let since = OffsetAt::Time(epoch_millis() - SILENCE_MILLIS);
        let mut recent = cluster.list_offsets(std::slice::from_ref(&members), since, Isolation::ReadUncommitted).await;
        if recent.remove(&members).transpose()?.is_some_and(|recent| recent.offset >= 0) {
            return Ok(true);
        }
    }
    let described = cluster.describe_groups(&[group.to_owned()]).await.remove(group).transpose()?;
    Ok(described.is_some_and(|group| !group.members.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::tests::props;
    use crate::source::settings::tests::settings;

    const IDENTITY: (&str, &str) = ("replication.policy.class", "IdentityReplicationPolicy");

    fn copies_back(entries: &[(&str, &str)], topic: &str) -> bool {
        Opposite::parse(&settings(&[]).flow, props(entries)).unwrap().is_some_and(|flow| flow.copies_back(topic))
    }

    #[test]
    fn only_a_running_flow_that_selects_the_topic_and_keeps_its_name_makes_a_loop() {
        assert!(copies_back(&[IDENTITY], "t"));
        assert!(!copies_back(&[], "t") && !copies_back(&[IDENTITY], "heartbeats"));
        assert!(!copies_back(&[IDENTITY, ("topics", "u")], "t"));
        assert!(!copies_back(&[IDENTITY, ("enabled", "false")], "t"));
    }

    #[test]
    fn a_router_can_close_a_loop_and_a_filter_breaks_one() {
        let strip = [
            ("transforms", "x"),
            ("transforms.x.type", "org.apache.kafka.connect.transforms.RegexRouter"),
            ("transforms.x.regex", r"B\.(.*)"),
            ("transforms.x.replacement", "$1"),
        ];
        assert!(copies_back(&strip, "t"));
        assert!(!copies_back(&[IDENTITY, ("transforms", "x"), ("transforms.x.type", "Filter")], "t"));
    }
}
