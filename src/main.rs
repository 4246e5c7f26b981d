//! The `tain` command.

fn main() {}
