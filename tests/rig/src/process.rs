//! Child processes that never outlive this one, with their output in a file.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::{scratch_dir, wait_for};

const TAIL_LINES: usize = 40;

/// A running program. Dropping it kills it, and prints the end of its log if the test is failing.
pub struct Process {
    name: String,
    command: Command,
    log_file: PathBuf,
    child: Mutex<Child>,
}

/// What a process has used so far.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time.
    pub cpu: Duration,
    pub peak_memory_bytes: u64,
    /// At this moment.
    pub threads: usize,
}

impl Process {
    /// Starts `command`, with both of its outputs in one log.
    pub fn start(name: &str, command: Command) -> Self {
        let log_file = scratch_dir("log").join("output.log");
        let child = Mutex::new(spawn_logged(&command, &log_file));
        Self { name: name.to_owned(), command, log_file, child }
    }

    /// Runs the same command again, with an empty log. The process must have ended.
    pub fn start_again(&self) {
        assert!(!self.is_running(), "{} is still running", self.name);
        fs::rename(&self.log_file, self.log_file.with_extension("previous")).expect("set the old log aside");
        *self.child() = spawn_logged(&self.command, &self.log_file);
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("ask for a child's status")
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} has ended ({status}):\n{}", self.name, self.log_tail());
        }
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        // Once a child has been reaped, its id may be another process's.
        self.assert_running();
        kill_process(Pid::from_child(&self.child()), signal).expect("signal a child");
    }

    /// Waits for the end, and returns the exit code as a shell would: 128 and the signal, if one killed it.
    #[track_caller]
    pub fn wait(&self) -> i32 {
        exit_code(wait_for(&format!("{} to exit", self.name), || self.exit_status()))
    }

    /// Sends SIGTERM, and returns the exit code.
    #[track_caller]
    pub fn terminate(&self) -> i32 {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL, unless the process has ended, and waits.
    pub fn kill(&self) {
        let mut child = self.child();
        child.kill().and_then(|()| child.wait()).expect("kill a child");
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn log_file(&self) -> &Path {
        &self.log_file
    }

    /// All that it has printed since it was last started.
    pub fn log(&self) -> String {
        read_text(&self.log_file)
    }

    /// The lines of the log that hold every one of `parts`.
    pub fn log_lines(&self, parts: &[&str]) -> Vec<String> {
        self.log().lines().filter(|line| parts.iter().all(|part| line.contains(part))).map(str::to_owned).collect()
    }

    /// Waits for a line that holds every one of `parts`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&self, parts: &[&str]) -> String {
        wait_for(&format!("{} to log {parts:?}", self.name), || {
            let ended = self.exit_status();
            let line = self.log_lines(parts).into_iter().next();
            assert!(line.is_some() || ended.is_none(), "{} ended ({ended:?}) before it logged {parts:?}", self.name);
            line
        })
    }

    pub fn usage(&self) -> Usage {
        self.assert_running();
        read_usage(self.pid()).expect("read a child's usage from /proc")
    }

    /// Waits for the end, and gives its usage at the last look before that.
    pub fn last_usage(&self) -> Option<Usage> {
        let mut last = None;
        while self.is_running() {
            last = read_usage(self.pid()).or(last);
            thread::sleep(Duration::from_millis(10));
        }
        last
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            let state = self.exit_status().map_or("running".to_owned(), |status| status.to_string());
            eprintln!("---- the log of {} ({state}) ends:\n{}\n", self.name, self.log_tail());
        }
        self.kill();
    }
}

/// What a program that ran to its end left behind.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == 0, "exit code {}:\n{}\n{}", self.code, self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs `command` to its end.
#[track_caller]
pub fn run(command: &Command) -> Output {
    let directory = scratch_dir("run");
    let (stdout, stderr) = (directory.join("stdout"), directory.join("stderr"));
    let child = Mutex::new(spawn(command, create(&stdout), create(&stderr)));
    let name = command.get_program().display().to_string();
    let process = Process { command: Command::new(&name), name, log_file: stderr, child };
    Output { code: process.wait(), stdout: read_text(&stdout), stderr: process.log() }
}

fn spawn_logged(command: &Command, log_file: &Path) -> Child {
    let log = create(log_file);
    spawn(command, log.try_clone().expect("share a log file"), log)
}

/// Starts `command` so that the kernel kills it when this process ends, destructors or none.
///
/// The kernel sends that signal when the spawning *thread* ends, so one thread that never does spawns them all.
fn spawn(command: &Command, stdout: File, stderr: File) -> Child {
    type Order = (Command, Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<Sender<Order>> = LazyLock::new(|| {
        let (orders, queue) = mpsc::channel::<Order>();
        thread::spawn(move || queue.iter().try_for_each(|(mut command, reply)| reply.send(command.spawn())));
        orders
    });

    let mut guarded = Command::new("setpriv");
    guarded.args(["--pdeathsig", "KILL", "--"]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => guarded.env(name, value),
            None => guarded.env_remove(name),
        };
    }
    if let Some(directory) = command.get_current_dir() {
        guarded.current_dir(directory);
    }
    guarded.stdin(Stdio::null()).stdout(stdout).stderr(stderr);

    let (reply, spawned) = mpsc::channel();
    SPAWNER.send((guarded, reply)).expect("reach the spawning thread");
    spawned.recv().expect("hear from the spawning thread").expect("run setpriv, which is part of util-linux")
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

fn read_usage(pid: u32) -> Option<Usage> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // User and system time are the 12th and 13th fields after the name, which may itself hold blanks.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u64 = times.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let peak_kib: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    let threads = status.split_once("Threads:")?.1.split_whitespace().next()?.parse().ok()?;
    let cpu = Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64);
    Some(Usage { cpu, peak_memory_bytes: peak_kib * 1024, threads })
}

fn create(path: &Path) -> File {
    File::create(path).expect("create a file for a child's output")
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).expect("read a child's output")).into_owned()
}
