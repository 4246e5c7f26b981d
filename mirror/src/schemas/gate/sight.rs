//! What the last looks have found, and what that means for records that wait, with no I/O.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind};

use super::Clearance;
use super::held::HeldTopics;
use crate::schemas::registry::RegistryError;

/// A look that takes longer is reported.
const SLOW_LOOK: Duration = Duration::from_secs(5);
/// Tasks ask this long before the next look may begin, so that all are in time for it.
const GATHER: Duration = Duration::from_millis(3);

/// The looks at one registry.
#[derive(Clone)]
pub(super) struct Looks {
    /// When the last that succeeded began.
    pub began: Option<Instant>,
    failure: Option<FailedLooks>,
    pub next: Instant,
}

#[derive(Clone)]
struct FailedLooks {
    since: Instant,
    last_began: Instant,
    last_error: RegistryError,
}

impl Looks {
    pub fn succeed(&mut self, began: Instant, next: Instant) {
        *self = Self { began: Some(began), failure: None, next };
    }

    pub fn fail(&mut self, (began, at): (Instant, Instant), error: RegistryError, next: Instant) {
        let since = self.failure.as_ref().map_or(at, |it| it.since);
        (self.failure, self.next) = (Some(FailedLooks { since, last_began: began, last_error: error }), next);
    }

    /// The registry may be back, so even after a long failure a question waits a little for a look of its own.
    fn gives_up_at(&self, asked_at: Instant, patience: Duration) -> Option<Instant> {
        let failure = self.failure.as_ref()?;
        let retried = if failure.last_began > asked_at { asked_at } else { asked_at + patience.min(SLOW_LOOK) };
        Some(retried.max(failure.since + patience))
    }
}

#[derive(Clone)]
pub(super) struct Sight {
    /// For new schemas.
    pub source: Looks,
    /// For a loss of the copies that `held` counts on.
    pub target: Looks,
    pub held: Arc<HeldTopics>,
}

impl Sight {
    pub fn new(now: Instant) -> Self {
        let none = Looks { began: None, failure: None, next: now };
        Self { source: none.clone(), target: none, held: Arc::default() }
    }

    /// Both registries are asked at once, so that records wait for one round trip.
    pub fn next_look(&self) -> Instant {
        self.source.next.max(self.target.next)
    }

    /// The answer to a question put at `asked_at`, or when there will be one if nothing changes.
    pub fn answer(&self, asked_at: Instant, now: Instant, patience: Duration) -> Result<Clearance, Instant> {
        let ask_again_at = self.next_look().checked_sub(GATHER).unwrap_or(now);
        let (awaited, held, unchecked, slow) = if self.source.began <= Some(asked_at) {
            let slow = "the source's schema registry is still being read";
            (&self.source, Arc::default(), "records are copied without their schemas", slow)
        } else if self.target.began <= Some(asked_at) {
            let slow = "the target's schema registry has not yet answered";
            (
                &self.target,
                Arc::clone(&self.held),
                "records are copied with no check that their schemas are still there",
                slow,
            )
        } else {
            return Ok(Clearance { held: Some(Arc::clone(&self.held)), problem: None, ask_again_at });
        };
        let (gives_up_at, cause) =
            (awaited.gives_up_at(asked_at, patience), awaited.failure.as_ref().map(|it| it.last_error.diagnosis()));
        if let Some(cause) = cause.clone().filter(|_| gives_up_at.is_some_and(|at| at <= now)) {
            let problem = Diagnosis {
                kind: ProblemKind::SchemasUnordered,
                cause: format!("{unchecked}, since {}", cause.cause),
                ..cause
            };
            return Ok(Clearance { held: Some(held), problem: Some(problem), ask_again_at: now });
        }
        if now >= asked_at + SLOW_LOOK {
            let cause = cause.unwrap_or_else(|| Diagnosis::new(ProblemKind::SchemaMissing, slow));
            let problem = Diagnosis { cause: format!("records wait, since {}", cause.cause), ..cause };
            return Ok(Clearance { held: None, problem: Some(problem), ask_again_at: now });
        }
        Err(gives_up_at.into_iter().fold(asked_at + SLOW_LOOK, Instant::min))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// For each registry: when its last good look began, and since when it fails. All in seconds.
        #[test]
        fn records_go_in_silence_only_after_both_looks_and_never_wait_past_the_limit(
            registries in prop::array::uniform2((0..20u64, prop::option::of(0..20u64))),
            (asked, waited, patience) in (0..20u64, 0..8u64, 0..10u64),
        ) {
            let start = Instant::now();
            let (at, mut sight) = (|second| start + Duration::from_secs(second), Sight::new(start));
            for (looks, (began, fails)) in [&mut sight.source, &mut sight.target].into_iter().zip(registries) {
                looks.succeed(at(began), start);
                let error = || RegistryError::Unavailable { registry: "R".into(), cause: "down".into() };
                fails.into_iter().for_each(|since| looks.fail((at(since), at(since)), error(), start));
            }
            let (now, awaited) = (asked + waited, registries.into_iter().find(|(began, _)| *began <= asked));
            let is_given_up = awaited.and_then(|(_, fails)| fails).is_some_and(|since| {
                since + patience <= now && (since > asked || waited >= patience.min(SLOW_LOOK.as_secs()))
            });
            match sight.answer(at(asked), at(now), Duration::from_secs(patience)) {
                Ok(Clearance { held, problem, .. }) => {
                    prop_assert_eq!((held.is_some(), problem.is_none()), (awaited.is_none() || is_given_up, awaited.is_none()));
                }
                Err(until) => prop_assert!(awaited.is_some() && !is_given_up && until > at(now)),
            }
        }
    }
}
