//! A connector's transforms and converters, kept from writing to the worker's own topics.
//!
//! A mirror that keeps topic names may find a `connect-configs` on its source too, and a copy of
//! it would replace this cluster's connectors with that one's.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_connector::{Failure, Pipeline, Plan, Props, Record, Verdict};

use super::connector_keys::OFFSETS_TOPIC;
use super::settings::WorkerSettings;

struct Guarded {
    inner: Arc<dyn Pipeline>,
    /// On whichever cluster the connector writes to, since other addresses may lead to the worker's.
    reserved: Vec<Arc<str>>,
}

pub(super) fn build(
    worker: &WorkerSettings,
    converters: &Props,
    config: &Props,
) -> Result<Arc<dyn Pipeline>, ConfigError> {
    let topics = &worker.topics;
    let mut reserved = Vec::from([&topics.config, &topics.offset, &topics.status].map(|topic| topic.name.clone()));
    reserved.push(worker.cluster.members_topic().into());
    reserved.extend(OFFSETS_TOPIC.find(config)?.map(Arc::from));
    Ok(Arc::new(Guarded { inner: tain_transforms::build(config, converters)?, reserved }))
}

impl Guarded {
    fn admit(&self, topic: &str) -> Result<(), Failure> {
        if self.reserved.iter().any(|reserved| **reserved == *topic) {
            return Err(Failure::new(format!("the worker keeps its own state in {topic}; add it to topics.exclude")));
        }
        Ok(())
    }
}

impl Pipeline for Guarded {
    fn plan(&self, topic: &str) -> Result<Plan, Failure> {
        let plan = self.inner.plan(topic)?;
        if let Plan::Unchanged { topic } | Plan::HeadersOnly { topic } | Plan::PerRecord { topic } = &plan {
            self.admit(topic)?;
        }
        Ok(plan)
    }

    fn possible_topics(&self, topic: &str) -> Result<BTreeSet<String>, Failure> {
        self.inner.possible_topics(topic)
    }

    fn apply(&self, record: &mut Record<'_>) -> Result<Verdict, Failure> {
        let verdict = self.inner.apply(record)?;
        if verdict == Verdict::Keep {
            self.admit(&record.topic)?;
        }
        Ok(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::settings::tests::{props, worker};

    #[test]
    fn no_topic_that_the_worker_uses_takes_copies() {
        let pipeline =
            build(&worker("tain.members.topic=m").unwrap(), &Props::new(), &props("offsets.storage.topic=own"))
                .unwrap();
        for topic in ["c", "o", "s", "m", "own"] {
            assert!(pipeline.plan(topic).is_err(), "{topic}");
        }
        assert!(pipeline.plan("orders").is_ok());
    }
}
