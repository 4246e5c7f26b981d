//! Names and directories that no other test uses.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs};

/// Removes `$0` once its input ends, which is when this process does, however it ends. The children die at that
/// same moment, and may still add a file.
const JANITOR: &str = r#"cat; for _ in 1 2 3; do sleep 1; rm -rf "$0" && break; done"#;

struct Root {
    path: PathBuf,
    _janitor: Option<Child>,
}

static ROOT: LazyLock<Root> = LazyLock::new(|| {
    let path = tempfile::Builder::new().prefix("tain-rig-").tempdir().expect("create a temporary directory").keep();
    if keeps_files() {
        eprintln!("Logs and data stay in {}", path.display());
        return Root { path, _janitor: None };
    }
    let mut janitor = Command::new("sh");
    janitor.args(["-c", JANITOR]).arg(&path).process_group(0);
    janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Root { _janitor: Some(janitor.spawn().expect("start sh")), path }
});

/// Whether someone wants to look at the logs, data and topics after the run.
pub fn keeps_files() -> bool {
    env::var_os("TAIN_KEEP_FILES").is_some()
}

/// `stem` and a number that this process hands out once. Its fixed width keeps one name from starting with another.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{stem}{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty directory that lasts as long as this process.
pub fn scratch_dir(stem: &str) -> PathBuf {
    let path = ROOT.path.join(unique(&format!("{stem}-")));
    fs::create_dir(&path).expect("create a scratch directory");
    path
}

/// A file called `name`, in a scratch directory of its own.
pub fn scratch_file(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch_dir("file").join(name);
    fs::write(&path, contents).expect("write a scratch file");
    path
}
