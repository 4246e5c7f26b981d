//! A real Apicurio Registry, which keeps its data in memory.

use std::path::Path;
use std::process::Command;

use crate::{Http, Jvm, Process, free_port, wait_until};

pub struct Apicurio {
    /// Of its Confluent-compatible API.
    pub url: String,
    pub process: Process,
}

impl Apicurio {
    pub fn start() -> Self {
        // A download takes as long as it takes, so this one child has no deadline.
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../apicurio/install.sh");
        let installed = Command::new(script).output().expect("run tests/apicurio/install.sh");
        assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
        let (mut java, port) = (Command::new("java"), free_port());
        crate::clouds::keep_away_from(&mut java);
        java.args(Jvm::Frugal.options())
            .args(["-Dquarkus.http.host=127.0.0.1", &format!("-Dquarkus.http.port={port}")]);
        java.arg("-jar").arg(String::from_utf8_lossy(&installed.stdout).trim_end());
        let registry =
            Self { url: format!("http://127.0.0.1:{port}/apis/ccompat/v7"), process: Process::start("apicurio", java) };
        wait_until("Apicurio to answer", || {
            registry.process.assert_running();
            registry.http().poll("/subjects").is_some()
        });
        registry
    }

    pub fn http(&self) -> Http {
        Http::new(&self.url)
    }
}
