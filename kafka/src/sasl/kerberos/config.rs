//! Reads `krb5.conf`.
//!
//! The library's parser fails on lines that are common and mean nothing to us, and follows no `include`. So it is given
//! only those that we use.

use std::path::{Path, PathBuf};

use rskrb5::Config;

use crate::sasl::local::{read_text, variable};
use crate::settings::jvm;

const USED_DEFAULTS: [&str; 8] = [
    "default_ccache_name",
    "default_keytab_name",
    "default_realm",
    "dns_lookup_kdc",
    "renew_lifetime",
    "ticket_lifetime",
    "udp_preference_limit",
    "canonicalize",
];
const DEEPEST_INCLUDE: usize = 8;

pub(super) fn load() -> Result<Config, String> {
    let mut lines = Lines::default();
    if let Some((realm, kdcs)) = jvm::property("java.security.krb5.realm").zip(jvm::property("java.security.krb5.kdc"))
    {
        lines.defaults.push(format!("default_realm = {realm}"));
        lines.kdcs.extend(kdcs.split(':').map(|kdc| (realm.clone(), kdc.to_owned())));
    }
    match jvm::property("java.security.krb5.conf").or_else(|| variable("KRB5_CONFIG")) {
        Some(paths) => std::env::split_paths(&paths).try_for_each(|path| lines.read(&path, 0))?,
        None => [Path::new("/etc/krb5.conf")].iter().filter(|it| it.exists()).try_for_each(|it| lines.read(it, 0))?,
    }
    lines.into_config()
}

#[derive(Default)]
struct Lines {
    defaults: Vec<String>,
    /// With their realms.
    kdcs: Vec<(String, String)>,
    domains: Vec<String>,
}

impl Lines {
    fn read(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        if depth > DEEPEST_INCLUDE {
            return Err(format!("{} is included in a circle", path.display()));
        }
        let includes = self.take(&read_text(path)?);
        includes.iter().flat_map(|it| files_in(it)).try_for_each(|it| self.read(&it, depth + 1))
    }

    /// Gives the files and directories that the text includes.
    fn take(&mut self, text: &str) -> Vec<PathBuf> {
        let (mut section, mut open, mut includes) = ("", Vec::new(), Vec::new());
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
            if let Some(path) = line.strip_prefix("include ").or(line.strip_prefix("includedir ")) {
                includes.push(path.trim().into());
            } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                (section, open) = (name, Vec::new());
            } else if line.starts_with('}') {
                open.pop();
            } else if let Some((key, value)) = line.split_once('=') {
                let (key, value) = (key.trim(), value.split(" #").next().unwrap_or_default().trim().trim_matches('"'));
                match (section, &open[..]) {
                    // The brace may stand on the next line.
                    _ if value == "{" || (value.is_empty() && section == "realms") => open.push(key),
                    ("libdefaults", []) if USED_DEFAULTS.contains(&key) => {
                        self.defaults.push(format!("{key} = {value}"))
                    }
                    ("realms", [realm]) if key == "kdc" => {
                        self.kdcs.extend(value.split_whitespace().map(|kdc| ((*realm).to_owned(), kdc.to_owned())));
                    }
                    ("domain_realm", []) => self.domains.push(format!("{} = {value}", key.to_lowercase())),
                    _ => {}
                }
            }
        }
        includes
    }

    fn into_config(mut self) -> Result<Config, String> {
        // For Kerberos the first value counts, and for the library the last.
        self.defaults.push("dns_lookup_kdc = true".into());
        [&mut self.defaults, &mut self.domains].into_iter().for_each(|lines| lines.reverse());
        self.kdcs.sort_by(|one, other| one.0.cmp(&other.0));
        let realms = self.kdcs.chunk_by(|one, other| one.0 == other.0).map(|kdcs| {
            format!(
                "{} = {{\n{}}}\n",
                kdcs[0].0,
                String::from_iter(kdcs.iter().map(|(_, kdc)| format!("kdc = {kdc}\n")))
            )
        });
        let (defaults, realms, domains) =
            (self.defaults.join("\n"), String::from_iter(realms), self.domains.join("\n"));
        Config::parse(&format!("[libdefaults]\n{defaults}\n[realms]\n{realms}[domain_realm]\n{domains}\n"))
            .map_err(|cause| format!("krb5.conf: {cause}"))
    }
}

/// Of a directory, MIT's Kerberos passes over editors' backups and the like.
fn files_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return Vec::from_iter(path.is_file().then(|| path.to_owned())) };
    let is_wanted = |name: &str| {
        let stem = name.strip_suffix(".conf");
        stem.map_or(name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)), |_| !name.starts_with('.'))
    };
    let wanted = entries.flatten().filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut files = Vec::from_iter(wanted.map(|entry| entry.path()).filter(|path| path.is_file()));
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FILE: &str = "includedir /etc/krb5.conf.d/\r\n[libdefaults]\n dns_canonicalize_hostname = fallback\n \
        default_realm = ONE # ours\n v4_name_convert = {\n default_realm = NESTED\n }\n default_realm = LATER\n\
        [realms]\n ONE = {\n kdc = a\n auth_to_local_names = {\n kdc = nested\n }\n kdc = b:750\n }\n TWO =\n {\n kdc = c\n }\n\
        [domain_realm]\n .Example.com = TWO\n[appdefaults]\n pam = {\n debug = false\n }\n";

    #[test]
    fn a_file_as_sites_have_it_gives_the_realms_and_their_kdcs() {
        let mut lines = Lines::default();
        assert_eq!(lines.take(FILE), [PathBuf::from("/etc/krb5.conf.d/")]);
        let config = lines.into_config().unwrap();
        assert_eq!((&*config.libdefaults.default_realm, config.libdefaults.dns_lookup_kdc), ("ONE", true));
        assert_eq!(
            ["ONE", "TWO"].map(|realm| config.configured_kdcs(realm).unwrap().join(" ")),
            ["a:88 b:750", "c:88"]
        );
        assert_eq!(config.resolve_realm("kafka.example.com"), Some("TWO"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_file_is_read_or_refused_with_a_reason(at in 0..FILE.len(), cut in 0..9usize, text in r"[\[\]{}=\n #a:é]{0,4}") {
            let mut lines = Lines::default();
            lines.take(&[&FILE[..at], &text, &FILE[(at + cut).min(FILE.len())..]].concat());
            prop_assert!(lines.into_config().err().is_none_or(|reason| reason.starts_with("krb5.conf: ")));
        }
    }
}
