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
    let mut entries = entries.map_err(|reason| format!("{path} is not a JAAS file: {reason}"))?;
    entries.iter_mut().flat_map(|entry| entry.options.values_mut()).for_each(|value| *value = expand(value));
    Ok(Some(entries))
}

/// As the JVM does in a JAAS file. A `${name}` that is no property stays.
fn expand(text: &str) -> String {
    let value = |name: &str| match name {
        "/" => Some("/".to_owned()),
        "user.home" => property(name).or(env::home_dir().map(|path| path.display().to_string())),
        "user.dir" => env::current_dir().ok().map(|path| path.display().to_string()),
        _ => property(name),
    };
    let mut parts = text.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let expanded = part.split_once('}').and_then(|(name, rest)| Some(value(name)? + rest));
        text + &expanded.unwrap_or_else(|| format!("${{{part}"))
    })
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
