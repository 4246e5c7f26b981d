//! Keeps a credential until it is due for renewal.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Failure;
use crate::settings::Backoff;

/// Every connection retries by itself, and an issuer may lock an account that fails too often.
const AFTER_A_FAILURE: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(15) };
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);

pub(super) struct Renewed<T> {
    /// The share of its life after which another is fetched.
    renew_after: f64,
    state: Mutex<State<T>>,
    /// The value with its expiry, for those who come while a fetch is under way.
    latest: std::sync::Mutex<Option<(T, Instant)>>,
    is_refused: AtomicBool,
}

struct State<T> {
    held: Option<Held<T>>,
    failure: Option<Failure>,
    failures: u32,
    /// No fetch begins before this.
    quiet_until: Instant,
}

struct Held<T> {
    value: T,
    due: Instant,
    expiry: Instant,
}

impl<T: Clone> Renewed<T> {
    pub fn new(renew_after: f64) -> Self {
        let state = State { held: None, failure: None, failures: 0, quiet_until: Instant::now() };
        Self { renew_after, state: Mutex::new(state), latest: None.into(), is_refused: AtomicBool::new(false) }
    }

    /// `fetch` is given the last value, and gives the next with its lifetime. Callers that come together share one fetch.
    pub async fn get<F>(&self, fetch: impl FnOnce(Option<T>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<(T, Duration), Failure>>,
    {
        let still_valid = || self.latest().clone().filter(|(_, expiry)| Instant::now() < *expiry);
        let mut state = match (self.state.try_lock(), still_valid()) {
            (Ok(state), _) => state,
            (Err(_), Some((value, _))) => return Ok(value),
            (Err(_), None) => self.state.lock().await,
        };
        let began = Instant::now();
        if began >= state.quiet_until && self.is_refused.swap(false, Ordering::Relaxed) {
            (state.held, *self.latest()) = (None, None);
        }
        let usable =
            |state: &State<T>| state.held.as_ref().filter(|it| Instant::now() < it.expiry).map(|it| it.value.clone());
        let is_due = state.held.as_ref().is_none_or(|held| began >= held.due);
        if (!is_due || began < state.quiet_until)
            && let Some(known) = usable(&state).map(Ok).or(state.failure.clone().map(Err))
        {
            return known;
        }
        match fetch(state.held.as_ref().map(|held| held.value.clone())).await {
            Ok((value, lifetime)) => {
                let lifetime = lifetime.min(LONGEST_LIFETIME);
                let (due, expiry) = (began + lifetime.mul_f64(self.renew_after), began + lifetime);
                *self.latest() = Some((value.clone(), expiry));
                let held = Some(Held { value: value.clone(), due, expiry });
                *state = State { held, failure: None, failures: 0, quiet_until: began + AFTER_A_FAILURE.first };
                Ok(value)
            }
            Err(failure) => {
                state.failures += 1;
                state.quiet_until = Instant::now() + AFTER_A_FAILURE.after(state.failures);
                state.failure = Some(failure.clone());
                let value = usable(&state).ok_or(failure.clone())?;
                let left = state.held.as_ref().map(|held| held.expiry - Instant::now()).unwrap_or_default();
                tracing::warn!("{failure}; the current credential is good for {} s more", left.as_secs());
                Ok(value)
            }
        }
    }

    /// When [`Self::get`] would fetch next.
    pub async fn due(&self) -> Instant {
        let state = self.state.lock().await;
        state.held.as_ref().map_or(state.quiet_until, |held| held.due.max(state.quiet_until))
    }

    fn latest(&self) -> std::sync::MutexGuard<'_, Option<(T, Instant)>> {
        self.latest.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn forget(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }
}

impl<T> fmt::Debug for Renewed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;

    const LIFETIME: Duration = Duration::from_secs(60);

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each step waits, may see a refusal, and logs in while the issuer is up or down.
        #[test]
        fn no_expired_credential_is_used_and_the_issuer_is_asked_once_a_second_at_most(
            steps in prop::collection::vec((prop_oneof![0..1500u64, 0..70_000u64], prop::bool::weighted(0.2), any::<bool>()), 1..40),
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            runtime.block_on(async {
                let (renewed, asked) = (Renewed::new(0.8), Cell::new(None::<Instant>));
                for (millis, is_refused, is_up) in steps {
                    tokio::time::advance(Duration::from_millis(millis)).await;
                    if is_refused {
                        renewed.forget();
                    }
                    let fetch = |_| async {
                        assert!(asked.replace(Some(Instant::now())).is_none_or(|last| last.elapsed().as_millis() >= 800));
                        if is_up { Ok((Instant::now(), LIFETIME)) } else { Err(Failure::Lasting("down".into())) }
                    };
                    match renewed.get(fetch).await {
                        Ok(issued) => assert!(issued.elapsed() < LIFETIME),
                        Err(_) => assert!(!is_up || millis < 18_000),
                    }
                }
            });
        }
    }
}
