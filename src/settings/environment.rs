//! A worker's settings as `CONNECT_*` variables, which is how Connect's container images take them.

use super::syntax;

const PREFIX: &str = "CONNECT_";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Variable {
    pub name: String,
    pub key: String,
    pub value: String,
}

impl Variable {
    pub fn of_process() -> impl Iterator<Item = Self> {
        std::env::vars_os().filter_map(|(name, value)| Self::parse(name.to_str()?, &value.to_string_lossy()))
    }

    fn parse(name: &str, value: &str) -> Option<Self> {
        let words = name.strip_prefix(PREFIX).filter(|words| !words.is_empty())?;
        // `logging` reads the images' logging options.
        if words.starts_with("LOG4J_") || describes_a_service(words) {
            return None;
        }
        let parts = words.replace("___", "-").split("__").map(|part| part.replace('_', ".")).collect::<Vec<_>>();
        Some(Self { name: name.to_owned(), key: parts.join("_").to_ascii_lowercase(), value: unescaped(value) })
    }
}

/// Kubernetes sets these for every Service whose name is `connect` or starts with `connect-`.
fn describes_a_service(words: &str) -> bool {
    let parts = Vec::from_iter(words.split('_'));
    let is_one_port = parts.windows(3).any(|it| matches!(it, ["PORT", _, "TCP" | "UDP" | "SCTP"]));
    let is_address = parts.windows(2).any(|it| matches!(it, ["SERVICE", "HOST" | "PORT"]));
    let is_url = parts.ends_with(&["PORT"]) && !["REST_PORT", "REST_ADVERTISED_PORT"].contains(&words);
    is_one_port || is_address || is_url
}

/// The images paste a value into a properties file, so people escape it for one. Several lines, such as a
/// certificate, would break that file, and are taken as they are.
fn unescaped(value: &str) -> String {
    match syntax::parse(&format!("key={value}")).as_deref() {
        Ok([only]) => only.value.trim_ascii_end().to_owned(),
        _ => value.trim_ascii().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, value: &str) -> Option<String> {
        Variable::parse(name, value).map(|variable| format!("{}={}", variable.key, variable.value))
    }

    #[test]
    fn underscores_stand_for_dots_themselves_and_dashes() {
        assert_eq!(read("CONNECT_GROUP_ID", "g ").unwrap(), "group.id=g");
        assert_eq!(read("CONNECT_CONFIG_PROVIDERS_A__B___C_CLASS", "").unwrap(), "config.providers.a_b-c.class=");
        assert_eq!(read("CONNECT_REST_ADVERTISED_PORT", "1").unwrap(), "rest.advertised.port=1");
        assert_eq!(read("CONNECT_CONFIG_PROVIDERS_SERVICE_CLASS", "c").unwrap(), "config.providers.service.class=c");
    }

    #[test]
    fn what_is_no_setting_is_passed_over() {
        let of_services = ["CONNECT_PORT", "CONNECT_PORT_8083_TCP", "CONNECT_SERVICE_HOST", "CONNECT_API_SERVICE_PORT"];
        for name in of_services.into_iter().chain(["CONNECT_LOG4J_LOGGERS", "CONNECT_", "CONNECTION", "GROUP_ID"]) {
            assert_eq!(read(name, "x"), None, "{name}");
        }
    }

    #[test]
    fn a_value_reads_as_it_would_in_a_file() {
        assert_eq!(read("CONNECT_A", "x=\\\"y\\\" \\\n  z;").unwrap(), "a=x=\"y\" z;");
        assert_eq!(read("CONNECT_A", "-----BEGIN\nAAAA\n-----END\n").unwrap(), "a=-----BEGIN\nAAAA\n-----END");
    }
}
