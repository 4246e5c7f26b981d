//! Learns that a cluster hangs up on large requests, as Event Hubs does on those over 1,046,528 bytes.

use crate::Error;

/// What Microsoft advises for `max.request.size`.
const MODEST_BYTES: usize = 1_000_000;
/// One may be a crash.
const HANG_UPS: u32 = 2;

#[derive(Default)]
pub(super) struct RequestLimit {
    largest_answered: usize,
    hang_ups: u32,
}

impl RequestLimit {
    pub fn on_reply(&mut self, bytes: usize, error: Option<&Error>) {
        match error {
            None => self.largest_answered = self.largest_answered.max(bytes),
            Some(Error::Disconnected { .. }) if bytes > MODEST_BYTES.max(self.largest_answered) => self.hang_ups += 1,
            Some(_) => {}
        }
    }

    /// A cluster that has ever taken more than a mebibyte has no such limit.
    pub fn bytes(&self) -> Option<usize> {
        (self.hang_ups >= HANG_UPS && self.largest_answered <= 1 << 20).then_some(MODEST_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repeated_hang_ups_on_a_size_that_was_never_answered_make_a_limit() {
        let after = |replies: &[(usize, bool)]| {
            let (mut limit, lost) =
                (RequestLimit::default(), Error::Disconnected { place: "B".into(), cause: "closed".into() });
            replies
                .iter()
                .for_each(|(bytes, is_answered)| limit.on_reply(*bytes, Some(&lost).filter(|_| !is_answered)));
            limit.bytes()
        };
        let (small, large) = (5000, 4 << 20);
        assert_eq!(after(&[(small, true), (large, false), (large, false)]), Some(MODEST_BYTES));
        assert_eq!([after(&[(large, false)]), after(&[(small, false); 3])], [None; 2]);
        assert_eq!(after(&[(large, false), (large, false), (2 << 20, true)]), None);
    }
}
