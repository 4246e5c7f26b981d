//! Whether the task may write the target's registry: it holds its lease, and no operator has taken the target.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::TaskContext;
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_mirror::schemas::Role;
use tain_mirror::state::map::{MapTopic, Scope};

pub(super) const CHECK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Permit<'a> {
    pub context: &'a TaskContext,
    pub map: Arc<MapTopic>,
}

impl Permit<'_> {
    /// A failover waits for every worker to have seen its marks, and only then makes the target writable.
    pub fn is_held(&self) -> bool {
        let is_allowed = !*self.context.paused.borrow() && self.context.lease.held().is_some();
        is_allowed && self.map.is_fresh() && !self.is_failed_over()
    }

    /// Whether a subject is still the mirror's to write, and not that of a failed-over topic.
    pub fn covers(&self, role: &Role) -> bool {
        !matches!(role, Role::OfTopic(topic) if self.map.state().is_stopped(topic))
    }

    /// Ends with the permit. A write that is still being retried then could undo what a failover does next.
    pub async fn lapsed(&self, role: &Role) {
        while self.is_held() && self.covers(role) {
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    /// Why it is not held, unless the worker says that itself.
    pub fn obstacle(&self) -> Option<Diagnosis> {
        let cause = "the flow is failed over, so the target's registry is left alone";
        let unread = self.map.failure().map(|error| Diagnosis::new(ProblemKind::OffsetMap, error));
        unread.or_else(|| self.is_failed_over().then(|| Diagnosis::new(ProblemKind::FailedOver, cause)))
    }

    fn is_failed_over(&self) -> bool {
        self.map.state().marks().contains_key(&Scope::Flow)
    }
}
