//! Finds the password file that a Java worker would use, through the JVM's JAAS file.

use std::path::PathBuf;
use std::{env, fs};

const LOGIN_MODULE: &str = "org.apache.kafka.connect.rest.basic.auth.extension.PropertyFileLoginModule";

/// Where a JVM started by Kafka's scripts gets its options, from the weakest to the strongest.
const JVM_OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "KAFKA_OPTS"];

pub fn password_file() -> Result<PathBuf, String> {
    let options = JVM_OPTION_VARIABLES.map(|name| env::var(name).unwrap_or_default()).join(" ");
    let jaas =
        jaas_path(&options).ok_or("KAFKA_OPTS has no -Djava.security.auth.login.config to name the password file")?;
    let text = fs::read_to_string(jaas).map_err(|error| format!("cannot read the JAAS file {jaas}: {error}"))?;
    let file = file_option(&text)
        .ok_or_else(|| format!("{jaas} has no KafkaConnect entry that gives {LOGIN_MODULE} a file"))?;
    Ok(file.into())
}

fn jaas_path(jvm_options: &str) -> Option<&str> {
    let mut options = jvm_options.split_whitespace().rev();
    let value = options.find_map(|option| option.strip_prefix("-Djava.security.auth.login.config="))?;
    // A second `=` tells the JVM to read no other file.
    Some(value.trim_start_matches('=').trim_matches(['"', '\'']))
}

/// The `file` option in the `KafkaConnect` entry. Another module's file may hold hashes, which must
/// not pass for passwords.
fn file_option(jaas: &str) -> Option<&str> {
    let tokens: Vec<_> = tokens(jaas).collect();
    let start = tokens.windows(3).position(|opening| opening == ["KafkaConnect", "{", LOGIN_MODULE])?;
    let module = tokens[start..].split(|token| *token == ";").next()?;
    module.windows(3).find(|option| option[..2] == ["file", "="]).map(|option| option[2].trim_matches(['"', '\'']))
}

/// Words, punctuation and quoted texts, with comments left out.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    const PUNCTUATION: &str = "{}=;";
    let pieces = std::iter::from_fn(move || {
        rest = rest.trim_start();
        let through = |from: usize, end: &str| rest[from..].find(end).map(|at| from + at + end.len());
        let length = match rest.chars().next()? {
            '/' if rest.starts_with("//") => through(2, "\n"),
            '/' if rest.starts_with("/*") => through(2, "*/"),
            '"' | '\'' => through(1, &rest[..1]),
            first if PUNCTUATION.contains(first) => Some(1),
            _ => rest.find(|c: char| c.is_whitespace() || PUNCTUATION.contains(c)),
        };
        let piece;
        (piece, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(piece)
    });
    pieces.filter(|piece| !piece.starts_with("//") && !piece.starts_with("/*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_comes_from_connects_own_entry_and_module() {
        let file = |jaas: &str| file_option(&jaas.replace("MODULE", LOGIN_MODULE)).map(str::to_owned);
        let untidy = r#"
            KafkaClient { MODULE required file="/wrong" password="} KafkaConnect {"; };
            // KafkaConnect { MODULE required file="/commented"; };
            KafkaConnect{
                MODULE required /* file="/also commented" */
                file = "/etc/kafka/connect users";
            };"#;
        assert_eq!(file(untidy).as_deref(), Some("/etc/kafka/connect users"));
        assert_eq!(file(r#"KafkaConnect { MODULE required; Other required file="/x"; };"#), None);
        assert_eq!(file(r#"KafkaConnect { Other required file="/x"; };"#), None);
    }

    #[test]
    fn a_jaas_file_cut_anywhere_gives_the_path_or_a_part_of_it() {
        let jaas = format!("/* é */ KafkaConnect {{ {LOGIN_MODULE} required file='/é'; }}; // é");
        for (cut, _) in jaas.char_indices() {
            assert!(file_option(&jaas[..cut]).is_none_or(|path| "/é".starts_with(path)), "{cut}");
        }
    }

    #[test]
    fn the_last_jvm_option_wins() {
        let options = "-Djava.security.auth.login.config=/a -Xmx1G -Djava.security.auth.login.config==/b -server";
        assert_eq!(jaas_path(options), Some("/b"));
    }
}
