//! Tells which groups are stateful applications, and which topics are theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use tain_kafka::{Error, Metadata, TopicPartition};

use super::owners::{Claim, owner};
use super::writers::Writers;
use crate::flow::streams::{is_changelog, is_commit_metadata, is_internal_to, is_repartition, possible_owners};
use crate::groups::Groups;
use crate::groups::commits::each_commit;
use crate::groups::context::GroupContext;
use crate::state::map::{GroupCommits, MapError, MapState, Scope, TopicRole, TopicRoles};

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
    flow: &'a Groups,
    context: &'a GroupContext,
    topics: BTreeSet<Arc<str>>,
    groups: BTreeSet<String>,
    /// With none, the names are those that the map has.
    listing: Option<&'a Metadata>,
}

impl<'a> Catalog<'a> {
    pub fn of_source(flow: &'a Groups, listing: &'a Metadata, groups: BTreeSet<String>) -> Self {
        let topics = listing.topics.keys().cloned().collect();
        Self { flow, context: &flow.context, topics, groups, listing: Some(listing) }
    }

    pub fn of_map(flow: &'a Groups) -> Self {
        let state = flow.context.map.state();
        let topics = state.maps().map(|(route, _)| route.source.topic.clone()).collect();
        let groups = state.groups().commits().keys().cloned().collect();
        Self { flow, context: &flow.context, topics, groups, listing: None }
    }

    /// Whether [`Self::recognise`] is worth its requests.
    pub fn is_candidate(context: &GroupContext, state: &MapState, group: &str, commits: &GroupCommits) -> bool {
        may_have_state(context, group, commits) || state.applications().roles(group).is_some_and(|it| !it.is_empty())
    }

    pub async fn recognise(&self, group: &str, commits: &GroupCommits) -> Result<Application, MapError> {
        let mut application = Application { group: group.to_owned(), ..Application::default() };
        let known = self.context.map.state().applications().roles(group).unwrap_or_default();
        if is_streams(group, commits) || known.values().any(|role| *role != TopicRole::Output) {
            // Streams never commits on a changelog, so that one is an input.
            let is_input = |topic: &Arc<str>| is_changelog(topic) && commits.contains_key(topic);
            let topics = self.topics_of(group).await?.into_iter().filter(|topic| !is_input(topic));
            application.roles = topics.map(|topic| (topic.clone(), TopicRole::of_internal(&topic))).collect();
            let has_changelog = application.roles.values().any(|role| *role == TopicRole::Changelog);
            application.is_hidden = self.listing.is_some() && !has_changelog && self.is_forbidden(group).await?;
        }
        for topic in self.context.settings.outputs.get(group).into_iter().flatten() {
            application.roles.entry(topic.clone()).or_insert(TopicRole::Output);
        }
        Ok(application)
    }

    /// Those that are named for it, and are no other application's.
    async fn topics_of(&self, group: &str) -> Result<Vec<Arc<str>>, MapError> {
        let named = Vec::from_iter(named_for(group, &self.topics).cloned());
        let mut claims = self.claims(group, named.iter().flat_map(|topic| possible_owners(topic)).collect()).await?;
        let mut writers = Writers::default();
        if let Some(listing) = self.listing.filter(|_| claims.len() > 1) {
            let topics = BTreeSet::from_iter(claims.keys().flat_map(|name| named_for(name, &self.topics)));
            let partitions = topics.into_iter().flat_map(|topic| {
                (0..).take(listing.topics[topic].partitions.len()).map(|it| TopicPartition::new(topic.clone(), it))
            });
            writers = Writers::of(self.flow, &Vec::from_iter(partitions)).await?;
            let names = BTreeSet::from_iter(claims.keys().cloned());
            for (name, claim) in &mut claims {
                let is_undisputed = |topic: &str| match is_repartition(topic) {
                    true => claim.read.contains(topic),
                    false => possible_owners(topic).filter(|it| names.contains(*it)).eq([&**name]),
                };
                claim.written = writers.written_by(self.flow, name, is_undisputed).await?;
            }
        }
        Ok(named.into_iter().filter(|topic| owner(topic, &claims, writers.has_any(topic)) == Some(group)).collect())
    }

    /// Of `group`, and of each of `names` that is a Streams application.
    async fn claims(&self, group: &str, names: BTreeSet<&str>) -> Result<BTreeMap<String, Claim>, Error> {
        let listed = Vec::from_iter(names.iter().filter(|it| self.groups.contains(**it)).map(|it| it.to_string()));
        let mut fetched = match self.listing.is_some() && listed.iter().any(|name| name != group) {
            true => self.context.source.fetch_group_offsets(&listed).await,
            false => Default::default(),
        };
        let (state, mut claims) = (self.context.map.state(), BTreeMap::new());
        for name in names {
            let stored = state.applications().roles(name).unwrap_or_default().into_iter();
            let stored = BTreeSet::from_iter(stored.filter(|it| it.1 != TopicRole::Output).map(|it| it.0));
            let (read, is_one) = match (fetched.remove(name).transpose()?, state.groups().commits().get(name)) {
                // One that has just begun has no commit yet.
                (Some(commits), _) => (
                    commits.keys().map(|at| at.topic.clone()).collect(),
                    commits.is_empty()
                        || commits.iter().any(|(at, it)| is_streams_commit(name, &at.topic, &it.metadata)),
                ),
                (None, Some(commits)) => (commits.keys().cloned().collect(), is_streams(name, commits)),
                (None, None) => Default::default(),
            };
            if is_one || name == group || !stored.is_empty() {
                let has_left = state.mark_over(&Scope::Group(name.to_owned())).is_some();
                claims.insert(name.to_owned(), Claim { has_left, stored, read, written: BTreeSet::new() });
            }
        }
        Ok(claims)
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
