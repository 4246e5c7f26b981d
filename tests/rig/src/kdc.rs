//! MIT's Kerberos KDC, on loopback.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use crate::{Process, free_port, run, scratch_dir, unique, wait_until};

pub struct Kdc {
    directory: PathBuf,
    realms: String,
    process: Option<Process>,
}

impl Kdc {
    /// One process serves them all, and none trusts another.
    pub fn start(realms: &[&str]) -> Self {
        let (directory, port) = (scratch_dir("kdc"), free_port());
        let sections = |body: &dyn Fn(&str) -> String| {
            String::from_iter(realms.iter().map(|realm| format!("{realm} = {{\n{}\n}}\n", body(realm))))
        };
        let database = |realm: &str| {
            let file = directory.join(realm).display().to_string();
            format!("database_name = {file}\nkey_stash_file = {file}.key\nmax_renewable_life = 1d")
        };
        let listeners = format!("kdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}");
        let profile = format!("[kdcdefaults]\n{listeners}\n[logging]\nkdc = STDERR\n[realms]\n{}", sections(&database));
        fs::write(directory.join("kdc.conf"), profile).expect("write the KDC's settings");
        let mut kdc = Self { realms: sections(&|_| format!("kdc = 127.0.0.1:{port}")), directory, process: None };
        let mut server = kdc.tool("krb5kdc", realms[0]);
        for realm in realms {
            run(kdc.tool("kdb5_util", realm).args(["-r", realm, "create", "-s", "-P", "master"])).success();
            server.args(["-r", realm]);
        }
        server.arg("-n");
        kdc.process = Some(Process::start("the KDC", server));
        wait_until("the KDC to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        kdc
    }

    /// A `krb5.conf` that knows every realm.
    pub fn client_config(&self, default_realm: &str) -> PathBuf {
        let defaults =
            format!("default_realm = {default_realm}\ndns_lookup_kdc = false\ndns_lookup_realm = false\nrdns = false");
        let path = self.directory.join(unique("krb5"));
        fs::write(&path, format!("[libdefaults]\n{defaults}\n[realms]\n{}", self.realms)).expect("write krb5.conf");
        path
    }

    /// Adds `name@realm` with these options of `addprinc`, and gives its keytab.
    pub fn add(&self, name: &str, realm: &str, options: &str) -> PathBuf {
        self.administer(realm, &format!("addprinc -randkey +requires_preauth {options} {name}"));
        self.new_keytab(name, realm)
    }

    /// The principal gets a new key, and its earlier keytabs are out of date.
    pub fn new_keytab(&self, name: &str, realm: &str) -> PathBuf {
        let keytab = self.directory.join(unique("keytab"));
        self.administer(realm, &format!("ktadd -k {} {name}", keytab.display()));
        keytab
    }

    pub fn administer(&self, realm: &str, query: &str) {
        run(self.tool("kadmin.local", realm).args(["-r", realm]).args(query.split_whitespace())).success();
    }

    /// One of MIT's programs, such as `kinit`.
    pub fn tool(&self, program: &str, realm: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
        command.env("KRB5_CONFIG", self.client_config(realm)).env("KRB5_KDC_PROFILE", self.directory.join("kdc.conf"));
        command
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("it was started")
    }
}
