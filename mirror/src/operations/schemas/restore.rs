//! Imports into the source's registry what the target's has got since the failover.

use std::collections::BTreeSet;

use super::{SchemaReport, missing};
use crate::flow::{Side, some_of};
use crate::operations::admin::{CommandError, FlowAdmin, SourceNames};
use crate::schemas::{
    CopyState, Follower, Homeward, Importer, Plan, Purpose, RegistryError, Reservation, SchemaSettings, Step, Target,
};

/// `originals` are the topics to restore. Running it again does only what is left.
pub async fn bring_home(
    mirror: &FlowAdmin,
    originals: SourceNames,
    dry_run: bool,
) -> Result<Option<SchemaReport>, CommandError> {
    let Some(settings) = mirror.schemas.as_ref().filter(|_| !originals.is_empty()) else { return Ok(None) };
    mirror.progress.begin(&format!("Copying schemas back to {}", mirror.source.alias()), None);
    let stopped =
        |cause| CommandError::Failed(format!("the restore stopped, since records need their schemas: {cause}"));
    let report = import(settings, originals, dry_run).await.map_err(|error| stopped(error.to_string()))?;
    if report.differences.is_empty() {
        return Ok(Some(report));
    }
    let clashes = some_of(report.differences.iter().map(|it| format!("subject {}: {}", it.subject, it.cause)));
    Err(stopped(format!("{clashes}. Mend that, or leave a subject out with tain.schemas.subjects.exclude")))
}

async fn import(
    settings: &SchemaSettings,
    originals: SourceNames,
    dry_run: bool,
) -> Result<SchemaReport, RegistryError> {
    let [home, away] = [Side::Source, Side::Target].map(|side| settings.registry(side).at_full_speed());
    let (mut home, mut away) = (Target::new(home), Follower::of_source(away));
    tokio::try_join!(home.follower.review(), away.review())?;
    let naming = Homeward::new(settings, originals, home.catalog(), away.catalog());
    let plan = home.plan(away.catalog(), &naming, Purpose::Restore).await?;
    let mut report = SchemaReport { subjects: plan.copies.len(), ..SchemaReport::default() };
    if plan.incomplete().any(|(_, copy)| copy.state != CopyState::Pending) {
        let mut clashes = plan;
        clashes.copies.retain(|_, copy| copy.state != CopyState::Pending);
        return Ok(SchemaReport { differences: missing(&clashes, home.registry().name(), &|_| true), ..report });
    }
    report.imported = plan.steps.iter().filter(|step| step.imports_a_copy()).count();
    if dry_run {
        return Ok(report);
    }
    let steps = [reservations(&plan, &away, &home), plan.steps].concat();
    let mut importer = Importer::default();
    let imported = async {
        for step in &steps {
            importer.carry_out(step, &mut home).await?;
        }
        Ok(())
    };
    let imported = imported.await;
    // Also after a failure, and for what a run that was killed has left: the source's producers need their subjects.
    let left = Importer::leave_import(plan.copies.into_keys(), home.registry()).await;
    imported.and(left).map(|()| report)
}

/// The source goes on from the highest id that it is given, where the target's other schemas lie.
fn reservations(plan: &Plan, away: &Follower, home: &Target) -> Vec<Step> {
    let contexts = BTreeSet::from_iter(plan.incomplete().map(|(name, copy)| (&copy.source.context, &name.context)));
    let reservations = contexts.into_iter().map(|(from, to)| Reservation::of_restore((away.catalog(), from), to));
    reservations.filter_map(|reservation| Step::reserving(reservation, home.catalog())).collect()
}
