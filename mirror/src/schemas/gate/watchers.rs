//! The gate's three loops. Records wait for two: the look for new schemas, and the look for lost copies. The third reads
//! the target, which may take long, and so holds up only the topics that the target lacks schemas of.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tain_connector::Pipeline;
use tain_kafka::settings::Backoff;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, sleep_until};

use super::known::{Judged, Known};
use super::sight::Sight;
use crate::flow::Side;
use crate::schemas::comparison::Target;
use crate::schemas::follower::{Follower, Look};
use crate::schemas::loss::{Finding, LossCheck};
use crate::schemas::naming::Outward;
use crate::schemas::plan::Purpose;
use crate::schemas::registry::RegistryError;
use crate::schemas::settings::SchemaSettings;

/// Between the readings of a target that lacks something, and the looks at a registry that fails.
const AGAIN: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(2) };
const LOOKS_PER_REVIEW: u32 = 20;

/// When someone last asked.
type Asked = watch::Receiver<Option<Instant>>;

struct Watchers {
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    known: Mutex<Known>,
    reading_due: Notify,
    seen: watch::Sender<Sight>,
}

pub(super) async fn watch(
    settings: SchemaSettings,
    pipeline: Arc<dyn Pipeline>,
    asked: Asked,
    seen: watch::Sender<Sight>,
) {
    let target = Target::new(settings.registry(Side::Target));
    let known = Known::new(settings.clone(), Arc::clone(&pipeline), target.registry().name(), seen.clone());
    let watchers = Watchers { settings, pipeline, known: known.into(), reading_due: Notify::new(), seen };
    tokio::join!(
        watchers.look_for_news(asked.clone()),
        watchers.look_for_losses(asked),
        watchers.follow_target(target)
    );
}

impl Watchers {
    async fn look_for_news(&self, mut asked: Asked) {
        let mut source = Follower::of_source(self.settings.registry(Side::Source));
        let (mut began, mut failures) = (None, 0);
        while asked.wait_for(|asked| asked.is_some() && *asked >= began).await.is_ok() {
            let next_look = self.seen.borrow().source.next;
            sleep_until(next_look.into()).await;
            let (now, requests, look) = (Instant::now(), source.registry.requests(), self.known().look_at_source());
            if let Err(error) = source.look_or_review(look, self.settings.interval).await {
                failures += 1;
                let ended = Instant::now();
                self.seen.send_modify(|sight| sight.source.fail((now, ended), error, ended + AGAIN.after(failures)));
                continue;
            }
            (began, failures) = (Some(now), 0);
            if self.known().on_source(source.catalog()) {
                self.reading_due.notify_one();
            }
            // What a look reads once it has found news is paced by the rate limit alone.
            let cost = (source.registry.requests() - requests).clamp(1, source.requests_per_look()) as u32;
            self.seen.send_modify(|sight| sight.source.succeed(now, now + source.registry.look_spacing() * cost));
        }
    }

    async fn look_for_losses(&self, mut asked: Asked) {
        let (registry, mut seen) = (self.settings.registry(Side::Target), self.seen.subscribe());
        let (mut check, mut failures) = (LossCheck::default(), 0);
        loop {
            let (asked_at, sight) = (*asked.borrow_and_update(), seen.borrow_and_update().clone());
            if asked_at.is_none() || asked_at < sight.target.began {
                tokio::select! {
                    changed = asked.changed() => if changed.is_err() { return },
                    _ = seen.changed() => {}
                }
                continue;
            }
            sleep_until(sight.next_look().into()).await;
            let (began, requests, judged) = (Instant::now(), registry.requests(), self.known().judged());
            let finding = match &judged.copies {
                Some(copies) => check.run(&registry, copies).await,
                None => Ok(Finding::Kept),
            };
            let next = began + registry.look_spacing() * (registry.requests() - requests).min(2) as u32;
            failures = if finding.is_ok() { 0 } else { failures + 1 };
            match finding {
                Ok(finding) => self.on_finding(finding, &judged, began, next),
                // From its start, or a call that hangs would hold the records for its own timeout and for ours.
                Err(error) => self
                    .seen
                    .send_modify(|it| it.target.fail((began, began), error, Instant::now() + AGAIN.after(failures))),
            }
        }
    }

    fn on_finding(&self, finding: Finding, checked: &Judged, began: Instant, next: Instant) {
        let mut known = self.known();
        if finding == Finding::Lost {
            known.on_loss();
        }
        // An incomplete target is read again anyway, at a pace that leaves the import its reads.
        if finding == Finding::Lost || (finding == Finding::Grown && !checked.is_pending && !checked.is_stopped) {
            self.reading_due.notify_one();
        }
        let is_current = known.judged().number == checked.number;
        self.seen.send_modify(|sight| {
            sight.target.succeed(began, next);
            sight.target.began.take_if(|_| !is_current);
        });
    }

    async fn follow_target(&self, mut target: Target) {
        self.reading_due.notified().await;
        let (mut reviewed, mut looks) = (Instant::now(), 0);
        loop {
            let (began, requests) = (Instant::now(), target.registry().requests());
            if self.known().take_loss() {
                target.follower.forget();
            }
            // A delete mends a clash, and hides an import from a look that only counts the rows.
            let is_in_doubt = self.known().judged().is_stopped || (looks > 0 && looks % LOOKS_PER_REVIEW == 0);
            let read = if is_in_doubt || began - reviewed >= self.settings.interval {
                reviewed = began;
                target.follower.review().await
            } else {
                target.follower.look(Look::ForNewVersions).await
            };
            match read {
                Ok(()) => {
                    let failure = self.settle_doubts(&mut target).await.err();
                    self.known().on_target(Some(&target), failure);
                }
                Err(error) => self.known().on_target(None, Some(error)),
            }
            looks += 1;
            let Judged { is_pending, is_stopped, .. } = self.known().judged();
            // A long import changes the target all the time, and reading it again must not take all its reads.
            // Time spent on a call that hung, or in a pause that the registry asked for, took none of them.
            let requests = u32::try_from(target.registry().requests() - requests).unwrap_or(u32::MAX);
            let busy = began.elapsed().min(target.registry().look_spacing().saturating_mul(requests));
            let pause = match (is_pending, is_stopped) {
                (true, _) => AGAIN.after(looks / 4).max(busy * 2),
                (false, true) => (AGAIN.longest * 2).max(busy * 10),
                (false, false) => self.settings.interval,
            };
            tokio::select! {
                () = sleep(pause.min(self.settings.interval)) => {}
                () = self.reading_due.notified() => looks = 0,
            }
        }
    }

    async fn settle_doubts(&self, target: &mut Target) -> Result<(), RegistryError> {
        let Some(source) = self.known().unjudged(target.catalog()) else { return Ok(()) };
        let naming = Outward::new(&self.settings, &self.pipeline, &source, target.catalog());
        target.plan(&source, &naming, Purpose::Mirror).await.map(drop)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
