//! The jars in the cache, and command lines that run them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use crate::{Output, run, scratch_dir};

/// A release of Apache Kafka. Of those up to 2.7 there are only brokers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// Has no fetch sessions, no zstd, and no leader epochs for clients.
    V1_0,
    /// Changes only all of a topic's configs at once.
    V2_1,
    V2_4,
    /// Has no topic ids, and can store v0 and v1 message sets.
    V2_7,
    V3_9,
    V4_3,
}

impl Version {
    pub fn has_zookeeper(self) -> bool {
        self <= Self::V2_7
    }
}

impl Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::V4_3 => "4.3.1",
            Self::V3_9 => "3.9.1",
            Self::V2_7 => "2.7.2",
            Self::V2_4 => "2.4.1",
            Self::V2_1 => "2.1.1",
            Self::V1_0 => "1.0.2",
        })
    }
}

/// A class path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Jars {
    /// The broker, the clients, the tools, Connect and MirrorMaker 2.
    Kafka(Version),
    /// Kafka Streams, in 3.9 and 4.3.
    Streams(Version),
    /// `org.sourcelab:kafka-connect-client`.
    ConnectClient,
    /// Kafka's clients, with the login handlers of AWS, Google and Strimzi.
    LoginHandlers,
}

/// What a JVM is tuned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jvm {
    /// The least CPU over a short life.
    Frugal,
    /// Full speed, with the collector that Kafka's start scripts choose.
    Production,
}

impl Jvm {
    pub(crate) fn options(self) -> &'static [&'static str] {
        match self {
            Self::Frugal => &[
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-XX:-UsePerfData",
                "-XX:+UnlockDiagnosticVMOptions",
                "-XX:-BytecodeVerificationRemote",
                "-Xms192M",
                "-Xmx1G",
            ],
            Self::Production => &[
                "-XX:+UseG1GC",
                "-XX:MaxGCPauseMillis=20",
                "-XX:InitiatingHeapOccupancyPercent=35",
                "-XX:+ExplicitGCInvokesConcurrent",
                "-Xms256M",
                "-Xmx2G",
            ],
        }
    }
}

impl Jars {
    /// `java` with this class path, logging at `log_level`. Add a main class or a source file, and its arguments.
    pub fn command(self, jvm: Jvm, log_level: &str) -> Command {
        self.command_with(&[], jvm, log_level)
    }

    /// The same, with more directories of classes.
    pub(crate) fn command_with(self, classes: &[PathBuf], jvm: Jvm, log_level: &str) -> Command {
        let class_path = std::env::join_paths([&[self.directory().join("*")], classes].concat());
        let mut java = Command::new("java");
        crate::clouds::keep_away_from(&mut java);
        java.args(jvm.options()).arg("-cp").arg(class_path.expect("no directory has a colon in its name"));
        if jvm == Jvm::Frugal && self.class_archive().exists() {
            // One that another JDK has made is passed over, which is not worth a line in a tool's output.
            java.arg(format!("-XX:SharedArchiveFile={}", self.class_archive().display())).arg("-Xlog:cds*=off");
        }
        java.arg(format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"));
        java.args(["-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dfile.encoding=UTF-8"]);
        java
    }

    /// Runs a main class, or a one-file program given by its path, to its end.
    #[track_caller]
    pub fn run(self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Output {
        run(self.command(Jvm::Frugal, "warn").arg(program).args(arguments))
    }

    /// Compiles a file of `tests/kafka`, and returns the directory of its classes.
    pub(crate) fn compile(self, file: &str) -> PathBuf {
        let (classes, source) =
            (scratch_dir("classes"), Path::new(env!("CARGO_MANIFEST_DIR")).join("../kafka").join(file));
        let mut javac = Command::new("javac");
        run(javac.arg("-proc:none").arg("-cp").arg(self.directory().join("*")).arg("-d").arg(&classes).arg(source))
            .success();
        classes
    }

    /// Where the JVM's ready-loaded form of the classes is kept.
    pub(crate) fn class_archive(self) -> PathBuf {
        self.directory().join("classes.jsa")
    }

    /// Where the jars are. The first call fetches them, if the cache lacks them.
    pub(crate) fn directory(self) -> PathBuf {
        static FETCHED: LazyLock<Mutex<HashMap<Jars, PathBuf>>> = LazyLock::new(Mutex::default);
        FETCHED.lock().expect("an earlier fetch failed").entry(self).or_insert_with(|| self.fetch()).clone()
    }

    fn fetch(self) -> PathBuf {
        let set = match self {
            Self::Kafka(version) => format!("kafka-{version}"),
            Self::Streams(version) => format!("streams-{version}"),
            Self::LoginHandlers => "login-handlers-4.3.1".to_owned(),
            Self::ConnectClient => "connect-client-4.0.5".to_owned(),
        };
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kafka/fetch.sh");
        // A download takes as long as it takes, so this one child has no deadline.
        let output = Command::new(script).arg(&set).output().expect("run tests/kafka/fetch.sh");
        assert!(output.status.success(), "cannot fetch {set}:\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }
}
