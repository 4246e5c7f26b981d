//! Which map topic belongs to which source, where several sources have one alias on one target. It does no I/O.
//!
//! Each source connector notes its source in the map topic that is named for the alias. The first source keeps that
//! topic as its map, and each other one has a map that is named for its cluster id too.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::flow::map_topic;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceConnector {
    pub connector: Arc<str>,
    pub offsets_topic: Arc<str>,
    /// The id of the cluster that has the offsets topic.
    pub cluster: Arc<str>,
}

/// Written once, so a source that is rebuilt goes on being known by its first id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCluster {
    pub cluster: Arc<str>,
    pub servers: Vec<String>,
    /// Whether it asks for the alias's own map. If another source has asked first, it does not get it.
    pub is_first: bool,
}

/// In the order of their records.
#[derive(Debug, Default)]
pub struct Sources(Vec<(SourceConnector, SourceCluster)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MapChoice {
    OfAlias,
    OfCluster(Arc<str>),
}

impl MapChoice {
    pub fn topic(&self, alias: &str) -> String {
        let Self::OfCluster(id) = self else { return map_topic(alias) };
        // Some services' ids have letters that no topic's name may.
        let legal = id.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' });
        map_topic(&format!("{alias}.{}", String::from_iter(legal.take(64))))
    }
}

impl Sources {
    pub fn of(&self, connector: &SourceConnector) -> Option<&SourceCluster> {
        self.0.iter().find(|(known, _)| known == connector).map(|(_, source)| source)
    }

    pub fn choice_of(&self, source: &SourceCluster) -> MapChoice {
        let first = self.0.iter().map(|(_, source)| source).find(|source| source.is_first);
        match source.is_first && first.is_none_or(|first| first.cluster == source.cluster) {
            true => MapChoice::OfAlias,
            false => MapChoice::OfCluster(source.cluster.clone()),
        }
    }

    /// What a connector is to note of the source with that id and those addresses.
    pub fn entry_for(&self, cluster: &str, servers: &[String], offsets_topic: &str) -> SourceCluster {
        let known = self.with_id(cluster).or_else(|| self.at(servers, Some(offsets_topic)).next());
        let (cluster, is_first) =
            known.map_or((cluster.into(), self.0.is_empty()), |it| (it.cluster.clone(), it.is_first));
        SourceCluster { cluster, servers: servers.to_vec(), is_first }
    }

    /// Another cluster, at other addresses, that is copied by the workers with this offsets topic.
    pub fn rival(&self, cluster: &str, servers: &[String], offsets_topic: &str) -> Option<&SourceCluster> {
        let is_known = self.with_id(cluster).is_some() || self.at(servers, None).next().is_some();
        self.0
            .iter()
            .find(|(connector, _)| !is_known && *connector.offsets_topic == *offsets_topic)
            .map(|(_, source)| source)
    }

    pub fn with_id(&self, cluster: &str) -> Option<&SourceCluster> {
        self.0.iter().map(|(_, source)| source).find(|source| *source.cluster == *cluster)
    }

    /// Spokes often all call their source `localhost:9092`, and then only their deployments tell them apart.
    pub fn at(&self, servers: &[String], offsets_topic: Option<&str>) -> impl Iterator<Item = &SourceCluster> {
        let of_deployment =
            self.0.iter().filter(move |(it, _)| offsets_topic.is_none_or(|topic| *it.offsets_topic == *topic));
        of_deployment.map(|(_, source)| source).filter(|source| source.servers.iter().any(|it| servers.contains(it)))
    }

    pub fn all(&self) -> impl Iterator<Item = &SourceCluster> {
        self.0.iter().map(|(_, source)| source)
    }

    pub fn choices<'a>(&self, sources: impl Iterator<Item = &'a SourceCluster>) -> BTreeSet<MapChoice> {
        sources.map(|source| self.choice_of(source)).collect()
    }

    pub(super) fn put(&mut self, connector: SourceConnector, source: Option<SourceCluster>) {
        self.0.retain(|(known, _)| *known != connector);
        self.0.extend(source.map(|source| (connector, source)));
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::{Key, MapState};

    fn connector(name: &str, offsets_topic: &str) -> SourceConnector {
        SourceConnector { connector: name.into(), offsets_topic: offsets_topic.into(), cluster: "k".into() }
    }

    #[test]
    fn a_source_keeps_its_bytes() {
        let stored = LogRecord::new(
            r#"{"source":{"connector":"c","offsets_topic":"o","cluster":"k"}}"#,
            r#"{"version":1,"cluster":"a","servers":["h:1"],"is_first":true}"#,
        );
        let source = Sources::default().entry_for("a", &["h:1".to_owned()], "o");
        assert_eq!(Key::Source(connector("c", "o")).with(&source), stored);
        let mut state = MapState::default();
        state.apply(&stored).unwrap();
        assert_eq!(state.sources().of(&connector("c", "o")), Some(&source));
    }

    #[test]
    fn each_source_has_one_map_whatever_its_connectors_and_even_if_two_ask_at_once() {
        let (mut sources, local) = (Sources::default(), ["localhost:9092".to_owned()]);
        let [a, b] = [("a", "o1"), ("b", "o2")].map(|(id, offsets)| sources.entry_for(id, &local, offsets));
        sources.put(connector("x", "o1"), Some(a));
        sources.put(connector("x", "o2"), Some(b));
        let map = |id, offsets| sources.choice_of(&sources.entry_for(id, &local, offsets)).topic("S");
        let maps =
            [("a", "o9"), ("rebuilt", "o1"), ("b", "o9"), ("rebuilt", "o2"), ("c/1", "o3")].map(|(id, it)| map(id, it));
        assert_eq!(maps, ["S", "S", "S.b", "S.b", "S.c-1"].map(map_topic));
    }
}
