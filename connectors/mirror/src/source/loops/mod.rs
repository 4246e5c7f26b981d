//! Keeps out the topics whose records, or whose names, would go round for ever.
//!
//! A two-way topic needs no keeping out where each flow can tell the other's copies, and drops them.

mod java;
mod opposite;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use tain_kafka::{Client, Error, ErrorCode, Metadata};

use self::java::JavaWatch;
pub(super) use self::java::copied_into;
pub(super) use self::opposite::{Opposite, has_filter};
pub use self::verdict::Handicap;
pub(super) use self::verdict::{Judge, Verdict};
use super::SourceSettings;
use super::survey::{Refusal, Survey};
use crate::flow::map_topic;
use crate::offset_map::{Feed, MapState, MapTopic};
use crate::origins::{Origins, Unreadable, UnreadableMaps, add_restores};
use crate::wording::some_of;

const LOOKUP_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct LoopGuard<'a> {
    settings: &'a SourceSettings,
    source: &'a Client,
    watch: JavaWatch,
    /// As far as the source showed when it last answered.
    run_by_java: Vec<Opposite>,
}

#[derive(Default)]
pub(super) struct Examined {
    /// For the topics that stay in the survey and go to one known topic.
    pub verdicts: Vec<(Feed, Verdict)>,
    /// Why an opposite flow could have gone unseen.
    pub doubt: Option<String>,
    /// A topic is left out only until a map can be read.
    pub awaits_map: bool,
}

impl<'a> LoopGuard<'a> {
    pub fn new(settings: &'a SourceSettings, source: &'a Client) -> Self {
        Self { settings, source, watch: JavaWatch::default(), run_by_java: Vec::new() }
    }

    /// Refuses, in `survey`, each topic that may loop. `forward` is the flow's own map.
    pub async fn examine(
        &mut self,
        survey: &mut Survey,
        origins: &Origins,
        target: &Metadata,
        forward: Option<&MapTopic>,
        handicap: Option<Handicap>,
    ) -> Result<Examined, Error> {
        let (settings, source) = (self.settings, &*origins.listing);
        let feeds = survey.feeds();
        let mut examined = Examined::default();
        let mut unreadable = origins.unreadable.clone();
        if feeds.iter().any(|feed| feed.topic == feed.target) && !settings.has_filter_transform {
            let hidden = self.hidden_map(source).await?;
            if let Some((map, hidden)) = hidden {
                unreadable.entry(map).or_insert(hidden);
            }
            examined.doubt = self.look_for_java([source, target]).await.err().or_else(|| doubt_of(&unreadable));
        }
        if let Some(forward) = forward {
            add_restores(&mut unreadable, &forward.state(), |map| origins.has_map(map));
        }
        let judge = Judge { settings, source, target, unreadable: &unreadable, handicap };
        for feed in feeds {
            examined.awaits_map |= judge.require_maps(&feed).is_err();
            let inflows = origins.inflows(&feed.topic, source.topic_id(&feed.topic));
            match self.rule_out_java(&feed).and_then(|()| judge.judge(&feed, &inflows)) {
                Ok(verdict) => examined.verdicts.push((feed, verdict)),
                Err(refusal) => survey.refuse(&feed.topic, refusal),
            }
        }
        examined.doubt.take_if(|_| !examined.verdicts.iter().any(|(feed, _)| feed.topic == feed.target));
        Ok(examined)
    }

    /// A topic that we may not describe is not listed. Asking by name shows that, but not whether it
    /// exists, so it counts only where the file says that it must.
    async fn hidden_map(&self, listing: &Metadata) -> Result<Option<(Arc<str>, Unreadable)>, Error> {
        let Some(opposite) = &self.settings.opposite else { return Ok(None) };
        let name: Arc<str> = map_topic(&opposite.flow().source_alias).into();
        if listing.topics.contains_key(&name) {
            return Ok(None);
        }
        let named = self.source.metadata(Some(std::slice::from_ref(&name))).await?;
        let code =
            named.topics.get(&name).and_then(|topic| topic.error).filter(|code| ErrorCode::is_authorization(*code));
        let (place, action) = (self.source.alias().to_owned(), format!("describe {name}"));
        let error = code.map(|code| Error::Refused { place, action, code, detail: None });
        Ok(error.map(|error| (name, Unreadable::new(error.into(), &MapState::default()))))
    }

    async fn look_for_java(&mut self, listings: [&Metadata; 2]) -> Result<(), String> {
        let looking =
            tokio::time::timeout(LOOKUP_LIMIT, self.watch.running(&self.settings.flow, self.source, listings));
        let found = looking.await.map_err(|_| format!("{} is slow to answer", self.source.alias()))?;
        self.run_by_java = found.map_err(|error| error.to_string())?;
        Ok(())
    }

    fn rule_out_java(&self, feed: &Feed) -> Result<(), Refusal> {
        let Some(opposite) = self.run_by_java.iter().find(|opposite| opposite.copies_back(feed)) else { return Ok(()) };
        let cause = format!("Java runs {}, whose copies look local, so its records would loop", opposite.flow());
        Err(Refusal::looping(cause, "run that flow with Tain, or exclude the topic from one of the flows"))
    }
}

fn doubt_of(unreadable: &UnreadableMaps) -> Option<String> {
    let maps = (!unreadable.is_empty()).then(|| some_of(unreadable.keys()))?;
    Some(format!("cannot read {maps}, and takes the records that those flows wrote for local ones"))
}
