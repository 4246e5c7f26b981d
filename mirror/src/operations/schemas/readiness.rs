//! Whether a consumer on the target would find every schema.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::Props;
use tain_connector::problems::Diagnose;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::{SubjectDifference, Takes, missing, settled_plan};
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{Finding, FindingKind};
use crate::schemas::{Comparison, PerProcess};

/// A schema that was registered a moment ago is no finding.
const GRACE: Duration = Duration::from_secs(3);
/// A worker is asked again and again, and then only looks for news. Scrapes come twice a minute.
const KEPT_FOR: Duration = Duration::from_mins(2);

pub async fn findings(mirror: &FlowAdmin, takes: Takes<'_>) -> Vec<Finding> {
    static RECENT: PerProcess<Arc<Props>, Mutex<Comparison>> = PerProcess::empty();
    let Some(settings) = &mirror.schemas else { return Vec::new() };
    mirror.progress.begin("Comparing the schema registries", None);
    let shared = RECENT.get(settings.identity.clone(), || Comparison::new(settings, &mirror.pipeline).into());
    let kept = Arc::clone(&shared);
    tokio::spawn(async move { (sleep(KEPT_FOR).await, kept).0 });
    let mut registries = shared.lock().await;
    let finding = |cause, remedy, topic| Finding { remedy, topic, ..Finding::new(FindingKind::SchemasMissing, cause) };
    match settled_plan(&mut registries, takes, Instant::now() + GRACE).await {
        Ok(plan) => {
            let of_subject = |SubjectDifference { subject, topic, cause, remedy }| {
                finding(format!("subject {subject}: {cause}"), remedy, topic)
            };
            missing(&plan, registries.target.registry().name(), takes).into_iter().map(of_subject).collect()
        }
        Err(error) => vec![finding(format!("schemas may be missing, since {error}"), error.diagnosis().remedy, None)],
    }
}
