//! Strimzi's providers of Secrets and ConfigMaps: `${alias:NAMESPACE/NAME:KEY}`.

mod api;

use std::collections::BTreeMap;

use tain_connector::Props;
use tain_connector::regex::JavaRegex;

use self::api::{Data, Object};
pub use self::api::{Kind, stay_offline};

#[derive(Clone, Debug)]
pub(super) struct KubernetesProvider {
    kind: Kind,
    separator: String,
}

/// What one pass over a config has read. Each object is read once, so a key and its certificate are of one version.
#[derive(Default)]
pub(super) struct Reads(BTreeMap<Object, Result<Option<Data>, LookupError>>);

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum LookupError {
    /// Someone has to mend something.
    #[error("{0}")]
    Refused(String),
    /// The same lookup may succeed later.
    #[error("{0}")]
    Unavailable(String),
}

impl From<String> for LookupError {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

impl KubernetesProvider {
    pub fn new(kind: Kind, settings: &Props) -> Self {
        Self { kind, separator: settings.get("param.separator").map_or("\n", String::as_str).to_owned() }
    }

    pub fn get(&self, path: &str, key: &str, reads: &mut Reads) -> Result<Option<String>, LookupError> {
        let object = self.object(path)?;
        let read = reads.0.entry(object.clone()).or_insert_with(|| api::read(&object));
        let Some(data) = read.clone()? else { return Ok(None) };
        match matching(&data, key)? {
            // Java gives an empty string, which makes a blank password or trusts the system's authorities.
            values if values.is_empty() => Err(format!("{object} has no key that matches {key}").into()),
            values => Ok(Some(values.join(&self.separator))),
        }
    }

    fn object(&self, path: &str) -> Result<Object, String> {
        let (namespace, name) = path.split_once('/').map_or((None, path), |(namespace, name)| (Some(namespace), name));
        if !namespace.into_iter().chain([name]).all(is_name) {
            let kind = self.kind;
            return Err(format!(
                "name a {kind} as ${{alias:NAMESPACE/NAME:KEY}}, with only a-z, 0-9, - and . in both names"
            ));
        }
        Ok(Object { kind: self.kind, namespace: namespace.map(str::to_owned), name: name.to_owned() })
    }
}

/// A name becomes one segment of a URL's path, and must not be able to leave it.
fn is_name(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_alphanumeric) && text.chars().all(|c| is_alphanumeric(c) || ".-".contains(c))
}

/// The values whose keys match `glob`, in the order of the keys.
fn matching<'a>(data: &'a BTreeMap<String, String>, glob: &str) -> Result<Vec<&'a str>, String> {
    let malformed = || format!("{glob} is neither a key nor a pattern with *, ? and [...]");
    if !glob.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*?[!]".contains(c)) {
        return Err(malformed());
    }
    let regex = glob.replace('.', r"\.").replace('*', ".*").replace('?', ".").replace("[!", "[^");
    let regex = JavaRegex::new(&regex).map_err(|_| malformed())?;
    let mut values = Vec::new();
    for (key, value) in data {
        if regex.matches(key).map_err(|error| error.to_string())? {
            values.push(value.as_str());
        }
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn data(keys: &[&str]) -> BTreeMap<String, String> {
        keys.iter().map(|key| (key.to_string(), key.to_string())).collect()
    }

    #[test]
    fn a_key_is_a_glob_and_its_matches_are_sorted() {
        let data = data(&["b.crt", "a.crt", "a.key", "axcrt", "ab.crt"]);
        for (glob, expected) in [
            ("a.crt", &["a.crt"][..]),
            ("*.crt", &["a.crt", "ab.crt", "b.crt"]),
            ("?.crt", &["a.crt", "b.crt"]),
            ("[!a].*", &["b.crt"]),
            ("[a-b].k??", &["a.key"]),
            ("a", &[]),
        ] {
            assert_eq!(matching(&data, glob).unwrap(), expected, "{glob}");
        }
        for glob in ["[a", "a|b", "(a)", r"\w"] {
            assert!(matching(&data, glob).unwrap_err().contains("neither a key nor"), "{glob}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_plain_key_matches_itself_alone(key in "[ab._-]{1,3}", other in "[ab._-]{1,3}") {
            let data = data(&[&key, &other]);
            prop_assert_eq!(matching(&data, &key).unwrap(), [&key]);
        }

        #[test]
        fn no_path_leads_to_another_route(path in "[a./%?#A -]{0,6}") {
            if let Ok(object) = KubernetesProvider::new(Kind::Secret, &Props::new()).object(&path) {
                let route = format!("/{}/secrets/{}", object.namespace.as_deref().unwrap_or("own"), object.name);
                let url = reqwest::Url::parse(&format!("https://localhost{route}")).unwrap();
                prop_assert!(url.path() == route && route.split('/').count() == 4 && !route.contains('%'));
            }
        }
    }
}
