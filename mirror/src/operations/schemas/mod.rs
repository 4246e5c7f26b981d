//! The schemas' side of the commands. For a flow that copies none, each does nothing.

mod failover;
mod readiness;
mod restore;
mod verify;

use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind};
use tokio::time::{Instant, sleep};

pub(super) use self::failover::hand_over;
pub(super) use self::readiness::findings;
pub(super) use self::restore::SchemaRestore;
pub(super) use self::verify::compare;
use super::admin::POLL;
use super::moves::{SchemaReport, SubjectDifference};
use crate::flow::Side;
use crate::schemas::{Comparison, CopyState, Plan, RegistryError, Role, SubjectCopy, probe_import};

impl SubjectDifference {
    fn new(copy: &SubjectCopy, Diagnosis { cause, remedy, .. }: Diagnosis) -> Self {
        let topic = if let Role::OfTopic(topic) = &copy.role { Some(topic.clone()) } else { None };
        Self { subject: copy.source.to_string(), topic, cause, remedy }
    }
}

/// Which source topics a command is about. Subjects of no topic may serve any.
type Takes<'a> = &'a (dyn Fn(&Arc<str>) -> bool + Sync);

fn is_taken(copy: &SubjectCopy, takes: Takes<'_>) -> bool {
    !matches!(&copy.role, Role::OfTopic(topic) if !takes(topic))
}

/// The subjects that `registry` lacks an id of.
fn missing(plan: &Plan, registry: &str, takes: Takes<'_>) -> Vec<SubjectDifference> {
    let difference = |(name, copy): (_, &SubjectCopy)| {
        let diagnosis = match &copy.state {
            CopyState::Stopped(clash) => clash.diagnosis(name, registry),
            _ => Diagnosis::new(ProblemKind::SchemaMissing, format!("{registry} lacks versions of it"))
                .remedy("see that the flow's MirrorSchemaConnector runs, and what it reports"),
        };
        SubjectDifference::new(copy, diagnosis)
    };
    plan.incomplete().filter(|(_, copy)| is_taken(copy, takes)).map(difference).collect()
}

/// Looks at the source once, and gives a running mirror until `deadline` to import what that shows.
async fn settled_plan(registries: &mut Comparison, takes: Takes<'_>, deadline: Instant) -> Result<Plan, RegistryError> {
    registries.look_or_review_source().await?;
    loop {
        registries.look(Side::Target).await?;
        let plan = registries.plan().await?;
        let is_pending = plan.incomplete().any(|(_, copy)| copy.state == CopyState::Pending && is_taken(copy, takes));
        if is_pending {
            probe_import(registries.target.registry()).await?;
        }
        if !is_pending || Instant::now() >= deadline {
            return Ok(plan);
        }
        sleep(POLL).await;
    }
}
