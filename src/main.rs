//! The `tain` command.

mod cli;
mod clock;
mod logging;
mod worker;

fn main() -> std::process::ExitCode {
    cli::main()
}
