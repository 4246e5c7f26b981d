//! Hands the target's registry over to the producers. Nothing here needs the source's.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{SchemaReport, Takes, is_taken, missing};
use crate::flow::Side;
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::TopicNames;
use crate::schemas::{
    Comparison, Importer, RegistryError, Reservation, Step, SubjectName, is_reservation, make_writable, probe_import,
    topic_of,
};
use crate::state::map::Scope;

/// For reading a source that may be dead, and again for importing what it has got last.
const LAST_PASS: Duration = Duration::from_secs(10);

/// Call it once every worker has seen the marks, and so has stopped importing. `topics` are those that have moved.
pub async fn hand_over(mirror: &FlowAdmin, topics: &TopicNames) -> Option<SchemaReport> {
    let is_whole = mirror.map.state().marks().contains_key(&Scope::Flow);
    let settings = mirror.schemas.as_ref().filter(|_| is_whole || !topics.is_empty())?;
    mirror.progress.begin("Making the target's schema registry writable", None);
    let registries = [Side::Source, Side::Target].map(|side| settings.registry(side).at_full_speed());
    let mut handover = Handover {
        registries: Comparison::between(settings, &mirror.pipeline, registries),
        importer: Importer::default(),
        report: SchemaReport::default(),
    };
    let outcome = handover.run(&mirror.flow().source_alias, Some(topics).filter(|_| !is_whole)).await;
    Some(SchemaReport { error: outcome.err().map(|error| error.to_string()), ..handover.report })
}

struct Handover {
    registries: Comparison,
    importer: Importer,
    report: SchemaReport,
}

impl Handover {
    /// Without `topics`, the whole flow has moved.
    async fn run(&mut self, alias: &str, topics: Option<&TopicNames>) -> Result<(), RegistryError> {
        probe_import(self.registries.target.registry()).await?;
        self.registries.look(Side::Target).await?;
        self.report.source_error = match timeout(LAST_PASS, self.registries.look(Side::Source)).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => {
                Some(format!("{} was not read within {LAST_PASS:?}", self.registries.registry(Side::Source).name()))
            }
        };
        if self.report.source_error.is_none() {
            self.import_the_rest(&|topic| topics.is_none_or(|topics| topics.contains(topic))).await?;
        }
        let (naming, target) = (self.registries.naming(), self.registries.target.catalog().clone());
        let contexts = naming.contexts_in(&target);
        // Producers register in the default context, wherever the copies are, and consumers look there first.
        if contexts.contains(naming.context()) && !naming.context().is_empty() {
            let reservation = Reservation::of_failover(alias, (&target, naming.context()));
            if let Some(step) = Step::reserving(reservation, &target) {
                self.importer.carry_out(&step, &mut self.registries.target).await?;
            }
        }
        let copies = topics.map(|topics| BTreeSet::from_iter(topics.iter().map(|topic| naming.copy_of_topic(topic))));
        let has_moved = |subject: &&SubjectName| {
            let is_of_copy =
                |copies: &BTreeSet<_>| topic_of(&subject.name).is_some_and(|(copy, _)| copies.contains(copy));
            contexts.contains(&subject.context) && !is_reservation(subject) && copies.as_ref().is_none_or(is_of_copy)
        };
        let subjects = target.subjects.keys().filter(has_moved).cloned().collect();
        let whole = contexts.iter().filter(|_| topics.is_none()).map(|context| SubjectName::new(context, "")).collect();
        self.report.made_writable = make_writable(self.registries.target.registry(), whole, subjects).await?;
        Ok(())
    }

    /// What it leaves is reported, and does not keep the producers waiting.
    async fn import_the_rest(&mut self, takes: Takes<'_>) -> Result<(), RegistryError> {
        let (plan, deadline) = (self.registries.plan().await?, Instant::now() + LAST_PASS);
        self.importer.use_context(self.registries.naming().context());
        let is_ours = |step: &&Step| plan.copies.get(step.subject()).is_none_or(|copy| is_taken(copy, takes));
        for step in plan.steps.iter().filter(is_ours).take_while(|_| Instant::now() < deadline) {
            match self.importer.carry_out(step, &mut self.registries.target).await {
                Ok(()) => self.report.imported += usize::from(step.imports_a_copy()),
                Err(error) if error.is_of_one_subject() && !is_reservation(step.subject()) => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
        }
        let plan = self.registries.plan().await?;
        self.report.subjects = plan.copies.values().filter(|copy| is_taken(copy, takes)).count();
        self.report.differences = missing(&plan, self.registries.target.registry().name(), takes);
        Ok(())
    }
}
