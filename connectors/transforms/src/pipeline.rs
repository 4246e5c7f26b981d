//! Runs a connector's transforms and converters, and foresees when there is no need to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use tain_connector::{Failure, Header, Pipeline, Plan, Record, Verdict};

use crate::converters::Converter;
use crate::literal::Literal;
use crate::predicates::{Holds, Predicate};
use crate::tolerance::Tolerance;
use crate::transforms::{Draft, Effect, Transform};

/// Each router under a predicate can double them.
const MOST_POSSIBLE_TOPICS: usize = 1024;

pub(crate) struct Chain {
    pub steps: Vec<Step>,
    pub key_converter: Box<dyn Converter>,
    pub value_converter: Box<dyn Converter>,
    pub header_converter: Box<dyn Converter>,
    /// The schema of a mirrored key allows null; that of a heartbeat's or a checkpoint's does not.
    pub mirrors_records: bool,
    pub tolerance: Tolerance,
}

pub(crate) struct Step {
    pub alias: String,
    pub transform: Box<dyn Transform>,
    pub predicate: Option<Arc<dyn Predicate>>,
    pub negate: bool,
}

impl Step {
    fn foresee(&self, topic: &str) -> Result<Option<(Holds, Effect)>, String> {
        let holds = self.predicate.as_ref().map_or(Ok(Holds::Always), |predicate| predicate.foresee(topic))?;
        match if self.negate { holds.negated() } else { holds } {
            Holds::Never => Ok(None),
            holds => Ok(Some((holds, self.transform.effect(topic)?))),
        }
    }

    /// The topics in which a record of `topic` may be after this step.
    fn outcomes(&self, topic: String, timestamp: i64) -> Result<Vec<String>, String> {
        let Some((holds, _)) = self.foresee(&topic)? else { return Ok(vec![topic]) };
        let mut record = Record {
            topic: topic.clone().into(),
            partition: 0,
            timestamp,
            key: None,
            value: None,
            headers: Vec::new(),
        };
        let verdict = self.transform.apply(&mut Draft { record: &mut record, inserted: Vec::new() })?;
        let routed = (verdict == Verdict::Keep).then(|| record.topic.into_owned());
        Ok(routed.into_iter().chain((holds != Holds::Always).then_some(topic)).collect())
    }

    fn run<'t>(&'t self, draft: &mut Draft<'t, '_, '_>) -> Result<Verdict, String> {
        match &self.predicate {
            Some(predicate) if predicate.test(draft)? == self.negate => Ok(Verdict::Keep),
            _ => self.transform.apply(draft),
        }
    }

    fn blame(&self, reason: String) -> String {
        format!("transform {}: {reason}", self.alias)
    }
}

impl Chain {
    fn run(&self, record: &mut Record<'_>) -> Result<Verdict, String> {
        let mut draft = Draft { record, inserted: Vec::new() };
        for step in &self.steps {
            if step.run(&mut draft).map_err(|reason| step.blame(reason))? == Verdict::Drop {
                return Ok(Verdict::Drop);
            }
        }
        let Draft { record, inserted } = draft;
        self.convert_headers(record, &inserted).map_err(|why| format!("header.converter: {why}"))?;
        let key = self.key_converter.convert(&mut record.key, self.mirrors_records);
        key.map_err(|why| format!("key.converter: {why}"))?;
        self.value_converter.convert(&mut record.value, false).map_err(|why| format!("value.converter: {why}"))?;
        Ok(Verdict::Keep)
    }

    fn convert_headers(&self, record: &mut Record<'_>, inserted: &[(&str, &Literal)]) -> Result<(), String> {
        for header in &mut record.headers {
            let optional = header.value.is_none();
            self.header_converter.convert(&mut header.value, optional)?;
        }
        for (key, literal) in inserted {
            let value = self.convert_literal(literal)?.map(Into::into);
            record.headers.push(Header { key: key.as_bytes().to_vec().into(), value });
        }
        Ok(())
    }

    pub fn convert_literal(&self, literal: &Literal) -> Result<Option<Vec<u8>>, String> {
        (*literal != Literal::Null).then(|| self.header_converter.convert_literal(literal)).transpose()
    }
}

impl Pipeline for Chain {
    fn plan(&self, topic: &str) -> Result<Plan, Failure> {
        let mut topic = topic.to_owned();
        let mut any_record = self.key_converter.changes_bytes() || self.value_converter.changes_bytes();
        let mut with_headers = self.header_converter.changes_bytes();
        for step in &self.steps {
            match step.foresee(&topic).map_err(|why| Failure::new(format!("{topic} failed in {}", step.blame(why))))? {
                None => {}
                Some((holds, Effect::Route(to))) if holds == Holds::Always || to == topic => topic = to,
                Some((_, Effect::Route(_) | Effect::Scatter)) => return Ok(Plan::Scatter),
                Some((_, Effect::EditHeaders) | (Holds::OnlyWithHeaders, Effect::Edit)) => with_headers = true,
                Some((_, Effect::Edit | Effect::Drop)) => any_record = true,
            }
        }
        Ok(match (any_record, with_headers) {
            (true, _) => Plan::PerRecord { topic },
            (false, true) => Plan::HeadersOnly { topic },
            (false, false) => Plan::Unchanged { topic },
        })
    }

    fn possible_topics(&self, topic: &str) -> Result<BTreeSet<String>, Failure> {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        let mut topics = BTreeSet::from([topic.to_owned()]);
        for step in &self.steps {
            let outcomes: Result<Vec<_>, _> = topics.into_iter().map(|topic| step.outcomes(topic, now)).collect();
            let outcomes = outcomes.map_err(|why| Failure::new(format!("{topic} failed in {}", step.blame(why))))?;
            topics = outcomes.into_iter().flatten().collect();
            if topics.len() > MOST_POSSIBLE_TOPICS {
                return Err(Failure::new(format!("the transforms route {topic} in over {MOST_POSSIBLE_TOPICS} ways")));
            }
        }
        Ok(topics)
    }

    fn apply(&self, record: &mut Record<'_>) -> Result<Verdict, Failure> {
        self.run(record).or_else(|cause| self.tolerance.judge(record, &cause))
    }
}
