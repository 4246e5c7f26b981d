//! Waiting for a condition, always with a deadline.

use std::fmt::{Debug, Display};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long, so it is sized for a badly overloaded machine.
pub const DEADLINE: Duration = Duration::from_secs(240);

/// [`DEADLINE`], unless `TAIN_DEADLINE_SECONDS` asks for failures to show sooner.
pub(crate) fn patience() -> Duration {
    let seconds = |text: String| text.parse().expect("TAIN_DEADLINE_SECONDS is a whole number");
    std::env::var("TAIN_DEADLINE_SECONDS").map(seconds).map_or(DEADLINE, Duration::from_secs)
}

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Calls `attempt` until it succeeds. At the deadline, panics with `what` and the last error.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    match retry(attempt) {
        Ok(value) => value,
        Err(error) => panic!("waited {:?} for {what}: {error}", patience()),
    }
}

/// Calls `probe` until it returns a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    eventually(what, || probe().ok_or("it did not happen"))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Calls `probe` until it returns `expected`. A failure shows what it returned last.
#[track_caller]
pub fn wait_for_eq<T: PartialEq<U> + Debug, U: Debug>(what: &str, expected: U, mut probe: impl FnMut() -> T) {
    eventually(what, || match probe() {
        found if found == expected => Ok(()),
        found => Err(format!("expected {expected:?}, found {found:?}")),
    });
}

/// The first success of `attempt`, or its last error at the deadline.
pub fn retry<T, E>(mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let deadline = Instant::now() + patience();
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => sleep(pause),
            outcome => return outcome,
        }
        pause = LONGEST_PAUSE.min(pause.mul_f32(1.3));
    }
}
