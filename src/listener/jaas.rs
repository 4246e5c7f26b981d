//! Finds the password file that a Java worker would use, through the JVM's JAAS file.

use std::path::PathBuf;
use std::{env, fs};

use tain_kafka::settings::jaas;

const LOGIN_MODULE: &str = "org.apache.kafka.connect.rest.basic.auth.extension.PropertyFileLoginModule";

/// Where a JVM started by Kafka's scripts gets its options, from the weakest to the strongest.
const JVM_OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "KAFKA_OPTS"];

pub fn password_file() -> Result<PathBuf, String> {
    let options = JVM_OPTION_VARIABLES.map(|name| env::var(name).unwrap_or_default()).join(" ");
    let jaas =
        jaas_path(&options).ok_or("KAFKA_OPTS has no -Djava.security.auth.login.config to name the password file")?;
    let text = fs::read_to_string(jaas).map_err(|error| format!("cannot read the JAAS file {jaas}: {error}"))?;
    let file = file_option(&text)
        .map_err(|reason| format!("{jaas} is not a JAAS file: {reason}"))?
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
fn file_option(text: &str) -> Result<Option<String>, String> {
    let first = jaas::section(text, "KafkaConnect")?.into_iter().next();
    Ok(first.filter(|entry| entry.module == LOGIN_MODULE).and_then(|mut entry| entry.options.remove("file")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_comes_from_connects_own_entry_and_module() {
        let file = |jaas: &str| file_option(&jaas.replace("MODULE", LOGIN_MODULE)).unwrap();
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
    fn a_jaas_file_cut_anywhere_gives_the_whole_path_or_none() {
        let jaas = format!("/* é */ KafkaConnect {{ {LOGIN_MODULE} required file='/é'; }}; // é");
        for (cut, _) in jaas.char_indices() {
            assert!(file_option(&jaas[..cut]).ok().flatten().is_none_or(|path| path == "/é"), "{cut}");
        }
    }

    #[test]
    fn the_last_jvm_option_wins() {
        let options = "-Djava.security.auth.login.config=/a -Xmx1G -Djava.security.auth.login.config==/b -server";
        assert_eq!(jaas_path(options), Some("/b"));
    }
}
