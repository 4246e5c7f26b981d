//! Where a key must stand to have an effect, in each kind of file.

use std::collections::BTreeSet;

use tain_connector::Props;

use super::vocabulary::{Use, Vocabulary, kind_of};
use crate::settings::MirrorFile;
use crate::settings::dedicated::Layers;

const SIDES: [&str; 3] = ["source.", "target.", "cluster."];
const CLIENTS: [&str; 3] = ["producer.", "consumer.", "admin."];

/// The keys of one kind of file.
pub(super) trait KeySpace {
    fn use_of(&self, key: &str) -> Use;

    /// The same name under other prefixes, the likeliest first. They need not be valid.
    fn other_places(&self, key: &str) -> Vec<String>;
}

pub(super) struct WorkerKeys<'a>(pub &'a Vocabulary);

impl KeySpace for WorkerKeys<'_> {
    fn use_of(&self, key: &str) -> Use {
        match self.0.in_worker(key).max(self.0.in_process(key)) {
            Use::Unknown if self.0.in_connector(key) == Use::Used => {
                Use::Misplaced("belongs in a connector's config, and is ignored here".to_owned())
            }
            found => found,
        }
    }

    fn other_places(&self, key: &str) -> Vec<String> {
        let (client, name) = client_and_name(key);
        vec![format!("{client}{name}")]
    }
}

pub(super) struct ConnectorKeys<'a>(pub &'a Vocabulary);

impl KeySpace for ConnectorKeys<'_> {
    fn use_of(&self, key: &str) -> Use {
        self.0.in_connector(key)
    }

    fn other_places(&self, key: &str) -> Vec<String> {
        let side = if key.starts_with("target.") { "target" } else { "source" };
        match client_and_name(key) {
            (client, name) if client == "producer." => vec![format!("producer.override.{name}")],
            (_, name) => vec![format!("{side}.cluster.{name}"), format!("{side}.consumer.{name}")],
        }
    }
}

pub(super) struct MirrorKeys<'a> {
    vocabulary: &'a Vocabulary,
    declared: BTreeSet<&'static str>,
    aliases: &'a [String],
    /// Source and target of each flow, the enabled ones first.
    flows: Vec<(&'a str, &'a str)>,
}

impl<'a> MirrorKeys<'a> {
    pub fn new(mirror: &'a MirrorFile, vocabulary: &'a Vocabulary) -> Self {
        let mut flows: Vec<_> = mirror.flows().iter().collect();
        flows.sort_by_key(|flow| !flow.enabled);
        Self {
            vocabulary,
            declared: vocabulary.top_level.iter().map(|definition| definition.key).collect(),
            aliases: mirror.clusters(),
            flows: flows.iter().map(|flow| (flow.source.as_str(), flow.target.as_str())).collect(),
        }
    }

    /// The declared alias that `text` starts with, and what follows `separator` after it.
    fn alias_before<'k>(&self, separator: &str, text: &'k str) -> Option<(&'a str, &'k str)> {
        let split = |alias: &'a String| Some((alias.as_str(), text.strip_prefix(alias)?.strip_prefix(separator)?));
        self.aliases.iter().filter_map(split).max_by_key(|(alias, _)| alias.len())
    }

    fn flow_of<'k>(&self, key: &'k str) -> Option<((&'a str, &'a str), &'k str)> {
        let (source, rest) = self.alias_before("->", key)?;
        let (target, name) = self.alias_before(".", rest).filter(|(target, _)| *target != source)?;
        Some(((source, target), name))
    }

    /// Layers a file that holds only `key`, and judges it wherever it arrives.
    fn use_in_flow(&self, key: &str, (source, target): (&str, &str)) -> Use {
        let file = Props::from([(key.to_owned(), String::new())]);
        let layers = Layers::new(&file, &self.declared);
        let in_worker = layers.worker(target).into_keys().map(|name| self.vocabulary.in_worker(&name));
        let in_connector = layers.connector(source, target).into_keys().map(|name| self.vocabulary.in_connector(&name));
        in_worker.chain(in_connector).max().unwrap_or(Use::Unknown)
    }

    /// The declared alias that `written` is a slip for.
    fn nearest_alias(&self, written: &str) -> Option<&'a str> {
        let likeness =
            |alias: &str| strsim::normalized_damerau_levenshtein(&alias.to_lowercase(), &written.to_lowercase());
        let nearest = self.aliases.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
        (likeness(nearest) > 0.6).then_some(nearest)
    }

    /// `key` with its aliases and its arrow spelled as the file declares them.
    fn with_declared_aliases(&self, key: &str) -> Option<String> {
        let (scope, name) = key.split_once('.').filter(|(scope, _)| scope.len() < 200)?;
        let aliases = scope.split(['>', '→']).map(|alias| self.nearest_alias(alias.trim_end_matches('-')));
        Some(format!("{}.{name}", aliases.collect::<Option<Vec<_>>>()?.join("->")))
    }

    fn why_unknown(&self, key: &str) -> Use {
        let declared = self.aliases.join(", ");
        let name = self.alias_before(".", key).map_or(key, |(_, name)| name);
        let name = self.flow_of(key).map_or(name, |(_, name)| name);
        let vocabulary = self.vocabulary;
        if name == key && key.contains("->") {
            Use::Misplaced(format!("is ignored, because it names no flow between the declared clusters ({declared})"))
        } else if vocabulary.in_worker(name).max(vocabulary.in_connector(name)).max(vocabulary.in_process(name))
            > Use::Unknown
        {
            Use::Misplaced("is ignored in this place".to_owned())
        } else if name == key && key.ends_with(".bootstrap.servers") {
            Use::Misplaced(format!("is ignored, because it names none of the declared clusters ({declared})"))
        } else {
            Use::Unknown
        }
    }
}

impl KeySpace for MirrorKeys<'_> {
    fn use_of(&self, key: &str) -> Use {
        const NOBODY: &str = "\0";
        let in_flows = match (self.flow_of(key), self.alias_before(".", key)) {
            (Some((flow, _)), _) => self.use_in_flow(key, flow),
            (None, Some((alias, _))) => {
                self.use_in_flow(key, (alias, NOBODY)).max(self.use_in_flow(key, (NOBODY, alias)))
            }
            (None, None) if key == "clusters" => Use::Used,
            (None, None) => self.use_in_flow(key, (NOBODY, NOBODY)),
        };
        match in_flows.max(self.vocabulary.in_process(key)) {
            Use::Unknown => self.why_unknown(key),
            found => found,
        }
    }

    fn other_places(&self, key: &str) -> Vec<String> {
        let (flow, alias, rest) = match (self.flow_of(key), self.alias_before(".", key)) {
            (Some((flow, rest)), _) => (Some(flow), None, rest),
            (None, Some((alias, rest))) => {
                (self.flows.iter().copied().find(|flow| flow.0 == alias || flow.1 == alias), Some(alias), rest)
            }
            (None, None) => (self.flows.first().copied(), None, key),
        };
        let mut places = Vec::from_iter(self.with_declared_aliases(key));
        if let Some((source, target)) = flow {
            let (client, name) = client_and_name(rest);
            let reads = client == "consumer." || rest.starts_with("source.");
            let alias = alias.unwrap_or(if reads { source } else { target });
            places.extend([format!("{alias}.{client}{name}"), format!("{source}->{target}.{rest}"), rest.to_owned()]);
        }
        places
    }
}

/// Splits off every prefix that says whose setting a key is. Gives the prefix of the client that
/// it is for, if any, and its bare name.
fn client_and_name(key: &str) -> (String, &str) {
    let (mut client, mut name) = ("", key);
    while let Some(prefix) =
        SIDES.iter().chain(&CLIENTS).chain(&["override."]).find(|prefix| name.starts_with(**prefix))
    {
        name = &name[prefix.len()..];
        client = if CLIENTS.contains(prefix) { prefix } else { client };
    }
    (kind_of(name).map_or_else(|| client.to_owned(), |kind| format!("{kind}.")), name)
}
