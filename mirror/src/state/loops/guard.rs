//! Keeps out the topics whose records, or whose names, would go round for ever.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::problems::Diagnosis;
use tain_kafka::{Client, Error, ErrorCode, Metadata};

use super::java::{JavaWatch, config_topic};
use super::rules::{FeedVerdict, LoopRules, UnmarkedReason, looping, or_unrelated};
use crate::flow::{OppositeFlow, SourceSettings, map_topic};
use crate::state::map::{Feed, MapState, MapTopic};
use crate::state::origins::{Origins, Unreadable, add_restores};

const LOOKUP_LIMIT: Duration = Duration::from_secs(10);

pub struct LoopGuard<'a> {
    settings: &'a SourceSettings,
    source: &'a Client,
    watch: JavaWatch,
    /// As far as the source showed when it last answered.
    run_by_java: Option<Vec<OppositeFlow>>,
    /// Why same-name topics wait until it shows them.
    java_unknown: Option<Diagnosis>,
}

#[derive(Default)]
pub struct LoopFindings {
    /// For the feeds that may be copied.
    pub verdicts: Vec<(Feed, FeedVerdict)>,
    /// A topic is left out only until a map, or what Java leaves in sight, can be read.
    pub awaits_map: bool,
    /// By source topic, for those that may loop.
    pub refusals: Vec<(Arc<str>, Diagnosis)>,
}

impl<'a> LoopGuard<'a> {
    pub fn new(settings: &'a SourceSettings, source: &'a Client) -> Self {
        Self { settings, source, watch: JavaWatch::default(), run_by_java: None, java_unknown: None }
    }

    /// `forward` is the flow's own map.
    pub async fn examine(
        &mut self,
        feeds: Vec<Feed>,
        origins: &Origins,
        target: &Metadata,
        forward: Option<&MapTopic>,
        unmarked_reason: Option<UnmarkedReason>,
    ) -> Result<LoopFindings, Error> {
        let (settings, source) = (self.settings, &*origins.listing);

        let mut examined = LoopFindings::default();
        let mut unreadable = origins.unreadable.clone();
        if feeds.iter().any(|feed| settings.flow.hides_origin(&feed.topic, &feed.target))
            && !settings.has_filter_transform
        {
            let hidden = self.hidden_map(source).await?;
            if let Some((map, hidden)) = hidden {
                unreadable.entry(map).or_insert(hidden);
            }
            self.look_for_java([source, target]).await;
            examined.awaits_map = self.java_unknown.is_some();
        }
        if let Some(forward) = forward {
            add_restores(&mut unreadable, &forward.state(), |map| origins.has_map(map));
        }
        let judge = LoopRules { settings, source, target, unreadable: &unreadable, unmarked_reason };
        for feed in feeds {
            examined.awaits_map |= judge.require_maps(&feed).is_err();
            let inflows = origins.inflows(&feed.topic, source.topic_id(&feed.topic));
            match self.rule_out_java(&feed).and_then(|()| judge.judge(&feed, &inflows)) {
                Ok(verdict) => examined.verdicts.push((feed, verdict)),
                Err(refusal) => examined.refusals.push((feed.topic, refusal)),
            }
        }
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

    /// An outage changes nothing that was seen before it. A denial does, since it may last for ever.
    async fn look_for_java(&mut self, listings: [&Metadata; 2]) {
        let (alias, theirs) = (self.source.alias(), &self.settings.flow.target_alias);
        let looking = tokio::time::timeout(LOOKUP_LIMIT, self.watch.running(self.settings, self.source, listings));
        let (why, remedy) = match looking.await {
            Ok(Ok(running)) => {
                (self.run_by_java, self.java_unknown) = (Some(running), None);
                return;
            }
            Ok(Err(error)) if error.code().is_some_and(ErrorCode::is_authorization) => {
                let topic = config_topic(theirs);
                let grant =
                    format!("grant Tain's principal Describe on the group {theirs}-mm2 and Read on {topic} on {alias}");
                (error.to_string(), format!("{grant}, {}", or_unrelated(&topic)))
            }
            _ if self.run_by_java.is_some() => return,
            Ok(Err(error)) => (error.to_string(), format!("copying begins once {alias} answers")),
            Err(_) => (format!("{alias} is slow to answer"), "copying begins once it does".to_owned()),
        };
        let cause = format!("it would loop if Java ran the opposite flow, which cannot be ruled out: {why}");
        self.java_unknown = Some(looping(cause, remedy));
    }

    fn rule_out_java(&self, feed: &Feed) -> Result<(), Diagnosis> {
        let mut running = self.run_by_java.iter().flatten();
        let Some(opposite) = running.find(|opposite| opposite.copies_back(&feed.topic, &feed.target)) else {
            return self
                .java_unknown
                .clone()
                .filter(|_| self.settings.flow.hides_origin(&feed.topic, &feed.target))
                .map_or(Ok(()), Err);
        };
        let cause = format!("Java runs {}, whose copies look local, so its records would loop", opposite.flow());
        Err(looping(cause, "run that flow with Tain, or exclude the topic from one of the flows"))
    }
}
