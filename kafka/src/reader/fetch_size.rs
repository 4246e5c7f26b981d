//! How much of one partition to ask for. What is fetched stays in memory until it is acknowledged, so less is better
//! until the source's round trips hold the copy back.

/// Java's `max.partition.fetch.bytes`.
pub(super) const USUAL_BYTES: usize = 1 << 20;
const LEAST_BYTES: usize = 256 << 10;
/// The partitions that are behind on one broker share this much, which makes a request's fixed cost vanish.
const REPLY_BYTES: usize = 3 << 20;
/// A broker cuts the last batch short, and so sends half a batch in vain.
const LEAST_BATCHES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FetchSize {
    bytes: usize,
    /// The user has chosen it, or it has had to grow.
    is_kept: bool,
}

impl FetchSize {
    pub fn new(chosen: Option<usize>) -> Self {
        Self { bytes: chosen.unwrap_or(USUAL_BYTES), is_kept: chosen.is_some() }
    }

    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// The partition is one of `behind` on its broker, and its batches are about `batch_bytes` long.
    pub fn fit(&mut self, behind: usize, batch_bytes: usize) {
        if !self.is_kept {
            let share = REPLY_BYTES / behind.max(1);
            self.bytes = share.max(batch_bytes.saturating_mul(LEAST_BATCHES)).clamp(LEAST_BYTES, USUAL_BYTES);
        }
    }

    pub fn grow(&mut self, most: usize) {
        (self.bytes, self.is_kept) = ((self.bytes * 2).min(most), true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_partitions_of_small_batches_get_less_each_until_it_has_had_to_grow() {
        let mut size = FetchSize::new(None);
        let mut fitted = |behind, batch_bytes| {
            size.fit(behind, batch_bytes);
            size.bytes() >> 10
        };
        assert_eq!([fitted(1, 500), fitted(6, 500), fitted(99, 40 << 10), fitted(99, 500)], [1024, 512, 640, 256]);
        size.grow(usize::MAX);
        size.fit(99, 500);
        assert_eq!(size.bytes() >> 10, 512);
    }
}
