//! Config providers: `${alias:path:key}` references to files, directories, the environment and Kubernetes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use tain_connector::Props;
use tain_connector::class::not_built_in;
use tain_connector::config::{ConfigError, Setting, split_list, with_prefix};
use tain_connector::regex::JavaRegex;

use super::PropertiesFile;
use super::file::read_text;
use super::kubernetes::{Kind, KubernetesProvider, LookupError, Reads};

const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
const SECRETS: &str = "io.strimzi.kafka.KubernetesSecretConfigProvider";
const CONFIG_MAPS: &str = "io.strimzi.kafka.KubernetesConfigMapConfigProvider";
const ALIASES: Setting<Vec<String>> = Setting::new("config.providers", "", "Aliases of the config providers.");

/// The providers that one config declares. Their values are read anew on each call.
#[derive(Clone, Debug, Default)]
pub struct ConfigProviders(BTreeMap<String, Provider>);

/// Has no `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct Resolved {
    pub props: Props,
    /// The keys in whose values a reference was replaced. Never show those values.
    pub keys: BTreeSet<String>,
}

#[derive(Clone, Debug)]
enum Provider {
    File(AllowedPaths),
    Directory(AllowedPaths),
    Environment(Box<JavaRegex>),
    Kubernetes(KubernetesProvider),
}

impl ConfigProviders {
    /// Like Java, passes over an alias that has no class.
    pub fn from_config(config: &Props) -> Result<Self, ConfigError> {
        let mut providers = BTreeMap::new();
        for alias in ALIASES.get(config)? {
            let prefix = format!("{}.{alias}.", ALIASES.key());
            let settings = with_prefix(config, &prefix);
            if let Some(class) = settings.get("class") {
                providers.insert(alias, Provider::new(class.trim(), &settings).map_err(|error| error.under(&prefix))?);
            }
        }
        Ok(Self(providers))
    }

    /// One pass over every value. A reference that names nothing stays as it is, as in Java.
    pub fn resolve(&self, config: &Props) -> Result<Resolved, ConfigError> {
        let (resolved, errors) = self.resolve_what_can_be(config);
        errors.into_iter().next().map_or(Ok(resolved), Err)
    }

    /// Like [`Self::resolve`], but a value that fails stays as it is and the others go on.
    pub(super) fn resolve_what_can_be(&self, config: &Props) -> (Resolved, Vec<ConfigError>) {
        let (mut resolved, mut errors) = (Resolved { props: config.clone(), keys: BTreeSet::new() }, Vec::new());
        let mut reads = Reads::default();
        for (key, value) in &mut resolved.props {
            match self.substitute(value, &mut reads) {
                Ok(text) if text == *value => {}
                Ok(text) => {
                    *value = text;
                    resolved.keys.insert(key.clone());
                }
                Err(reason) => errors.push(ConfigError::invalid(key, None, reason.to_string())),
            }
        }
        (resolved, errors)
    }

    /// Why `config` cannot be resolved for now, if that is only because the Kubernetes API is down.
    pub fn outage(&self, config: &Props) -> Option<String> {
        let mut reads = Reads::default();
        let mut remote = config.values().filter(|value| self.asks_kubernetes(value));
        match remote.find_map(|value| self.substitute(value, &mut reads).err())? {
            LookupError::Unavailable(cause) => Some(cause),
            LookupError::Refused(_) => None,
        }
    }

    pub fn asks_kubernetes(&self, value: &str) -> bool {
        references(value).any(|(_, reference)| matches!(self.parse(reference), Some((Provider::Kubernetes(_), ..))))
    }

    fn substitute(&self, value: &str, reads: &mut Reads) -> Result<String, LookupError> {
        let (mut text, mut copied) = (String::new(), 0);
        for (start, reference) in references(value) {
            if let Some((provider, path, key)) = self.parse(reference)
                && let Some(found) = provider.get(path, key, reads)?
            {
                text.extend([&value[copied..start], &found]);
                copied = start + "${}".len() + reference.len();
            }
        }
        Ok(text + &value[copied..])
    }

    pub(super) fn declares(&self, alias: &str) -> bool {
        self.0.contains_key(alias)
    }

    /// Whether resolving would leave `reference` in place, with no error.
    pub(super) fn passes_over(&self, reference: &str) -> bool {
        match self.parse(reference) {
            Some((Provider::Kubernetes(_), ..)) => false,
            Some((provider, path, key)) => matches!(provider.get(path, key, &mut Reads::default()), Ok(None)),
            None => true,
        }
    }

    /// The provider, the path and the key.
    fn parse<'a>(&self, reference: &'a str) -> Option<(&Provider, &'a str, &'a str)> {
        let (alias, rest) = reference.split_once(':')?;
        let (path, key) = rest.split_once(':').unwrap_or(("", rest));
        Some((self.0.get(alias)?, path, key))
    }
}

/// Each `${...}` in `value`: where it starts, and the text between its braces.
pub(super) fn references(value: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + value[end..].find("${")?;
        end = start + value[start..].find('}')?;
        Some((start, &value[start + 2..end]))
    })
}

/// Whether `value` has the form of a reference anywhere in it, to whichever provider.
pub fn has_reference(value: &str) -> bool {
    references(value).any(|(_, reference)| reference.contains(':'))
}

impl Provider {
    fn new(class: &str, settings: &Props) -> Result<Self, ConfigError> {
        match class.strip_prefix(PACKAGE).unwrap_or(class) {
            "FileConfigProvider" => Ok(Self::File(AllowedPaths::new(settings)?)),
            "DirectoryConfigProvider" => Ok(Self::Directory(AllowedPaths::new(settings)?)),
            "EnvVarConfigProvider" => {
                const KEY: &str = "param.allowlist.pattern";
                let pattern = settings.get(KEY).map_or(".*", String::as_str);
                let allowed =
                    JavaRegex::new(pattern).map_err(|e| ConfigError::invalid(KEY, Some(pattern), e.to_string()));
                allowed.map(|allowed| Self::Environment(allowed.into()))
            }
            SECRETS => Ok(Self::Kubernetes(KubernetesProvider::new(Kind::Secret, settings))),
            CONFIG_MAPS => Ok(Self::Kubernetes(KubernetesProvider::new(Kind::ConfigMap, settings))),
            _ => {
                let kafkas = ["File", "Directory", "EnvVar"].map(|name| format!("{PACKAGE}{name}ConfigProvider"));
                let reason = not_built_in(class, &[&kafkas[..], &[SECRETS, CONFIG_MAPS].map(str::to_owned)].concat());
                Err(ConfigError::invalid("class", Some(class), reason))
            }
        }
    }

    fn get(&self, path: &str, key: &str, reads: &mut Reads) -> Result<Option<String>, LookupError> {
        let found = match self {
            Self::Kubernetes(provider) => return provider.get(path, key, reads),
            Self::File(allowed) => allowed.admit(path).map_or(Ok(None), |path| property(&allowed.follow(path)?, key)),
            Self::Directory(allowed) => {
                let file =
                    allowed.admit(path).map(|path| path.join(key)).filter(|it| !key.contains('/') && it.is_file());
                file.map(|file| read_text(&allowed.follow(file)?).map_err(|error| error.to_string())).transpose()
            }
            Self::Environment(_) if !path.is_empty() => Err("the environment provider takes no path".to_owned()),
            Self::Environment(allowed) => {
                let allowed = allowed.matches(key).map_err(|error| error.to_string())?;
                Ok(std::env::var(key).ok().filter(|_| allowed))
            }
        };
        Ok(found?)
    }
}

fn property(path: &Path, key: &str) -> Result<Option<String>, String> {
    // Opening a pipe could block for ever.
    if path.exists() && !path.is_file() {
        return Err(format!("{} is not a regular file", path.display()));
    }
    Ok(PropertiesFile::load(path).map_err(|error| error.to_string())?.verbatim().remove(key))
}

/// `allowed.paths`. An empty list allows every path.
#[derive(Clone, Debug)]
struct AllowedPaths(Vec<PathBuf>);

impl AllowedPaths {
    fn new(settings: &Props) -> Result<Self, ConfigError> {
        const KEY: &str = "param.allowed.paths";
        let root = |path: &str| {
            Some(normalized(path))
                .filter(|root| root.is_absolute() && root.exists())
                .ok_or_else(|| ConfigError::invalid(KEY, Some(path), "each path must be absolute and must exist"))
        };
        split_list(settings.get(KEY).map_or("", String::as_str)).map(root).collect::<Result<_, _>>().map(Self)
    }

    fn admit(&self, path: &str) -> Option<PathBuf> {
        if self.0.is_empty() {
            return (!path.is_empty()).then(|| path.into());
        }
        Some(normalized(path)).filter(|path| self.0.iter().any(|root| path.starts_with(root)))
    }

    /// Where an admitted file really is. The roots are followed each time too, since Kubernetes updates a mount by
    /// turning its links to a new directory.
    fn follow(&self, path: PathBuf) -> Result<PathBuf, String> {
        if self.0.is_empty() {
            return Ok(path);
        }
        let real = path.canonicalize().map_err(|error| format!("{}: cannot read the file: {error}", path.display()))?;
        if self.0.iter().any(|root| root.canonicalize().is_ok_and(|root| real.starts_with(root))) {
            return Ok(real);
        }
        Err(format!("{} leads out of allowed.paths through a symbolic link", path.display()))
    }
}

/// Removes `.` and `..` without asking the file system.
fn normalized(path: &str) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(root: &Path, value: &str) -> Result<String, String> {
        let text = format!(
            "config.providers=f,d,e\nvalue={value}
             config.providers.f.class={PACKAGE}FileConfigProvider
             config.providers.f.param.allowed.paths=ROOT/open
             config.providers.d.class={PACKAGE}DirectoryConfigProvider
             config.providers.e.class={PACKAGE}EnvVarConfigProvider
             config.providers.e.param.allowlist.pattern=PAT."
        );
        let file = PropertiesFile::parse(Path::new("f"), &text.replace("ROOT", root.to_str().unwrap())).unwrap();
        let resolved = file.resolve().map_err(|error| error.to_string())?;
        assert_eq!(resolved.keys.contains("value"), resolved.props["value"] != file.props()["value"]);
        Ok(resolved.props["value"].replace(root.to_str().unwrap(), "ROOT"))
    }

    #[test]
    fn references_resolve_once_and_only_where_allowed() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("open")).unwrap();
        std::fs::write(root.path().join("open/p"), "user=ann \nagain=${e:PATH}\n").unwrap();
        std::fs::write(root.path().join("opened"), "user=bob\n").unwrap();
        let resolve = |value| resolve(root.path(), value);

        let expected = format!("<ann |${{X}}|{}>", std::env::var("PATH").unwrap());
        assert_eq!(resolve("<${f:ROOT/open/p:user}|${X}|${e:PATH}>").unwrap(), expected);
        assert_eq!(resolve("${f:ROOT/open/p:again}").unwrap(), "${e:PATH}");
        assert_eq!(resolve("${d:ROOT:opened}").unwrap(), "user=bob\n");
        let left =
            ["${f:ROOT/open/../opened:user}", "${d:ROOT/open:../opened}", "${e:HOME}", "${x:y}", "${e:", "${e:}"];
        for value in left {
            assert_eq!(resolve(value).unwrap(), value);
        }
        assert!(resolve("${f:ROOT/open/absent:user}").unwrap_err().starts_with("f:2: value: "));
    }

    #[test]
    fn an_unknown_class_is_refused_by_name() {
        let text = "config.providers=v\nconfig.providers.v.class=com.example.EnvConfigProvider";
        let message = PropertiesFile::parse(Path::new("f"), text).unwrap().resolve().err().unwrap().to_string();
        assert!(message.contains("com.example.EnvConfigProvider") && message.contains("EnvVarConfig"), "{message}");
    }
}
