//! One property, two engines. `scripts/fuzz.sh` hands it to libFuzzer; as a unit test it meets its seeds and a fixed
//! series of their mutations. An input that libFuzzer finds to fail becomes one more seed.

use std::panic::RefUnwindSafe;

/// Checks `property`, which must hold for any bytes. The calling test's name must start with `fuzz_`.
pub fn bytes<S: AsRef<[u8]>>(seeds: impl IntoIterator<Item = S>, property: impl Fn(&[u8]) + RefUnwindSafe) {
    run(seeds.into_iter().map(|seed| seed.as_ref().to_vec()).collect(), property);
}

/// Like [`bytes`], for a parser of text.
pub fn text<S: AsRef<[u8]>>(seeds: impl IntoIterator<Item = S>, property: impl Fn(&str) + RefUnwindSafe) {
    bytes(seeds, |input| property(&String::from_utf8_lossy(input)));
}

/// Like [`bytes`], for a log: each line is a key, and after a blank the value of a record that is no tombstone.
pub fn records<S: AsRef<[u8]>>(
    seeds: impl IntoIterator<Item = S>,
    property: impl Fn(&[(&[u8], Option<&[u8]>)]) + RefUnwindSafe,
) {
    bytes(seeds, |input| {
        let lines = input.split(|byte| *byte == b'\n').map(|line| line.splitn(2, |byte| *byte == b' '));
        property(&lines.map(|mut parts| (parts.next().unwrap_or_default(), parts.next())).collect::<Vec<_>>());
    });
}

#[cfg(fuzzing)]
fn run(seeds: Vec<Vec<u8>>, property: impl Fn(&[u8]) + RefUnwindSafe) {
    let corpus = std::path::PathBuf::from(std::env::var_os("TAIN_FUZZ_CORPUS").expect("run scripts/fuzz.sh"));
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
    bolero::check!().for_each(|input: &[u8]| property(input));
}

#[cfg(not(fuzzing))]
fn run(seeds: Vec<Vec<u8>>, property: impl Fn(&[u8]) + RefUnwindSafe) {
    const MUTATIONS: usize = 300;
    let mut random = fastrand::Rng::with_seed(1);
    let mutations = (0..MUTATIONS).map(|number| mutated(&seeds[number % seeds.len()], &mut random));
    for input in seeds.iter().cloned().chain(mutations) {
        let held = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| property(&input))).is_ok();
        assert!(held, "on the input b\"{}\"", input.escape_ascii());
    }
}

/// Replaces a few bytes with none, with random ones, or with others from the same seed.
#[cfg(not(fuzzing))]
fn mutated(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut span = || {
        let start = random.usize(..=seed.len());
        start..seed.len().min(start + random.usize(..8))
    };
    let (hole, borrowed) = (span(), span());
    let patch = match random.u8(..3) {
        0 => Vec::new(),
        1 => hole.clone().map(|_| random.u8(..)).collect(),
        _ => seed[borrowed].to_vec(),
    };
    [&seed[..hole.start], &patch, &seed[hole.end..]].concat()
}
