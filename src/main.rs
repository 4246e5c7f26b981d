//! The `tain` command.

mod cli;
mod cluster;
mod lag;
#[cfg(test)]
mod layout;
mod listener;
mod logging;
mod operations;
mod plugins;
#[cfg(test)]
mod reference;
mod settings;
mod store;
mod worker;

fn main() -> std::process::ExitCode {
    tain_rest_api::open_files::raise_limit();
    cli::main()
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(8083), failure_persistence: None, ..Config::default() }
}
