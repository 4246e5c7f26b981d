//! A flow's two registries side by side.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_connector::Pipeline;
use tain_kafka::LogRecord;

use super::catalog::Catalog;
use super::follower::{Follower, Look};
use super::loss::{Finding, KnownCopies, LossCheck};
use super::naming::{Outward, context_in_use};
use super::plan::{Doubt, Naming, Plan, Purpose, Step, Verdicts};
use super::registry::{Registry, RegistryError};
use super::reservation::Reservation;
use super::settings::SchemaSettings;
use crate::flow::Side;
use crate::state::map::{Key, MapState, SchemaContext};

/// The registry that is written: what it holds, and what it has said of texts that differ from the source's.
pub struct Target {
    pub(crate) follower: Follower,
    pub(super) verdicts: Verdicts,
}

impl Target {
    pub fn new(registry: Registry) -> Self {
        Self { follower: Follower::of_target(registry), verdicts: Verdicts::new() }
    }

    pub fn registry(&self) -> &Registry {
        &self.follower.registry
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        self.follower.catalog()
    }

    /// A plan with no doubts left.
    pub async fn plan(
        &mut self,
        source: &Catalog,
        naming: &dyn Naming,
        purpose: Purpose,
    ) -> Result<Plan, RegistryError> {
        loop {
            let plan = Plan::new(source, self.catalog(), naming, &self.verdicts, purpose);
            if plan.doubts.is_empty() {
                return Ok(plan);
            }
            for Doubt { holder, id, schema, digests } in plan.doubts {
                if !self.verdicts.contains_key(&digests) {
                    let found = self.registry().look_up(&holder, &schema).await?;
                    self.verdicts.insert(digests, found == Some(id));
                }
            }
        }
    }
}

pub struct Comparison {
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    pub(crate) source: Follower,
    pub target: Target,
    losses: LossCheck,
}

impl Comparison {
    pub fn new(settings: &SchemaSettings, pipeline: &Arc<dyn Pipeline>) -> Self {
        Self::between(settings, pipeline, [Side::Source, Side::Target].map(|side| settings.registry(side)))
    }

    pub fn between(settings: &SchemaSettings, pipeline: &Arc<dyn Pipeline>, [source, target]: [Registry; 2]) -> Self {
        let (source, target) = (Follower::of_source(source), Target::new(target));
        Self {
            settings: settings.clone(),
            pipeline: Arc::clone(pipeline),
            source,
            target,
            losses: LossCheck::default(),
        }
    }

    pub fn registry(&self, side: Side) -> &Registry {
        &self.follower(side).registry
    }

    fn follower(&self, side: Side) -> &Follower {
        if side == Side::Source { &self.source } else { &self.target.follower }
    }

    fn follower_mut(&mut self, side: Side) -> &mut Follower {
        if side == Side::Source { &mut self.source } else { &mut self.target.follower }
    }

    /// Looks for new versions. The first look reads everything.
    pub async fn look(&mut self, side: Side) -> Result<(), RegistryError> {
        self.follower_mut(side).look(Look::ForNewVersions).await
    }

    /// For a comparison that is kept and asked again: now and then it reads the source anew.
    pub async fn look_or_review_source(&mut self) -> Result<(), RegistryError> {
        self.source.look_or_review(Look::ForNewVersions, self.settings.interval).await
    }

    pub fn has_read(&self, side: Side) -> bool {
        self.follower(side).has_read()
    }

    /// Another number whenever what is known of that registry has changed.
    pub fn revision(&self, side: Side) -> u64 {
        self.follower(side).revision()
    }

    /// Also looks for what has been deleted.
    pub async fn review(&mut self, side: Side) -> Result<(), RegistryError> {
        self.follower_mut(side).review().await
    }

    /// Whether the target has lost something since `plan` was made. If so, all that was read of it is forgotten.
    pub async fn find_loss(&mut self, plan: &Plan) -> Result<bool, RegistryError> {
        let Some(copies) = KnownCopies::of(plan, self.target.catalog()) else { return Ok(false) };
        let is_lost = self.losses.run(self.target.registry(), &copies).await? == Finding::Lost;
        if is_lost {
            self.target.follower.forget();
        }
        Ok(is_lost)
    }

    /// A target that was emptied no longer shows that the flow has a context of its own, which consumers' URLs name.
    pub fn recall(&mut self, state: &MapState) {
        self.settings.shares_target |= state.schema_context().is_some();
    }

    /// What the map topic is to say for [`Self::recall`], unless it does already.
    pub fn context_change(&self, state: &MapState) -> Option<LogRecord> {
        let used = context_in_use(&self.settings, self.target.catalog())?;
        let used = (!used.is_empty()).then_some(SchemaContext { name: used });
        let record = || used.as_ref().map_or(Key::SchemaContext.tombstone(), |it| Key::SchemaContext.with(it));
        (used.as_ref() != state.schema_context()).then(record)
    }

    pub fn naming(&self) -> Outward {
        Outward::new(&self.settings, &self.pipeline, self.source.catalog(), self.target.catalog())
    }

    /// By what the last looks have found. Its first steps reserve ids, wherever that is due.
    pub async fn plan(&mut self) -> Result<Plan, RegistryError> {
        let (naming, source) = (self.naming(), &**self.source.catalog());
        if naming.is_one_registry {
            return Err(self
                .target
                .registry()
                .unusable("is also the source's; give both clusters the same URL for it"));
        }
        let mut plan = self.target.plan(source, &naming, Purpose::Mirror).await?;
        let contexts = BTreeSet::from_iter(plan.copies.iter().map(|(name, it)| (&it.source.context, &name.context)));
        let alias = &self.settings.topics.flow.source_alias;
        let reservations = contexts.into_iter().map(|(from, to)| Reservation::of_mirror(alias, (source, from), to));
        let reservations = Vec::from_iter(reservations.filter_map(|it| Step::reserving(it, self.target.catalog())));
        plan.steps.splice(..0, reservations);
        Ok(plan)
    }
}
