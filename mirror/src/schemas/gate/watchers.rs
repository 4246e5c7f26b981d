//! The gate's two loops, one for each registry. A target that hangs must hold up only the topics that it lacks
//! schemas of, so neither waits for the other.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tain_connector::Pipeline;
use tain_connector::problems::Diagnose;
use tain_kafka::settings::Backoff;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, sleep_until};

use super::held::HeldTopics;
use crate::flow::Side;
use crate::schemas::catalog::Catalog;
use crate::schemas::comparison::Target;
use crate::schemas::follower::{Follower, Look};
use crate::schemas::naming::Outward;
use crate::schemas::plan::{CopyState, Plan, Purpose, Verdicts};
use crate::schemas::registry::RegistryError;
use crate::schemas::reservation::is_reservation;
use crate::schemas::settings::SchemaSettings;

/// Between the looks at a target that lacks something, and at a source that fails.
const AGAIN: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(2) };
const LOOKS_PER_REVIEW: u32 = 20;

/// What the gate knows.
#[derive(Clone)]
pub(super) struct Sight {
    /// When the last look that succeeded began.
    pub began: Option<Instant>,
    /// By that look, and the latest at the target.
    pub held: Arc<HeldTopics>,
    /// Since when the looks at the source have failed, and why the last one did.
    pub failure: Option<(Instant, RegistryError)>,
    pub next_look: Instant,
}

impl Sight {
    pub fn new() -> Self {
        Self { began: None, held: Arc::default(), failure: None, next_look: Instant::now() }
    }
}

struct Watchers {
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    target_name: String,
    known: Mutex<Known>,
    source_changed: Notify,
    seen: watch::Sender<Sight>,
}

#[derive(Default)]
struct Known {
    source: Arc<Catalog>,
    target: Arc<Catalog>,
    verdicts: Verdicts,
    target_failure: Option<RegistryError>,
    is_pending: bool,
    is_stopped: bool,
    has_doubts: bool,
    /// Every id of the source is in the target's default context, where a consumer finds it under any subject.
    has_every_id: bool,
}

pub(super) async fn watch(
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    asked: watch::Receiver<Option<Instant>>,
    seen: watch::Sender<Sight>,
) {
    let (source, target) =
        (Follower::of_source(settings.registry(Side::Source)), Target::new(settings.registry(Side::Target)));
    let (target_name, known, source_changed) = (target.registry().name().to_owned(), Mutex::default(), Notify::new());
    let watchers = Watchers { settings, pipeline, target_name, known, source_changed, seen };
    tokio::join!(watchers.watch_source(source, asked), watchers.watch_target(target));
}

impl Watchers {
    async fn watch_source(&self, mut source: Follower, mut asked: watch::Receiver<Option<Instant>>) {
        let (mut began, mut failures) = (None, 0);
        while asked.wait_for(|asked| asked.is_some() && *asked >= began).await.is_ok() {
            let next_look = self.seen.borrow().next_look;
            sleep_until(next_look.into()).await;
            let (now, requests) = (Instant::now(), source.registry.requests());
            let look = if self.known().has_every_id { Look::ForNewIds } else { Look::ForNewVersions };
            if let Err(error) = source.look_or_review(look, self.settings.interval).await {
                failures += 1;
                self.seen.send_modify(|sight| {
                    sight.failure = Some((sight.failure.take().map_or_else(Instant::now, |(since, _)| since), error));
                    sight.next_look = Instant::now() + AGAIN.after(failures);
                });
                continue;
            }
            (began, failures) = (Some(now), 0);
            if self.known().source.revision != source.revision() {
                self.known().source = Arc::clone(source.catalog());
                self.judge();
                self.source_changed.notify_one();
            }
            // What a look reads once it has found news is paced by the rate limit alone.
            let cost = (source.registry.requests() - requests).clamp(1, 2) as u32;
            let next_look = now + source.registry.look_spacing() * cost;
            self.seen.send_modify(|sight| (sight.began, sight.failure, sight.next_look) = (began, None, next_look));
        }
    }

    async fn watch_target(&self, mut target: Target) {
        self.source_changed.notified().await;
        let (mut reviewed, mut looks) = (Instant::now(), 0);
        loop {
            let (began, source) = (Instant::now(), Arc::clone(&self.known().source));
            // A delete mends a clash, and hides an import from a look that only counts the rows.
            let is_in_doubt = self.known().is_stopped || (looks > 0 && looks % LOOKS_PER_REVIEW == 0);
            let is_review_due = is_in_doubt || began - reviewed >= self.settings.interval;
            let outcome = self.read_target(&mut target, &source, is_review_due).await;
            reviewed = if is_review_due { began } else { reviewed };
            let is_changed = {
                let mut known = self.known();
                let failure = outcome.err();
                let is_same =
                    known.target.revision == target.catalog().revision && known.verdicts.len() == target.verdicts.len();
                let is_changed = !is_same || known.target_failure != failure;
                (known.target, known.target_failure) = (Arc::clone(target.catalog()), failure);
                known.verdicts.clone_from(&target.verdicts);
                is_changed
            };
            if is_changed {
                self.judge();
            }
            looks += 1;
            let (is_pending, is_stopped) = {
                let known = self.known();
                (known.is_pending, known.is_stopped)
            };
            // A long import changes the target all the time, and reading it again must not take all its reads.
            let pause = match (is_pending, is_stopped) {
                (true, _) => AGAIN.after(looks / 4).max(began.elapsed() * 2),
                (false, true) => (AGAIN.longest * 2).max(began.elapsed() * 10),
                (false, false) => self.settings.interval,
            };
            tokio::select! {
                () = sleep(pause.min(self.settings.interval)) => {}
                () = self.source_changed.notified() => looks = 0,
            }
        }
    }

    async fn read_target(&self, target: &mut Target, source: &Catalog, reviews: bool) -> Result<(), RegistryError> {
        if reviews {
            target.follower.review().await?
        } else {
            target.follower.look(Look::ForNewVersions).await?
        }
        let is_judged = {
            let known = self.known();
            known.target.revision == target.catalog().revision && !known.has_doubts
        };
        if !is_judged {
            let naming = Outward::new(&self.settings, &self.pipeline, source, target.catalog());
            target.plan(source, &naming, Purpose::Mirror).await?;
        }
        Ok(())
    }

    fn judge(&self) {
        let mut known = self.known();
        let Known { source, target, verdicts, target_failure, .. } = &*known;
        let naming = Outward::new(&self.settings, &self.pipeline, source, target);
        let plan = Plan::new(source, target, &naming, verdicts, Purpose::Mirror);
        let unread = target_failure.as_ref().map(Diagnose::diagnosis);
        let held = HeldTopics::new(&plan, &self.settings.topics.flow.policy, &self.target_name, unread.as_ref());
        let copied = plan.copies.values().flat_map(|copy| source.subjects[&copy.source].values());
        let copied = BTreeSet::from_iter(copied.map(|version| version.id));
        let mut versions = source.versions().filter(|(subject, ..)| !is_reservation(subject));
        let has_every_id = naming.context().is_empty()
            && plan.incomplete().next().is_none()
            && versions.all(|(subject, _, version)| subject.context.is_empty() && copied.contains(&version.id));
        drop(versions);
        known.is_pending = plan.incomplete().any(|(_, copy)| copy.state == CopyState::Pending);
        known.is_stopped = plan.incomplete().any(|(_, copy)| copy.state != CopyState::Pending);
        (known.has_every_id, known.has_doubts) = (has_every_id, !plan.doubts.is_empty());
        self.seen.send_modify(|sight| sight.held = held.into());
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
