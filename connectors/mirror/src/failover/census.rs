//! The flow's topics and groups: from the source while it answers, and from the map in any case.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::{Error, Metadata};

use super::scope::Topics;
use crate::command::{CommandError, Mirror};
use crate::groups::{GROUPS_PER_BATCH, Standing};
use crate::offset_map::Scope;

pub(super) type Standings = BTreeMap<String, Standing>;

pub(super) struct Census<'a> {
    mirror: &'a Mirror,
    /// Once the source has failed to answer it is not asked again, so a dead one costs one timeout.
    pub outage: Option<Error>,
    /// Empty in an outage.
    pub listing: Metadata,
    pub topics: Topics,
    pub groups: BTreeSet<String>,
}

impl<'a> Census<'a> {
    pub async fn take(mirror: &'a Mirror) -> Result<Self, CommandError> {
        let (read, listing, listed) = tokio::join!(
            mirror.read_map(),
            mirror.groups.patiently(mirror.source.metadata(None)),
            mirror.groups.list()
        );
        read?;
        let (listing, outage) = listing.map_or_else(|error| (Metadata::default(), Some(error)), |it| (it, None));
        if let (Some(error), Some(_)) = (&outage, mirror.map.absence()) {
            let (target, map) = (mirror.target.alias(), mirror.map.name());
            return Err(CommandError::Failed(format!("{target} has no offset map ({map}), and {error}")));
        }
        if let Some(error) = listed.failure {
            tracing::warn!("only groups whose commits are stored in the map are sure to be known: {error}");
        }
        let (mut topics, mut groups) = (mirror.mirrored_topics(&listing), listed.groups);
        groups.extend(mirror.groups.stored_groups());
        groups.retain(|group| mirror.groups.settings.groups.accepts(group).unwrap_or(false));
        let state = mirror.map.state();
        topics.extend(state.maps().map(|(route, _)| route.source.topic.clone()));
        for mark in state.marks().keys().cloned() {
            match mark {
                Scope::Topic(topic) => _ = topics.insert(topic),
                Scope::Group(group) => _ = groups.insert(group),
                Scope::Flow => {}
            }
        }
        Ok(Self { mirror, outage, listing, topics, groups })
    }

    pub async fn standings(&mut self, groups: &[String]) -> Result<Standings, CommandError> {
        let mut all = Standings::new();
        for batch in groups.chunks(GROUPS_PER_BATCH) {
            let standings = match &self.outage {
                Some(error) => self.mirror.groups.stored(batch, error),
                None => self.mirror.groups.standings(batch).await?,
            };
            let failures: Option<Vec<_>> = standings.values().map(|standing| standing.stale.as_ref()).collect();
            let silence = failures.and_then(|all| all.into_iter().find(|error| error.is_retriable()).cloned());
            self.outage = self.outage.take().or(silence);
            all.extend(standings);
        }
        Ok(all)
    }
}
