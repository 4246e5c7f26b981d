//! Tells which groups are stateful applications, and which topics are theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use tain_kafka::{Error, Metadata};

use crate::flow::streams::{is_changelog, is_commit_metadata, is_internal_to, is_repartition};
use crate::groups::commits::each_commit;
use crate::groups::context::GroupContext;
use crate::state::map::{GroupCommits, MapState, TopicRole, TopicRoles};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Application {
    pub group: String,
    pub roles: TopicRoles,
    /// It may have internal topics that we may not see.
    pub is_hidden: bool,
}

impl Application {
    pub fn is_stateless(&self) -> bool {
        self.roles.is_empty() && !self.is_hidden
    }

    pub fn internal_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.roles.iter().filter(|(_, role)| **role != TopicRole::Output).map(|(topic, _)| topic)
    }
}

/// It costs no request, so that other groups pay nothing.
pub(super) fn may_have_state(context: &GroupContext, group: &str, commits: &GroupCommits) -> bool {
    // What the opposite flow's sync has brought lives on the target.
    let lives_here = each_commit(commits).any(|(.., commit)| !commit.by_tain);
    lives_here && (is_streams(group, commits) || context.settings.outputs.contains_key(group))
}

fn is_streams(group: &str, commits: &GroupCommits) -> bool {
    each_commit(commits).any(|(partition, _, commit)| is_streams_commit(group, &partition.topic, &commit.metadata))
}

/// A reset of its offsets clears the metadata.
fn is_streams_commit(group: &str, topic: &str, metadata: &str) -> bool {
    is_commit_metadata(metadata) || (is_repartition(topic) && is_internal_to(topic, group))
}

/// The source's names, among which applications are recognised.
pub(crate) struct Catalog<'a> {
    context: &'a GroupContext,
    topics: BTreeSet<Arc<str>>,
    groups: BTreeSet<String>,
    /// Otherwise the names are those that the map has.
    is_live: bool,
}

impl<'a> Catalog<'a> {
    pub fn of_source(context: &'a GroupContext, listing: &Metadata, groups: BTreeSet<String>) -> Self {
        Self { context, topics: listing.topics.keys().cloned().collect(), groups, is_live: true }
    }

    pub fn of_map(context: &'a GroupContext) -> Self {
        let state = context.map.state();
        let topics = state.maps().map(|(route, _)| route.source.topic.clone()).collect();
        Self { context, topics, groups: state.groups().commits().keys().cloned().collect(), is_live: false }
    }

    /// Whether [`Self::recognise`] is worth its requests.
    pub fn is_candidate(context: &GroupContext, state: &MapState, group: &str, commits: &GroupCommits) -> bool {
        may_have_state(context, group, commits) || state.applications().roles(group).is_some_and(|it| !it.is_empty())
    }

    pub async fn recognise(&self, group: &str, commits: &GroupCommits) -> Result<Application, Error> {
        let mut application = Application { group: group.to_owned(), ..Application::default() };
        let known = self.context.map.state().applications().roles(group).unwrap_or_default();
        if is_streams(group, commits) || known.values().any(|role| *role != TopicRole::Output) {
            let rivals = self.longer_applications(group).await?;
            application.roles = internal_topics(group, &self.topics, &rivals, |topic| commits.contains_key(topic));
            let has_changelog = application.roles.values().any(|role| *role == TopicRole::Changelog);
            application.is_hidden = self.is_live && !has_changelog && self.is_forbidden(group).await?;
        }
        for topic in self.context.settings.outputs.get(group).into_iter().flatten() {
            application.roles.entry(topic.clone()).or_insert(TopicRole::Output);
        }
        Ok(application)
    }

    /// The other Streams groups whose names go on from this one's, as `orders-v2` does from `orders`.
    async fn longer_applications(&self, group: &str) -> Result<Vec<String>, Error> {
        let prefix = format!("{group}-");
        let longer = self.groups.range(prefix.clone()..).take_while(|other| other.starts_with(&prefix));
        let longer = Vec::from_iter(longer.filter(|other| named_for(other, &self.topics).next().is_some()).cloned());
        if !self.is_live {
            let state = self.context.map.state();
            let is_one = |other: &String| state.groups().commits().get(other).is_some_and(|it| is_streams(other, it));
            return Ok(longer.into_iter().filter(is_one).collect());
        }
        let mut found = Vec::new();
        for (other, commits) in self.context.source.fetch_group_offsets(&longer).await {
            // One that has just begun has no commit yet.
            let commits = commits?;
            if commits.is_empty() || commits.iter().any(|(at, it)| is_streams_commit(&other, &at.topic, &it.metadata)) {
                found.push(other);
            }
        }
        Ok(found)
    }

    /// A listing leaves out what we may not describe. Asked by name, a broker refuses whether or not the topic exists.
    async fn is_forbidden(&self, group: &str) -> Result<bool, Error> {
        let listing = self.context.source.metadata(Some(&[format!("{group}-store-changelog").into()])).await?;
        Ok(listing.topics.values().any(|topic| topic.error.is_some_and(|code| code.is_authorization())))
    }
}

fn named_for<'a>(group: &'a str, topics: &'a BTreeSet<Arc<str>>) -> impl Iterator<Item = &'a Arc<str>> {
    let after = topics.range::<str, _>((Bound::Excluded(group), Bound::Unbounded));
    after.take_while(move |topic| topic.starts_with(group)).filter(move |topic| is_internal_to(topic, group))
}

fn internal_topics(
    group: &str,
    topics: &BTreeSet<Arc<str>>,
    rivals: &[String],
    is_read: impl Fn(&str) -> bool,
) -> TopicRoles {
    let mut roles = BTreeMap::new();
    for topic in named_for(group, topics).filter(|topic| !rivals.iter().any(|rival| is_internal_to(topic, rival))) {
        // Streams never commits on a changelog, so that one is an input.
        if !is_changelog(topic) {
            roles.insert(topic.clone(), TopicRole::Repartition);
        } else if !is_read(topic) {
            roles.insert(topic.clone(), TopicRole::Changelog);
        }
    }
    roles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_wins_and_inputs_are_no_state() {
        let topics =
            ["app", "app-in", "app-in-changelog", "app-n-changelog", "app-n-repartition", "app-v2-n-changelog"];
        let topics = BTreeSet::from(topics.map(Arc::from));
        let roles = internal_topics("app", &topics, &["app-v2".into()], |topic| topic.starts_with("app-in"));
        let expected = [("app-n-changelog", TopicRole::Changelog), ("app-n-repartition", TopicRole::Repartition)];
        assert_eq!(roles, expected.map(|(topic, role)| (topic.into(), role)).into());
    }
}
