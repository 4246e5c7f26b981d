//! Shows a command's steps: as a bar on a terminal, and otherwise in the log.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tain_mirror::operations::admin::CommandProgress;

use super::output::plain;

const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left";

pub struct Indicator(ProgressBar);

impl Indicator {
    pub fn new() -> Self {
        Self(ProgressBar::no_length())
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl CommandProgress for Indicator {
    fn begin(&self, step: &str, total: Option<u64>) {
        let (bar, step) = (&self.0, plain(&step));
        if bar.is_hidden() {
            return tracing::info!("{step}");
        }
        let style = ProgressStyle::with_template(if total.is_some() { BAR } else { SPINNER });
        bar.set_style(style.expect("both templates are well formed"));
        bar.set_message(step);
        bar.set_length(total.unwrap_or(0));
        bar.reset();
        bar.enable_steady_tick(Duration::from_millis(120));
    }

    fn advance(&self, units: u64) {
        self.0.inc(units);
    }
}
