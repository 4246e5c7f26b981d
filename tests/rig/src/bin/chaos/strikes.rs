//! When the hardest faults struck, so that a verdict can say what the mirror has been through.

use std::ops::RangeBounds;
use std::sync::Mutex;

use crate::journal::now;

/// One fault, however many workers it strikes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strike {
    Kill,
    Freeze,
    BrokerCrash { side: usize },
}

#[derive(Default)]
pub struct Strikes(Mutex<Vec<(Strike, i64)>>);

impl Strikes {
    pub fn add(&self, strike: Strike) {
        self.0.lock().unwrap().push((strike, now()));
    }

    /// Counts those within `time`, which is in milliseconds since 1970.
    pub fn summary(&self, time: impl RangeBounds<i64>) -> String {
        let all = self.0.lock().unwrap();
        let [kills, freezes, on_a, on_b] =
            [Strike::Kill, Strike::Freeze, Strike::BrokerCrash { side: 0 }, Strike::BrokerCrash { side: 1 }]
                .map(|kind| all.iter().filter(|(strike, at)| *strike == kind && time.contains(at)).count());
        format!("{kills} kills and {freezes} freezes of workers, and {on_a} broker crashes on A and {on_b} on B")
    }
}
