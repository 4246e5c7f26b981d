//! What the config of a flow from our target to our source says that it copies.

use tain_connector::Props;
use tain_connector::config::{split_list, with_prefix};
use tain_connector::regex::JavaRegex;

use super::FlowSettings;
use super::source_settings::SourceSettings;

/// Dedicated mode puts the opposite flow's keys behind this, when the same file enables that flow.
const IN_FILE: &str = "tain.opposite.";

pub struct OppositeFlow {
    settings: SourceSettings,
    config: Props,
}

impl OppositeFlow {
    pub fn in_file(flow: &FlowSettings, config: &Props) -> Option<Self> {
        Self::parse(flow, Some(with_prefix(config, IN_FILE)).filter(|config| !config.is_empty())?)
    }

    /// `None` for a flow that copies nothing, or that has a filter transform to break loops with. A config
    /// that does not parse, such as one with a custom policy, says nothing about names.
    pub fn parse(flow: &FlowSettings, mut config: Props) -> Option<Self> {
        config.entry("source.cluster.alias".to_owned()).or_insert_with(|| flow.target_alias.clone());
        config.entry("target.cluster.alias".to_owned()).or_insert_with(|| flow.source_alias.clone());
        let settings = SourceSettings::parse(&config).ok()?;
        (settings.flow.enabled && !settings.has_filter_transform).then_some(Self { settings, config })
    }

    pub fn flow(&self) -> &FlowSettings {
        &self.settings.flow
    }

    /// Whether it copies `copy`, a topic on our target, into `topic` on our source.
    pub fn copies_back(&self, topic: &str, copy: &str) -> bool {
        let routed = transforms(&self.config, "RegexRouter").fold(self.flow().remote_topic(copy), route);
        self.settings.select(copy).is_ok() && routed == topic
    }
}

pub fn has_filter(config: &Props) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::source_settings::tests::settings;
    use crate::flow::tests::props;

    const IDENTITY: (&str, &str) = ("replication.policy.class", "IdentityReplicationPolicy");

    fn copies_back(entries: &[(&str, &str)], topic: &str) -> bool {
        OppositeFlow::parse(&settings(&[]).flow, props(entries)).is_some_and(|flow| flow.copies_back(topic, topic))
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
