//! What the gate has read of the two registries, and the plan's verdict on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_connector::Pipeline;
use tain_connector::problems::Diagnose;
use tokio::sync::watch;

use super::held::HeldTopics;
use super::news::News;
use super::sight::Sight;
use crate::schemas::catalog::Catalog;
use crate::schemas::comparison::Target;
use crate::schemas::follower::Look;
use crate::schemas::loss::KnownCopies;
use crate::schemas::naming::Outward;
use crate::schemas::plan::{CopyState, Plan, Purpose, Verdicts};
use crate::schemas::registry::RegistryError;
use crate::schemas::settings::SchemaSettings;

pub(super) struct Known {
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    target_name: String,
    seen: watch::Sender<Sight>,
    source: Arc<Catalog>,
    target: Arc<Catalog>,
    news: News,
    verdicts: Verdicts,
    target_failure: Option<RegistryError>,
    /// The target has lost something, and no reading of it has begun since.
    has_loss: bool,
    judged: Judged,
}

#[derive(Clone, Default)]
pub(super) struct Judged {
    pub is_pending: bool,
    pub is_stopped: bool,
    has_doubts: bool,
    /// Every id of the source is in the target's default context, where a consumer finds it under any subject.
    has_every_id: bool,
    pub copies: Option<Arc<KnownCopies>>,
    /// Tells one plan from the next.
    pub number: u64,
}

impl Known {
    pub fn new(
        settings: SchemaSettings,
        pipeline: Arc<dyn Pipeline>,
        target: &str,
        seen: watch::Sender<Sight>,
    ) -> Self {
        let (target_name, (source, target, verdicts, target_failure, judged)) = (target.to_owned(), Default::default());
        Self {
            settings,
            pipeline,
            target_name,
            seen,
            source,
            target,
            news: News::default(),
            verdicts,
            target_failure,
            has_loss: false,
            judged,
        }
    }

    pub fn judged(&self) -> Judged {
        self.judged.clone()
    }

    pub fn look_at_source(&self) -> Look {
        if self.judged.has_every_id { Look::ForNewIds } else { Look::ForNewVersions }
    }

    /// Whether it has changed.
    pub fn on_source(&mut self, source: &Arc<Catalog>) -> bool {
        let is_changed = self.source.revision != source.revision;
        if is_changed {
            self.news.on_source(&self.source, source);
            self.source = Arc::clone(source);
            self.judge();
        }
        is_changed
    }

    /// What to plan with, if that may raise doubts which only the target can settle.
    pub fn unjudged(&self, target: &Catalog) -> Option<Arc<Catalog>> {
        (self.target.revision != target.revision || self.judged.has_doubts).then(|| Arc::clone(&self.source))
    }

    /// `read` is `None` if the reading has failed.
    pub fn on_target(&mut self, read: Option<&Target>, failure: Option<RegistryError>) {
        let is_new =
            |it: &&Target| (it.catalog().revision, it.verdicts.len()) != (self.target.revision, self.verdicts.len());
        let read = read.filter(is_new).filter(|_| !self.has_loss);
        if let Some(read) = read {
            (self.target, self.verdicts) = (Arc::clone(read.catalog()), read.verdicts.clone());
        }
        if read.is_some() || self.target_failure != failure {
            self.target_failure = failure;
            self.judge();
        }
    }

    /// Every subject is pending until the target has been read anew.
    pub fn on_loss(&mut self) {
        (self.target, self.has_loss) = (Arc::default(), true);
        self.judge();
    }

    pub fn take_loss(&mut self) -> bool {
        std::mem::take(&mut self.has_loss)
    }

    fn judge(&mut self) {
        let Self { settings, source, target, news, .. } = self;
        let naming = Outward::new(settings, &self.pipeline, source, target);
        let plan = Plan::new(source, target, &naming, &self.verdicts, Purpose::Mirror);
        let unread = self.target_failure.as_ref().map(Diagnose::diagnosis);
        news.on_plan(&plan, source, target);
        let held = HeldTopics::new(&plan, news, &settings.topics.flow.policy, &self.target_name, unread.as_ref());
        let copied = plan.copies.values().flat_map(|copy| source.subjects[&copy.source].values());
        let copied = BTreeSet::from_iter(copied.map(|version| version.id));
        // A reservation is not copied, and rightly counts against this: ids come in below it, and the highest stays.
        let has_every_id = naming.context().is_empty()
            && plan.incomplete().next().is_none()
            && source.versions().all(|(subject, _, it)| subject.context.is_empty() && copied.contains(&it.id));
        self.judged = Judged {
            is_pending: plan.incomplete().any(|(_, copy)| copy.state == CopyState::Pending),
            is_stopped: plan.incomplete().any(|(_, copy)| copy.state != CopyState::Pending),
            has_doubts: !plan.doubts.is_empty(),
            has_every_id,
            copies: KnownCopies::of(&plan, target).map(Arc::new),
            number: self.judged.number + 1,
        };
        // An earlier look at the target vouches only for the copies of an earlier plan.
        self.seen.send_modify(|sight| (sight.held, sight.target.began) = (held.into(), None));
    }
}
