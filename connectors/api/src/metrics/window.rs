//! Rates and times over the last 30 to 60 seconds, as MirrorMaker's two sample windows give them.
//!
//! A window is known by its number since the epoch, so nothing has to run for it to expire.

use super::Labels;
use super::Metric;
use super::Scrape;

const WINDOW_MS: i64 = 30_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Windows<T>([(i64, T); 2]);

impl<T: Copy + Default> Windows<T> {
    fn current(&mut self, now: i64) -> &mut T {
        let number = now / WINDOW_MS;
        let window = &mut self.0[(number & 1) as usize];
        if window.0 != number {
            *window = (number, T::default());
        }
        &mut window.1
    }

    fn recent(&self, now: i64) -> impl Iterator<Item = T> + use<T> {
        self.0.into_iter().filter(move |(number, _)| (0..=1).contains(&(now / WINDOW_MS - number))).map(|it| it.1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rate(Windows<u64>);

impl Rate {
    pub fn add(&mut self, amount: u64, now: i64) {
        *self.0.current(now) += amount;
    }

    pub fn per_second(&self, now: i64) -> f64 {
        self.0.recent(now).sum::<u64>() as f64 * 1000.0 / (WINDOW_MS + now % WINDOW_MS) as f64
    }
}

/// How old records were at some step, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    last: Option<i64>,
    windows: Windows<Spread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Spread {
    min: i64,
    max: i64,
    /// Of both ends of each batch, so twice the sum. A timestamp may be anything, hence the width.
    doubled_sum: i128,
    count: i64,
}

impl Default for Spread {
    fn default() -> Self {
        Self { min: i64::MAX, max: i64::MIN, doubled_sum: 0, count: 0 }
    }
}

impl Spread {
    fn join(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            doubled_sum: self.doubled_sum + other.doubled_sum,
            count: self.count + other.count,
        }
    }
}

pub struct TimesMetrics {
    pub last: Metric,
    pub min: Metric,
    pub max: Metric,
    pub avg: Metric,
}

impl Times {
    /// Takes `count` records to be spread evenly from the first's timestamp to the newest.
    pub fn add(&mut self, [first, newest]: [i64; 2], count: i64, now: i64) {
        if newest < 0 || count <= 0 {
            return;
        }
        let (min, max) = (now - newest, now - if (0..newest).contains(&first) { first } else { newest });
        let doubled_sum = (i128::from(min) + i128::from(max)) * i128::from(count);
        let window = self.windows.current(now);
        *window = window.join(Spread { min, max, doubled_sum, count });
        self.last = Some(min);
    }

    /// The least, the most and the mean. As in Java they are NaN when both windows are empty.
    fn summary(&self, now: i64) -> [f64; 3] {
        match self.windows.recent(now).fold(Spread::default(), Spread::join) {
            Spread { count: 0, .. } => [f64::NAN; 3],
            Spread { min, max, doubled_sum, count } => {
                [min as f64, max as f64, doubled_sum as f64 / 2.0 / count as f64]
            }
        }
    }

    /// Writes nothing before the first sample.
    pub fn measure(&self, metrics: &TimesMetrics, labels: &Labels, now: i64, scrape: &mut Scrape) {
        let Some(last) = self.last else { return };
        scrape.add(&metrics.last, labels, last);
        for (metric, value) in [&metrics.min, &metrics.max, &metrics.avg].into_iter().zip(self.summary(now)) {
            scrape.add(metric, labels, value);
        }
    }
}

/// The four gauges that MirrorMaker has for a time: the last sample, `_min`, `_max` and `_avg`.
#[macro_export]
macro_rules! times_metrics {
    ($name:literal, $help:literal) => {
        $crate::metrics::TimesMetrics {
            last: $crate::metrics::Metric::gauge($name, concat!($help, ": the last sample.")),
            min: $crate::metrics::Metric::gauge(concat!($name, "_min"), concat!($help, ": the least of late.")),
            max: $crate::metrics::Metric::gauge(concat!($name, "_max"), concat!($help, ": the most of late.")),
            avg: $crate::metrics::Metric::gauge(concat!($name, "_avg"), concat!($help, ": the mean of late.")),
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const START: i64 = 60_000_000 * WINDOW_MS;

    #[test]
    fn a_steady_flow_shows_its_rate_and_fades_within_a_minute() {
        let mut rate = Rate::default();
        (0..100).for_each(|second| rate.add(50, START + second * 1000));
        assert_eq!(rate.per_second(START + 100_000), 50.0);
        assert_eq!(rate.per_second(START + 160_000), 0.0);
    }

    #[test]
    fn a_batch_weighs_as_much_as_its_records() {
        let mut times = Times::default();
        times.add([START - 30, START - 10], 3, START);
        times.add([START - 100, START - 100], 1, START);
        times.add([-1, -1], 5, START);
        assert_eq!((times.last, times.summary(START)), (Some(100), [10.0, 100.0, 40.0]));
        assert!(times.summary(START + 2 * WINDOW_MS).iter().all(|value| value.is_nan()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_timestamps_give_an_ordered_summary(
            batches in prop::collection::vec((any::<i64>(), 0..=i64::MAX, 1..=i64::from(i32::MAX)), 1..20),
        ) {
            let mut times = Times::default();
            batches.into_iter().for_each(|(first, newest, count)| times.add([first, newest], count, START));
            let [min, max, avg] = times.summary(START);
            let slack = min.abs().max(max.abs()) * 1e-12;
            prop_assert!(min - slack <= avg && avg <= max + slack, "{min} {avg} {max}");
        }
    }
}
