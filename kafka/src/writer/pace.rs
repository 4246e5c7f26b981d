//! How long a broker's acknowledgements may lie unread at no cost to its rate.
//!
//! A broker works on one request of a connection at a time. If it is near, a full window is a queue in front of it, and
//! stays one while a couple of replies gather. If it is far, the window is what fills the wire.

use std::time::{Duration, Instant};

/// Timers are no finer.
const LEAST_SLACK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Pace {
    quickest: Option<Duration>,
    /// A moving average of the time that the broker takes over a request.
    per_request: Duration,
    last_reply: Option<Instant>,
}

impl Pace {
    pub fn on_reply(&mut self, sent: Instant, now: Instant) {
        self.quickest = Some(self.quickest.map_or(now - sent, |quickest| quickest.min(now - sent)));
        let began = self.last_reply.replace(now).map_or(sent, |last| last.max(sent));
        self.per_request = (self.per_request * 15 + (now - began)) / 16;
    }

    /// While the window is full.
    pub fn slack(&self) -> Option<Duration> {
        let is_near = self.quickest? <= self.per_request;
        Some(self.per_request * 2).filter(|slack| is_near && *slack >= LEAST_SLACK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_queue_in_front_of_a_near_broker_gives_slack() {
        let slack = |first_micros, spacing_micros: u64| {
            let (mut pace, start) = (Pace::default(), Instant::now());
            let at = |micros| start + Duration::from_micros(micros);
            pace.on_reply(start, at(first_micros));
            (20..200)
                .for_each(|request| pace.on_reply(at((request - 5) * spacing_micros), at(request * spacing_micros)));
            pace.slack().map(|slack| (slack.as_secs_f64() * 1000.0).round() as u64)
        };
        assert_eq!([slack(1500, 2000), slack(10_000, 2000), slack(100, 200)], [Some(4), None, None]);
    }
}
