//! `tain completions` and `tain man-pages`: the command line, described for shells and for `man`.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Exit;
use super::output::show;

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManPages {
    /// Where to write them, such as ~/.local/share/man/man1
    directory: PathBuf,
}

pub fn completions(arguments: Completions) -> Result<(), Exit> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut super::Arguments::command(), "tain", &mut script);
    show(String::from_utf8_lossy(&script).trim_end())?;
    Ok(())
}

pub fn man_pages(ManPages { directory }: ManPages) -> Result<(), Exit> {
    let written = std::fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(super::Arguments::command(), &directory));
    Ok(written.with_context(|| format!("cannot write to {}", directory.display()))?)
}
