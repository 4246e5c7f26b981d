//! The wall clock, as Kafka's formats count it.

use std::time::UNIX_EPOCH;

/// Milliseconds since 1970.
pub fn epoch_millis() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
