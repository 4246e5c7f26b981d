//! `errors.*`: what becomes of a record that fails in a transform or a converter.

use std::sync::atomic::{AtomicU64, Ordering};

use tain_connector::config::{ConfigError, Setting};
use tain_connector::{Failure, Props, Record, Verdict};

const TOLERANCE: Setting<String> = Setting::new("errors.tolerance", "none", "").one_of(&["none", "all"]);
const LOG_EACH: Setting<bool> = Setting::new("errors.log.enable", "false", "");
const LOG_RECORD: Setting<bool> = Setting::new("errors.log.include.messages", "false", "");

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
            log_each: LOG_EACH.get(connector)?,
            log_record: LOG_RECORD.get(connector)?,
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
