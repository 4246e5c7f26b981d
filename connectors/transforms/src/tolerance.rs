//! `errors.*`: what becomes of a record that fails in a transform or a converter.

use std::sync::atomic::{AtomicU64, Ordering};

use tain_connector::config::{ConfigDef, ConfigError, Importance, Setting};
use tain_connector::{Failure, Props, Record, Verdict};

const ERRORS: &str = "Error Handling";

const RETRY_TIMEOUT: Setting<i64> = Setting::new(
    "errors.retry.timeout",
    "0",
    "Has no effect: no built-in transform or converter fails for a while only.",
)
.importance(Importance::Medium)
.shown_as(ERRORS, "Retry Timeout for Errors");
const RETRY_DELAY: Setting<i64> =
    Setting::new("errors.retry.delay.max.ms", "60000", "Has no effect, like `errors.retry.timeout`.")
        .importance(Importance::Medium)
        .shown_as(ERRORS, "Maximum Delay Between Retries for Errors");
const TOLERANCE: Setting<String> = Setting::new(
    "errors.tolerance",
    "none",
    "`all` skips records that fail in a transform or converter. One that the target refuses is never skipped.",
)
.one_of(&["none", "all"])
.importance(Importance::Medium)
.shown_as(ERRORS, "Error Tolerance");
const LOG_ERRORS: Setting<bool> =
    Setting::new("errors.log.enable", "false", "Whether to log each record that fails in a transform or converter.")
        .importance(Importance::Medium)
        .shown_as(ERRORS, "Log Errors");
const LOG_RECORDS: Setting<bool> =
    Setting::new("errors.log.include.messages", "false", "Whether those lines also say which record it was.")
        .importance(Importance::Medium)
        .shown_as(ERRORS, "Log Error Details");

/// The `errors.*` keys, which every connector has.
pub fn error_definitions() -> ConfigDef {
    vec![
        RETRY_TIMEOUT.definition,
        RETRY_DELAY.definition,
        TOLERANCE.definition,
        LOG_ERRORS.definition,
        LOG_RECORDS.definition,
    ]
}

pub(crate) struct Tolerance {
    skip: bool,
    log_each: bool,
    log_record: bool,
    skipped: AtomicU64,
}

impl Tolerance {
    pub fn new(connector: &Props) -> Result<Self, ConfigError> {
        Ok(Self {
            skip: TOLERANCE.get(connector)?.eq_ignore_ascii_case("all"),
            log_each: LOG_ERRORS.get(connector)?,
            log_record: LOG_RECORDS.get(connector)?,
            skipped: AtomicU64::new(0),
        })
    }

    /// A record's contents are never logged.
    pub fn judge(&self, record: &Record<'_>, cause: &str) -> Result<Verdict, Failure> {
        let place = format!("a record for {}-{}", record.topic, record.partition);
        if !self.skip {
            return Err(Failure::new(format!("{place} failed in {cause} (errors.tolerance=all would skip it)")));
        }
        let skipped = self.skipped.fetch_add(1, Ordering::Relaxed) + 1;
        // Java can skip without a word. The running total shows the loss and cannot flood the log.
        if self.log_each || skipped.is_power_of_two() {
            let detail = if self.log_record { format!(" with timestamp {}", record.timestamp) } else { String::new() };
            tracing::warn!("skipped {place}{detail}, which failed in {cause} ({skipped} skipped so far)");
        }
        Ok(Verdict::Drop)
    }
}
