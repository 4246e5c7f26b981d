//! A connector's transforms and converters, kept from writing to the worker's own topics.
//!
//! A mirror that keeps topic names may find a `connect-configs` on its source too, and a copy of
//! it would replace this cluster's connectors with that one's.

use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_connector::{Failure, Pipeline, Plan, Props, Record, Verdict};

use super::clients::{ConnectorClients, same_cluster};
use super::offsets::own_topic_name;
use super::settings::WorkerSettings;

struct Guarded {
    inner: Arc<dyn Pipeline>,
    /// Where the worker keeps state on the cluster that the connector writes to.
    reserved: Vec<Arc<str>>,
}

pub(super) fn build(worker: &WorkerSettings, config: &Props) -> Result<Arc<dyn Pipeline>, ConfigError> {
    let mut reserved = Vec::from_iter(own_topic_name(worker, config)?);
    if same_cluster(&ConnectorClients::parse(worker, config)?.producer, &worker.client) {
        let topics = &worker.topics;
        reserved.extend([&topics.config, &topics.offset, &topics.status].map(|topic| topic.name.clone()));
    }
    Ok(Arc::new(Guarded { inner: tain_transforms::build(config, &worker.props)?, reserved }))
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

    fn apply(&self, record: &mut Record<'_>) -> Result<Verdict, Failure> {
        let verdict = self.inner.apply(record)?;
        if verdict == Verdict::Keep {
            self.admit(&record.topic)?;
        }
        Ok(verdict)
    }
}
