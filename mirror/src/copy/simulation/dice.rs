//! The one source of chance in a run.

use fastrand::Rng;

pub struct Dice {
    pub rng: Rng,
    /// Whether faults strike.
    pub troubled: bool,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        // Backoffs draw on the thread's generator.
        fastrand::seed(seed);
        Self { rng: Rng::with_seed(seed), troubled: true }
    }

    pub fn strikes(&mut self, one_in: u32) -> bool {
        self.troubled && self.rng.u32(..one_in) == 0
    }
}
