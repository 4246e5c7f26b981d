//! The system properties that a JVM started by Kafka's scripts would have.

use std::{env, fs};

use super::jaas;

/// From the weakest to the strongest.
const VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "KAFKA_OPTS"];

pub fn property(name: &str) -> Option<String> {
    property_in(&VARIABLES.map(|name| env::var(name).unwrap_or_default()).join(" "), name).map(str::to_owned)
}

fn property_in<'a>(options: &'a str, name: &str) -> Option<&'a str> {
    let value_of = |option: &'a str| option.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('=');
    // A second `=` before a JAAS file tells the JVM to read no other.
    Some(options.split_whitespace().rev().find_map(value_of)?.trim_start_matches('=').trim_matches(['"', '\'']))
}

/// `None` if no JAAS file is named.
pub fn jaas_section(name: &str) -> Result<Option<Vec<jaas::Entry>>, String> {
    let Some(path) = property("java.security.auth.login.config") else { return Ok(None) };
    let bytes = fs::read(&path).map_err(|error| format!("cannot read the JAAS file {path}: {error}"))?;
    let entries = jaas::section(&encoding_rs::UTF_8.decode(&bytes).0, name);
    entries.map(Some).map_err(|reason| format!("{path} is not a JAAS file: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_of_the_whole_name_counts() {
        let options = "-Xmx1G -Da.b=/a -Da.b==\"/b\" -Da.bc=/c";
        assert_eq!([property_in(options, "a.b"), property_in(options, "a")], [Some("/b"), None]);
    }
}
