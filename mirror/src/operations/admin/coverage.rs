//! What the flow really copies and follows. Connectors can be changed over REST, so the map topic may know better than
//! the file that a command was given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::flow::some_of;
use crate::state::map::MapState;

type Topics = BTreeSet<Arc<str>>;

/// Topics go by their names on the source.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// With their copies, which are none where a transform picks the topic record by record.
    copied: BTreeMap<Arc<str>, Topics>,
    /// The same, by the name of the connector that copies them.
    by_connector: BTreeMap<String, Topics>,
    /// Those that the flow has stopped selecting.
    ended: Topics,
    /// Those on which commits are stored.
    read: Topics,
    groups: BTreeSet<String>,
}

/// What the file alone says.
pub(super) trait FileSelection {
    fn copies(&self, topic: &str) -> bool;
    fn target_of(&self, topic: &str) -> Option<Arc<str>>;
    fn follows_topic(&self, topic: &str) -> bool;
    fn follows_group(&self, group: &str) -> bool;
}

impl Coverage {
    pub fn of(state: &MapState) -> Self {
        let mut coverage = Self::default();
        for (feed, lineage) in state.origins().lineages() {
            if lineage.ended {
                coverage.ended.insert(feed.topic);
            } else {
                coverage.by_connector.entry(lineage.connector.clone()).or_default().insert(feed.topic.clone());
                coverage.copied.entry(feed.topic).or_default().insert(feed.target);
            }
        }
        for (route, _) in state.maps().filter(|(route, _)| route.target.is_empty()) {
            if state.claim(route).is_some_and(|claim| !claim.released) {
                coverage.copied.entry(route.source.topic.clone()).or_default();
            }
        }
        coverage.ended.retain(|topic| !coverage.copied.contains_key(topic));
        for (group, commits) in state.groups().commits() {
            coverage.groups.insert(group.clone());
            coverage.read.extend(commits.keys().cloned());
        }
        coverage
    }

    pub fn copied(&self) -> impl Iterator<Item = &Arc<str>> {
        self.copied.keys()
    }

    pub fn copies(&self, topic: &str) -> bool {
        self.copied.contains_key(topic)
    }

    /// The file is that of the connector `name`, and of any that copies a topic which it selects.
    pub fn of_other_connectors(&self, file: &impl FileSelection, name: &str) -> Topics {
        let is_own =
            |(connector, topics): &(&String, &Topics)| *connector == name || topics.iter().any(|it| file.copies(it));
        let (own, others): (Vec<_>, Vec<_>) = self.by_connector.iter().partition(is_own);
        others.into_iter().filter(|_| !own.is_empty()).flat_map(|(_, topics)| topics).cloned().collect()
    }

    pub fn has_ended(&self, topic: &str) -> bool {
        self.ended.contains(topic)
    }

    pub fn follows(&self, group: &str) -> bool {
        self.groups.contains(group)
    }

    /// The topics on which a group's commits count.
    pub fn followed_topics(&self) -> Topics {
        self.copied().chain(&self.read).cloned().collect()
    }

    /// The copy of `topic`, unless it is the one that the file gives.
    pub fn other_target(&self, topic: &str, by_file: Option<&Arc<str>>) -> Option<&Arc<str>> {
        self.copied.get(topic).filter(|targets| by_file.is_none_or(|it| !targets.contains(it)))?.first()
    }

    /// One sentence for each way in which the file differs.
    pub fn differences(&self, file: &impl FileSelection) -> Vec<String> {
        let renamed = self.copied.iter().flat_map(|(topic, targets)| {
            let by_file = file.target_of(topic);
            let others = targets.iter().filter(move |target| Some(*target) != by_file.as_ref());
            others.map(move |target| format!("{topic} to {target}"))
        });
        let only_read = self.read.iter().filter(|topic| !self.copies(topic) && !file.follows_topic(topic));
        let groups = self.groups.iter().filter(|group| !file.follows_group(group));
        let lists = [
            ("also copies", some_of(self.copied().filter(|topic| !file.copies(topic)))),
            ("copies under another name", some_of(renamed)),
            ("no longer copies", some_of(self.ended.iter().filter(|topic| file.copies(topic)))),
            ("also follows commits on", some_of(only_read)),
            ("also follows the groups", some_of(groups)),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(verb, names)| format!("the flow {verb} {names}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::Metadata;

    use super::*;
    use crate::state::map::{Feed, GroupTopic, Key, Lineage, Origin, TopicCommits};

    /// It selects the names that start with `file`.
    struct File;

    impl FileSelection for File {
        fn copies(&self, topic: &str) -> bool {
            topic.starts_with("file")
        }

        fn target_of(&self, topic: &str) -> Option<Arc<str>> {
            Some(format!("A.{topic}").into())
        }

        fn follows_topic(&self, topic: &str) -> bool {
            self.copies(topic)
        }

        fn follows_group(&self, group: &str) -> bool {
            group.starts_with("file")
        }
    }

    #[test]
    fn each_way_in_which_the_file_differs_is_named() {
        let mut state = MapState::default();
        let feeds = [
            ("file-same", "A.file-same", false),
            ("added", "A.added", false),
            ("file-dropped", "A.file-dropped", true),
            ("dropped", "A.dropped", true),
            ("file-routed", "A.file-routed", true),
            ("file-routed", "routed", false),
        ];
        for (topic, target, ended) in feeds {
            let (origin, upstream) = (Origin::of(&topic.into(), &Metadata::default()), BTreeSet::new());
            let lineage = Lineage { target_id: None, origin, upstream, connector: "c".into(), ended };
            state.apply(&Key::Origin(Feed { topic: topic.into(), target: target.into() }).with(&lineage)).unwrap();
        }
        for (group, topic) in [("file-g", "added"), ("g", "B.twin")] {
            let key = GroupTopic { group: group.into(), topic: topic.into() };
            state.apply(&Key::Commits(key).with(&TopicCommits::default())).unwrap();
        }

        let coverage = Coverage::of(&state);

        let expected = [
            "the flow also copies added",
            "the flow copies under another name file-routed to routed",
            "the flow no longer copies file-dropped",
            "the flow also follows commits on B.twin",
            "the flow also follows the groups g",
        ];
        assert_eq!(coverage.differences(&File), expected);
        let target = |topic| coverage.other_target(topic, File.target_of(topic).as_ref()).map(|it| &**it);
        assert_eq!([target("file-same"), target("file-routed"), target("new")], [None, Some("routed"), None]);
    }
}
