//! The `tain` command.

mod cli;
mod clock;
mod listener;
mod logging;
mod settings;
mod worker;

fn main() -> std::process::ExitCode {
    cli::main()
}
