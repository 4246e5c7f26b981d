//! Running mirrors and Connect workers, Tain's and Java's alike.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::{Http, Jars, Jvm, Process, Properties, Version, free_port, scratch_dir, wait_until};

const MIRROR_MAKER: &str = "org.apache.kafka.connect.mirror.MirrorMaker";
const CONNECT: &str = "org.apache.kafka.connect.cli.ConnectDistributed";

/// Who does the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Tain,
    Java(Version),
}

/// A running mirror or Connect worker. It is also a [`Process`], with all of its signals and its log.
pub struct Worker {
    process: Process,
    home: Home,
}

/// What a worker has to itself.
struct Home {
    engine: Engine,
    directory: PathBuf,
    port: u16,
}

impl Engine {
    /// Starts `tain mirror` or Java's MirrorMaker, and returns at once.
    pub fn mirror(self, settings: &Properties) -> Worker {
        self.mirror_with(settings, |_| {})
    }

    /// As `mirror`. `adjust` may add arguments after the file, or environment variables.
    pub fn mirror_with(self, settings: &Properties, adjust: impl FnOnce(&mut Command)) -> Worker {
        self.start(self.command("mirror", MIRROR_MAKER, Jvm::Frugal), settings, adjust)
    }

    /// As `mirror`, but Java runs as it would in production.
    pub fn mirror_at_full_speed(self, settings: &Properties) -> Worker {
        self.start(self.command("mirror", MIRROR_MAKER, Jvm::Production), settings, |_| {})
    }

    /// Starts `tain worker` or Java's ConnectDistributed, and waits until it is healthy.
    pub fn worker(self, settings: &Properties) -> Worker {
        let worker = self.worker_with(settings, |_| {});
        worker.wait_until_healthy();
        worker
    }

    /// As `worker`, but returns at once. `adjust` may add arguments after the file, or environment variables.
    pub fn worker_with(self, settings: &Properties, adjust: impl FnOnce(&mut Command)) -> Worker {
        self.start(self.command("worker", CONNECT, Jvm::Frugal), settings, adjust)
    }

    fn command(self, subcommand: &str, main_class: &str, jvm: Jvm) -> Command {
        let (mut command, first_argument) = match self {
            Self::Tain => (tain(&[]), subcommand),
            Self::Java(version) => (Jars::Kafka(version).command(jvm, "info"), main_class),
        };
        command.arg(first_argument);
        command
    }

    fn start(self, mut command: Command, settings: &Properties, adjust: impl FnOnce(&mut Command)) -> Worker {
        let home =
            Home { engine: self, directory: scratch_dir("worker"), port: port_of(settings).unwrap_or_else(free_port) };
        home.write_settings(settings);
        adjust(command.arg(home.settings_file()));
        Worker { process: Process::start(&format!("{self:?} on port {}", home.port), command), home }
    }
}

impl Worker {
    pub fn port(&self) -> u16 {
        self.home.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.home.port)
    }

    pub fn http(&self) -> Http {
        Http::new(self.url())
    }

    #[track_caller]
    pub fn wait_until_healthy(&self) {
        wait_until("the worker to be healthy", || {
            self.assert_running();
            self.http().poll("/health").is_some()
        });
    }

    pub fn settings_file(&self) -> PathBuf {
        self.home.settings_file()
    }

    /// Replaces the file, for the next `start_again`.
    pub fn rewrite_settings(&self, settings: &Properties) {
        self.home.write_settings(settings);
    }

    /// Its `tain.data.dir`, unless the settings chose another.
    pub fn data_dir(&self) -> PathBuf {
        self.home.data_dir()
    }
}

impl From<Worker> for Process {
    fn from(worker: Worker) -> Self {
        worker.process
    }
}

impl Deref for Worker {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Home {
    /// Writes `settings`, and after them whatever keeps this worker apart from others on the machine.
    fn write_settings(&self, settings: &Properties) {
        let settings = settings.clone().with_default("listeners", format!("http://127.0.0.1:{}", self.port));
        let settings = match self.engine {
            Engine::Tain => settings.with_default("tain.data.dir", self.data_dir().display()),
            // Scanning the class path for plugins would double the start-up time.
            // MirrorMaker takes the setting only after a cluster's alias, and scans once for each flow.
            Engine::Java(_) => {
                let prefixes: Vec<String> = match settings.get("clusters") {
                    Some(aliases) => aliases.split(',').map(|alias| format!("{}.", alias.trim())).collect(),
                    None => vec![String::new()],
                };
                prefixes.iter().fold(settings, |settings, prefix| {
                    settings.with_default(&format!("{prefix}plugin.discovery"), "service_load")
                })
            }
        };
        fs::write(self.settings_file(), settings.to_string()).expect("write a worker's settings");
    }

    fn settings_file(&self) -> PathBuf {
        self.directory.join("settings.properties")
    }

    fn data_dir(&self) -> PathBuf {
        self.directory.join("data")
    }
}

fn port_of(settings: &Properties) -> Option<u16> {
    settings.get("listeners")?.split(',').next()?.rsplit(':').next()?.parse().ok()
}

/// A `tain` command line for [`run`](crate::run) or [`Process::start`]. Its home and temporary directory are its own.
pub fn tain(arguments: &[&str]) -> Command {
    let home = scratch_dir("home");
    let mut command = Command::new(tain_binary());
    command.args(arguments).env("HOME", &home).env("TMPDIR", &home).env("RUST_BACKTRACE", "1");
    for inherited in ["XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "RUST_LOG"] {
        command.env_remove(inherited);
    }
    crate::clouds::keep_away_from(&mut command);
    command
}

/// `$TAIN_BIN`, or else the `tain` that Cargo built beside this program.
pub fn tain_binary() -> PathBuf {
    if let Some(path) = env::var_os("TAIN_BIN") {
        return std::path::absolute(path).expect("TAIN_BIN is a path");
    }
    let this = env::current_exe().expect("find this program");
    let found = this.ancestors().skip(1).take(2).map(|directory| directory.join("tain")).find(|path| path.is_file());
    found.expect("build tain first, or name it in TAIN_BIN")
}
