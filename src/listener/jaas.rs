//! Finds the password file that a Java worker would use, through the JVM's JAAS file.

use std::path::PathBuf;

use tain_kafka::settings::{jaas, jvm};

const LOGIN_MODULE: &str = "org.apache.kafka.connect.rest.basic.auth.extension.PropertyFileLoginModule";

pub fn password_file() -> Result<PathBuf, String> {
    let entries = jvm::jaas_section("KafkaConnect")?
        .ok_or("KAFKA_OPTS has no -Djava.security.auth.login.config to name the password file")?;
    let lack = || format!("the JAAS file has no KafkaConnect entry that gives {LOGIN_MODULE} a file");
    file_option(entries).map(PathBuf::from).ok_or_else(lack)
}

/// Another module's file may hold hashes, which must not pass for passwords.
fn file_option(entries: Vec<jaas::Entry>) -> Option<String> {
    entries.into_iter().next().filter(|entry| entry.module == LOGIN_MODULE)?.options.remove("file")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_in(text: &str) -> Result<Option<String>, String> {
        jaas::section(text, "KafkaConnect").map(file_option)
    }

    #[test]
    fn the_file_comes_from_connects_own_entry_and_module() {
        let file = |jaas: &str| file_in(&jaas.replace("MODULE", LOGIN_MODULE)).unwrap();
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
            assert!(file_in(&jaas[..cut]).ok().flatten().is_none_or(|path| path == "/é"), "{cut}");
        }
    }
}
