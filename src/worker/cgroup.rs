//! The memory that a container or a systemd unit allows this process. Its CPU quota needs no code here: the standard
//! library counts it, and the runtime and the codec pool take their sizes from that.

use std::fs;
use std::path::Path;

/// The lowest limit on this process's control group and those above it, under cgroup v1 or v2.
pub(super) fn memory_limit() -> Option<u64> {
    limit_under(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

/// A container often has its own group mounted at the root, which is why a missing directory is no fault.
fn limit_under(root: &Path, memberships: &str) -> Option<u64> {
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group| fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(memberships: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files.iter().map(|(name, text)| (root.path().join(name), text)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        limit_under(root.path(), memberships)
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let files = [("a/memory.max", "300"), ("a/b/memory.max", "max"), ("a/b/c/memory.max", "500")];
        assert_eq!(limit("0::/a/b/c\n", &files), Some(300));
        assert_eq!(limit("0::/other\n", &files), None);
    }

    #[test]
    fn a_container_finds_its_limit_at_the_root() {
        assert_eq!(limit("0::/\n", &[("memory.max", "64")]), Some(64));
        assert_eq!(limit("3:cpu:/pod/x\n4:memory:/pod/x\n", &[("memory/memory.limit_in_bytes", "64")]), Some(64));
    }
}
