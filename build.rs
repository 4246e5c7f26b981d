//! Links the unwinder into a `vendored` binary, which would otherwise need `libgcc_s` beside libc.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_gnu = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu");
    if cfg!(feature = "vendored") && is_gnu {
        // Taken whole, it leaves the linker no symbol to want from the shared library.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
