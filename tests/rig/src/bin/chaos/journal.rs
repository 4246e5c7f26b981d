//! What a run leaves behind to explain a failure: its timeline, and the logs of every life of every process.

use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use tain_rig::keeps_files;

pub struct Journal {
    command: String,
    directory: PathBuf,
    passed: bool,
}

impl Journal {
    /// `command` repeats the run.
    pub fn start(command: String) -> Self {
        let directory = tempfile::Builder::new().prefix("tain-chaos-").tempdir().expect("create a directory").keep();
        let journal = Self { command, directory, passed: false };
        journal.note(format_args!("{}, with its files in {}", journal.command, journal.directory.display()));
        journal
    }

    /// Prints a line of the timeline, with the time in UTC as Tain logs it.
    pub fn note(&self, event: impl Display) {
        let line = format!("{} {event}\n", clock(now()));
        print!("{line}");
        self.append("timeline.txt", &line);
    }

    pub fn append(&self, file: &str, text: &str) {
        let file = OpenOptions::new().create(true).append(true).open(self.directory.join(file));
        file.and_then(|mut file| file.write_all(text.as_bytes())).expect("write to the run's directory");
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.directory.join(file), text).expect("write to the run's directory");
    }

    pub fn pass(mut self) {
        self.passed = true;
    }

    pub fn close(&self) {
        println!("{}: {}", if self.passed { "PASSED" } else { "FAILED" }, self.command);
        let removed = self.passed && !keeps_files() && fs::remove_dir_all(&self.directory).is_ok();
        if !removed {
            println!("The timeline and the logs are in {}", self.directory.display());
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.close();
    }
}

/// In milliseconds since 1970. All brokers and workers share this clock.
pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn clock(epoch_millis: i64) -> String {
    Timestamp::from_millisecond(epoch_millis).map_or_else(|_| "?".to_owned(), |at| at.strftime("%T%.3f").to_string())
}
