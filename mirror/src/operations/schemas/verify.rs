//! Compares every selected subject with its copy: ids, soft deletes and configs.

use tain_connector::problems::{Diagnosis, ProblemKind};
use tokio::time::Instant;

use super::{SchemaReport, SubjectDifference, Takes, is_taken, missing, settled_plan};
use crate::operations::admin::FlowAdmin;
use crate::schemas::{Comparison, ConfigSync, CopyState, RegistryError, Step};

pub async fn compare(mirror: &FlowAdmin, takes: Takes<'_>, deadline: Instant) -> Option<SchemaReport> {
    let mut registries = Comparison::new(mirror.schemas.as_ref()?, &mirror.pipeline);
    let mut report = SchemaReport::default();
    report.error = fill(&mut report, &mut registries, mirror, takes, deadline).await.err().map(|it| it.to_string());
    Some(report)
}

async fn fill(
    report: &mut SchemaReport,
    registries: &mut Comparison,
    mirror: &FlowAdmin,
    takes: Takes<'_>,
    deadline: Instant,
) -> Result<(), RegistryError> {
    mirror.progress.begin("Comparing the schema registries", None);
    let plan = settled_plan(registries, takes, deadline).await?;
    let copies = Vec::from_iter(plan.copies.iter().filter(|(_, copy)| is_taken(copy, takes)));
    (report.subjects, report.differences) = (copies.len(), missing(&plan, registries.target.registry().name(), takes));
    let mut differs = |copy, cause: String| {
        let diagnosis = Diagnosis::new(ProblemKind::ConfigsDiffer, cause).remedy("a running mirror mends that in turn");
        report.differences.push(SubjectDifference::new(copy, diagnosis));
    };
    for step in &plan.steps {
        let copy = plan.copies.get(step.subject()).filter(|it| it.state == CopyState::Complete && is_taken(it, takes));
        match (copy, step) {
            (Some(copy), Step::SoftDelete { version, .. }) => {
                differs(copy, format!("version {version} is deleted only on the source"))
            }
            (Some(copy), Step::Import { version, .. }) => {
                differs(copy, format!("version {version} is missing or deleted on the target"))
            }
            (None, _) => {}
        }
    }
    mirror.progress.begin("Comparing the subjects' configs", Some(copies.len() as u64));
    let mut configs = ConfigSync::default();
    for (name, copy) in copies {
        if copy.state == CopyState::Complete && configs.differs(&copy.source, name, registries).await? {
            differs(copy, "its copy has another compatibility level or config".to_owned());
        }
        mirror.progress.advance(1);
    }
    Ok(())
}
