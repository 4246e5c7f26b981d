//! Questions and orders to a flow. A command that is given the file runs them itself, and a worker those of its API.

mod execute;
mod restore_offsets;
mod served;
pub mod summary;
pub mod trial;
pub mod values;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_connector::Props;
use tain_mirror::flow::FlowSettings;
use tain_mirror::operations::admin::{CommandError, FlowAdmin};
use tain_mirror::operations::failover;
use tain_mirror::operations::moves::{MAX_AGE, Readiness, Translated};
use tain_mirror::operations::offsets::{self, OffsetsRequest, TranslatedOffsets};
use tain_rest_api::types::OffsetsQuery;
use tain_rest_api::types::ReadyQuery;

pub use self::execute::{Outcome, SeekReport, new_id, record_of};
pub use self::served::{Jobs, serve};
use crate::settings::{MirrorFile, worker_defaults};
use crate::worker::connector_keys;

/// Gives the settings that a worker of the opposite flow would have, which say where a restore keeps its positions.
pub type OppositeWorker = Arc<dyn Fn(&FlowSettings) -> Props + Send + Sync>;

/// Without an mm2.properties file there are only defaults.
pub fn default_opposite_worker() -> OppositeWorker {
    Arc::new(|flow| worker_defaults(&flow.target_alias, &flow.source_alias))
}

pub fn opposite_worker_in(file: Arc<MirrorFile>) -> OppositeWorker {
    Arc::new(move |flow| {
        file.flow_between(&flow.target_alias, &flow.source_alias, &connector_keys::dedicated_keys()).worker
    })
}

/// The shape of `--json`.
#[derive(Serialize, Deserialize)]
pub struct Printed<T> {
    #[serde(flatten)]
    pub report: T,
    /// Where the running flow is not what the file says.
    #[serde(default)]
    pub file_differs: Vec<String>,
}

/// A flow whose map has been read.
pub struct OpenFlow {
    pub mirror: Arc<FlowAdmin>,
    file_differs: Vec<String>,
    opposite_worker: OppositeWorker,
}

/// A flow as its settings give it. No cluster has been asked yet.
pub struct ConfiguredFlow {
    pub mirror: FlowAdmin,
    /// Of the flow's workers, if it is known.
    pub offsets_topic: Option<String>,
    pub opposite_worker: OppositeWorker,
}

impl ConfiguredFlow {
    pub async fn open(self) -> Result<OpenFlow, CommandError> {
        let mut mirror = self.mirror.on_its_own_map(self.offsets_topic.as_deref()).await?;
        let file_differs = mirror.read_coverage().await?;
        Ok(OpenFlow { mirror: Arc::new(mirror), file_differs, opposite_worker: self.opposite_worker })
    }

    /// A question changes nothing, so unlike an order it gives up soon on a silent target.
    pub async fn ask<T>(
        self,
        question: impl AsyncFnOnce(&OpenFlow) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        self.mirror.target_client().unless_silent(async { question(&self.open().await?).await }).await?
    }
}

impl OpenFlow {
    pub async fn ready(&self, query: ReadyQuery) -> Result<Printed<Readiness>, CommandError> {
        let max_age = query.max_age.as_deref().map_or(Ok(MAX_AGE), values::duration);
        let max_age = max_age.map_err(|fault| CommandError::BadRequest(format!("max_age: {fault}")))?;
        Ok(self.printed(failover::ready(&self.mirror, query.groups, query.topics, max_age).await?))
    }

    pub async fn translate_offsets(&self, query: &OffsetsQuery) -> Result<Printed<TranslatedOffsets>, CommandError> {
        let OffsetsQuery { text, from, ignore_local } = query.clone();
        Ok(self.printed(offsets::translate(&self.mirror, &OffsetsRequest { text, from, ignore_local }).await?))
    }

    pub async fn translate(&self, group: &str, ignore_local: bool) -> Result<Printed<Translated>, CommandError> {
        Ok(self.printed(failover::translate(&self.mirror, group, ignore_local).await?))
    }

    fn printed<T>(&self, report: T) -> Printed<T> {
        Printed { report, file_differs: self.file_differs.clone() }
    }
}

/// For a flow that could not be judged, that is the answer.
pub fn or_unknown(
    outcome: Result<Printed<Readiness>, CommandError>,
    source: &str,
    target: &str,
) -> Result<Printed<Readiness>, CommandError> {
    match outcome {
        Err(error) if !error.is_refusal() => {
            Ok(Printed { report: Readiness::unknown(source, target, error), file_differs: Vec::new() })
        }
        outcome => outcome,
    }
}
