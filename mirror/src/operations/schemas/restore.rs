//! Imports into the source's registry what the target's has got since the failover.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tain_connector::problems::{Diagnosis, ProblemKind};

use super::{SchemaReport, missing};
use crate::flow::{Side, some_of};
use crate::operations::admin::{CommandError, FlowAdmin, SourceNames};
use crate::schemas::{
    Clearance, CopyState, Follower, Gate, Homeward, Importer, Plan, Purpose, RegistryError, Reservation,
    SchemaSettings, Step, Target,
};

/// Each answer reads both registries whole.
const BETWEEN_ANSWERS: Duration = Duration::from_secs(1);

/// Running it again does only what is left.
pub struct SchemaRestore {
    settings: SchemaSettings,
    /// The topics to restore.
    originals: SourceNames,
    imported: AtomicUsize,
}

impl SchemaRestore {
    pub fn of(mirror: &FlowAdmin, originals: SourceNames) -> Option<Arc<Self>> {
        let settings = mirror.schemas.clone().filter(|_| !originals.is_empty())?;
        Some(Arc::new(Self { settings, originals, imported: AtomicUsize::new(0) }))
    }

    /// Its report counts the imports of the earlier runs too.
    pub async fn run(&self, mirror: &FlowAdmin, dry_run: bool) -> Result<SchemaReport, CommandError> {
        mirror.progress.begin(&format!("Copying schemas back to {}", mirror.source.alias()), None);
        let stopped =
            |cause| CommandError::Failed(format!("the restore stopped, since records need their schemas: {cause}"));
        self.pass(dry_run).await.map_err(stopped)
    }

    /// For the records, since producers that still run on the target go on registering schemas.
    pub fn gate(self: &Arc<Self>) -> Option<Arc<dyn Gate>> {
        self.settings.is_ordered.then(|| Arc::clone(self) as _)
    }

    async fn pass(&self, dry_run: bool) -> Result<SchemaReport, String> {
        let mut report =
            import(&self.settings, self.originals.clone(), dry_run).await.map_err(|error| error.to_string())?;
        if !report.differences.is_empty() {
            let clashes = some_of(report.differences.iter().map(|it| format!("subject {}: {}", it.subject, it.cause)));
            return Err(format!("{clashes}. Mend that, or leave a subject out with tain.schemas.subjects.exclude"));
        }
        if !dry_run {
            report.imported += self.imported.fetch_add(report.imported, Ordering::Relaxed);
        }
        Ok(report)
    }
}

#[async_trait]
impl Gate for SchemaRestore {
    async fn ask(&self) -> Clearance {
        // A real pass also asks for the mode of every subject.
        let outcome = match self.pass(true).await {
            Ok(report) if report.imported > 0 => self.pass(false).await,
            outcome => outcome,
        };
        let problem = outcome.err().map(|cause| Diagnosis::new(ProblemKind::SchemaMissing, cause));
        Clearance {
            held: problem.is_none().then(Arc::default),
            problem,
            ask_again_at: Instant::now() + BETWEEN_ANSWERS,
        }
    }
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
