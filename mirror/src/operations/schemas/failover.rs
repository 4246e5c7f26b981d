//! Hands the target's registry over to the producers. Nothing here needs the source's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{SchemaReport, SubjectDifference, Takes, is_taken, missing};
use crate::flow::Side;
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::TopicNames;
use crate::schemas::{
    Comparison, Importer, RegistryError, Reissue, Reservation, Step, SubjectName, is_reservation, make_writable,
    probe_import, topic_of,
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
    handover.registries.recall(&mirror.map.state());
    let outcome = handover.run(&mirror.flow().source_alias, topics, is_whole).await;
    Some(SchemaReport { error: outcome.err().map(|error| error.to_string()), ..handover.report })
}

struct Handover {
    registries: Comparison,
    importer: Importer,
    report: SchemaReport,
}

impl Handover {
    async fn run(&mut self, alias: &str, topics: &TopicNames, is_whole: bool) -> Result<(), RegistryError> {
        probe_import(self.registries.target.registry()).await?;
        self.registries.look(Side::Target).await?;
        self.report.source_error = match timeout(LAST_PASS, self.registries.look(Side::Source)).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => {
                Some(format!("{} was not read within {LAST_PASS:?}", self.registries.registry(Side::Source).name()))
            }
        };
        let takes = |topic: &Arc<str>| is_whole || topics.contains(topic);
        let planned = match self.report.source_error {
            None => Some(self.import_the_rest(&takes).await?),
            Some(_) => {
                self.reserve(Reservation::of_unseen(alias, self.registries.target.catalog())).await?;
                None
            }
        };
        let (naming, target) = (self.registries.naming(), self.registries.target.catalog().clone());
        let (context, contexts) = (naming.context(), naming.contexts_in(&target));
        let copies = BTreeSet::from_iter(topics.iter().map(|topic| naming.copy_of_topic(topic)));
        // An import that was cut off leaves a mode on a subject that no list shows.
        let unlisted = planned.unwrap_or_else(|| {
            let names = copies.iter().flat_map(|copy| ["key", "value"].map(|part| format!("{copy}-{part}")));
            names.filter(|_| context.is_empty()).map(|name| SubjectName::new("", &name)).collect()
        });
        let has_moved = |subject: &&SubjectName| {
            let is_of_copy = topic_of(&subject.name).is_some_and(|(copy, _)| copies.contains(copy));
            contexts.contains(&subject.context) && !is_reservation(subject) && (is_whole || is_of_copy)
        };
        let subjects = BTreeSet::from_iter(target.subjects.keys().chain(&unlisted).filter(has_moved).cloned());
        // Producers register in the default context, wherever the copies are, and consumers look there first.
        let others = contexts.iter().map(|it| &**it).filter(|it| !it.is_empty());
        self.reserve(Reservation::of_failover(alias, &target, others)).await?;
        let of_topics = subjects.iter().filter(|it| !it.context.is_empty() && topic_of(&it.name).is_some());
        let reissues = Reissue::due(alias, self.registries.target.catalog(), of_topics);
        self.reissue(reissues).await?;
        let whole = contexts.iter().filter(|_| is_whole).map(|context| SubjectName::new(context, "")).collect();
        let registry = self.registries.target.registry();
        self.report.made_writable = make_writable(registry, whole, Vec::from_iter(subjects)).await?;
        Ok(())
    }

    async fn reserve(&mut self, reservation: Option<Reservation>) -> Result<(), RegistryError> {
        match reservation.and_then(|it| Step::reserving(it, self.registries.target.catalog())) {
            Some(step) => self.importer.carry_out(&step, &mut self.registries.target).await,
            None => Ok(()),
        }
    }

    async fn reissue(&mut self, reissues: Vec<Reissue>) -> Result<(), RegistryError> {
        for reissue in reissues {
            let Some(step) = reissue.step(self.registries.target.registry()).await? else { continue };
            match self.importer.carry_out(&step, &mut self.registries.target).await {
                Err(error) if error.is_of_one_subject() => self.report.differences.push(SubjectDifference {
                    subject: reissue.holder.to_string(),
                    topic: None,
                    cause: format!("its schema has an id that mirrored records bear too, and got no new one: {error}"),
                    remedy: None,
                }),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// What it leaves is reported, and does not keep the producers waiting. Gives the names of all the copies.
    async fn import_the_rest(&mut self, takes: Takes<'_>) -> Result<Vec<SubjectName>, RegistryError> {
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
        Ok(plan.copies.into_keys().collect())
    }
}
