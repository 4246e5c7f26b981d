//! Finds the flows that a request is about: at the root of a dedicated process, those of all its workers.

use std::sync::Arc;

use super::Api;
use crate::{ApiError, ApiResult, OperatedFlow};

const KNOWN_SHOWN: usize = 40;

pub enum FoundFlow {
    Running(Arc<dyn OperatedFlow>),
    /// Its worker has not started, or has not stored its connectors.
    Waiting {
        source: String,
        target: String,
        cause: String,
    },
}

impl FoundFlow {
    pub fn name(&self) -> String {
        match self {
            Self::Running(flow) => flow.name(),
            Self::Waiting { source, target, .. } => format!("{source}->{target}"),
        }
    }

    pub fn running(self) -> ApiResult<Arc<dyn OperatedFlow>> {
        match self {
            Self::Running(flow) => Ok(flow),
            Self::Waiting { cause, .. } => Err(ApiError::Unavailable(cause)),
        }
    }
}

impl Api {
    pub(super) fn flows(&self) -> ApiResult<Vec<FoundFlow>> {
        if self.site.mount.flows().is_empty() {
            return Ok(self.worker().operations()?.flows().into_iter().map(FoundFlow::Running).collect());
        }
        let mounted = self.site.mount.flows().iter().filter(|flow| flow.enabled);
        let mut found = Vec::new();
        for flow in mounted.filter(|flow| self.addressee.at_root || flow.path() == self.addressee.base) {
            let cause = match flow.worker.operations().map(|operations| operations.flows()) {
                Ok(running) if !running.is_empty() => {
                    found.extend(running.into_iter().map(FoundFlow::Running));
                    continue;
                }
                Ok(_) => "The flow has no source connector yet".to_owned(),
                Err(error) => error.to_string(),
            };
            found.push(FoundFlow::Waiting { source: flow.source.clone(), target: flow.target.clone(), cause });
        }
        Ok(found)
    }

    /// Every connector of a flow covers all of it, so the first will do.
    pub(super) fn flow(&self, wanted: &str) -> ApiResult<FoundFlow> {
        let mut flows = self.flows()?;
        let has_name = |flow: &FoundFlow| flow.name().split("->").eq(wanted.split("->").map(str::trim));
        // In a dedicated process every flow's connector has the same name.
        let has_connector = |flow: &FoundFlow| {
            self.site.mount.flows().is_empty() && matches!(flow, FoundFlow::Running(it) if it.connector() == wanted)
        };
        if let Some(index) = flows.iter().position(has_name).or_else(|| flows.iter().position(has_connector)) {
            return Ok(flows.swap_remove(index));
        }
        let known = Vec::from_iter(flows.iter().take(KNOWN_SHOWN).map(|flow| format!("'{}'", flow.name()))).join(", ");
        let known = if known.is_empty() { "no flow runs here".to_owned() } else { format!("the flows are {known}") };
        Err(match wanted {
            "" => ApiError::BadRequest(format!("The flow is missing; {known}")),
            _ => ApiError::NotFound(format!("Unknown flow '{wanted}'; {known}")),
        })
    }
}
