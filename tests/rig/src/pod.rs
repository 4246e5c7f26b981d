//! A pod with no container engine: a host of its own, a read-only root, a user with no name, and a small `/tmp`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Host, Jars, run, scratch_dir, tain_binary};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub struct Pod<'a> {
    pub host: &'a Host,
    name: String,
    /// What the root holds beside the machine's programs and the binds.
    files: PathBuf,
    /// `source:target`
    binds: Vec<String>,
    path: String,
    variables: Vec<String>,
}

impl<'a> Pod<'a> {
    /// With Tain's image. `full_name` is the pod's name in DNS, whose first label is its host name.
    pub fn new(host: &'a Host, full_name: &str) -> Self {
        let name = full_name.split('.').next().unwrap_or_default().to_owned();
        let binds = vec![format!("{}:/usr/local/bin/tain", tain_binary().display())];
        let path = "/usr/local/bin:/usr/bin:/bin".to_owned();
        let pod = Self { host, name, files: scratch_dir("pod"), binds, path, variables: Vec::new() };
        pod.write("/etc/nsswitch.conf", "hosts: files\n");
        pod.write("/etc/hosts", format!("127.0.0.1 localhost\n{} {full_name} {}\n", host.address, pod.name));
        pod
    }

    /// Adds what the Dockerfile's `strimzi` target does.
    pub fn with_strimzi_scripts(mut self) -> Self {
        for script in fs::read_dir(Path::new(CHECKOUT).join("packaging/strimzi")).expect("list the scripts").flatten() {
            self.binds.push(format!("{}:/opt/kafka/{}", script.path().display(), script.file_name().display()));
        }
        self
    }

    /// Lets it run [`Jars::command`].
    pub fn with_java(mut self, jars: Jars) -> Self {
        let java = run(Command::new("sh").args(["-c", r#"realpath "$(command -v java)""#])).success();
        let home = java.trim_end().trim_end_matches("/bin/java");
        self.binds.extend([home, &jars.directory().display().to_string()].map(|path| format!("{path}:{path}")));
        self.path = format!("{home}/bin:{}", self.path);
        self
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push(format!("{name}={value}"));
        self
    }

    /// Stands in for the cluster's DNS.
    pub fn add_name(&self, name: &str, host: &Host) {
        let known = fs::read_to_string(self.files.join("etc/hosts")).expect("read a pod's hosts");
        self.write("/etc/hosts", format!("{known}{} {name}\n", host.address));
    }

    /// Puts a file in place in one step, as a kubelet does, also under a running container.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let (path, draft) = (self.files.join(path.trim_start_matches('/')), self.files.join(".draft"));
        fs::create_dir_all(path.parent().expect("a file's path")).expect("make a pod's directory");
        fs::write(&draft, contents).and_then(|()| fs::rename(&draft, path)).expect("write a pod's file");
    }

    /// Runs the program and arguments of `command` in a new container, with only the pod's variables.
    pub fn command(&self, command: &Command) -> Command {
        let mut contained = Command::new("unshare");
        contained.args(["--mount", "--uts"]).arg(Path::new(CHECKOUT).join("tests/kubernetes/container.sh"));
        contained.arg(&self.files).args([&self.name, "5m"]).args(&self.binds);
        contained.args(["--", "env", "-i", &format!("PATH={}", self.path)]).args(&self.variables);
        self.host.command(contained.arg(command.get_program()).args(command.get_args()))
    }
}
