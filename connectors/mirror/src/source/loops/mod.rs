//! Keeps out the topics whose records, or whose names, would go round for ever.
//!
//! A two-way topic needs no keeping out where each flow can tell the other's copies, and drops them.

mod java;
mod opposite;
#[cfg(test)]
mod tests;
mod verdict;

use std::borrow::Cow;
use std::collections::BTreeMap;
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
use crate::offset_map::{Feed, MapError};
use crate::origins::Origins;
use crate::rounds::some_of;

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
}

impl<'a> LoopGuard<'a> {
    pub fn new(settings: &'a SourceSettings, source: &'a Client) -> Self {
        Self { settings, source, watch: JavaWatch::default(), run_by_java: Vec::new() }
    }

    /// Refuses, in `survey`, each topic that may loop.
    pub async fn examine(
        &mut self,
        survey: &mut Survey,
        origins: &Origins,
        target: &Metadata,
        handicap: Option<Handicap>,
    ) -> Result<Examined, Error> {
        let (settings, source) = (self.settings, &*origins.listing);
        let feeds = survey.feeds();
        let mut examined = Examined::default();
        let mut unreadable = Cow::Borrowed(&origins.unreadable);
        if feeds.iter().any(|feed| feed.topic == feed.target) && !settings.has_filter_transform {
            let hidden = self.hidden_map(source).await?;
            unreadable.to_mut().extend(hidden);
            examined.doubt = self.look_for_java([source, target]).await.err().or_else(|| doubt_of(&unreadable));
        }
        let judge = Judge { settings, source, target, unreadable: &unreadable, handicap };
        for feed in feeds {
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
    async fn hidden_map(&self, listing: &Metadata) -> Result<Option<(Arc<str>, MapError)>, Error> {
        let Some(opposite) = &self.settings.opposite else { return Ok(None) };
        let name: Arc<str> = map_topic(&opposite.flow().source_alias).into();
        if listing.topics.contains_key(&name) {
            return Ok(None);
        }
        let named = self.source.metadata(Some(std::slice::from_ref(&name))).await?;
        let code =
            named.topics.get(&name).and_then(|topic| topic.error).filter(|code| ErrorCode::is_authorization(*code));
        let (place, action) = (self.source.alias().to_owned(), format!("describe {name}"));
        Ok(code.map(|code| (name, Error::Refused { place, action, code, detail: None }.into())))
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

fn doubt_of(unreadable: &BTreeMap<Arc<str>, MapError>) -> Option<String> {
    let maps = (!unreadable.is_empty()).then(|| some_of(unreadable.keys()))?;
    Some(format!("cannot read {maps}, and takes the records that those flows wrote for local ones"))
}
