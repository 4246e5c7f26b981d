//! Log levels from a `log4j2.properties`, which Strimzi's operator rewrites under a running worker.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use tain_connector::Props;
use tain_rest_api::types::Level;

use super::levels::{Levels, ROOT};
use crate::settings::{PropertiesFile, printable};

/// Polled, since Kubernetes replaces a mounted file by turning a link.
const INTERVAL: Duration = Duration::from_secs(2);

/// Passes the file's levels to `apply`, now and whenever they change. A file that cannot be used changes nothing.
pub(super) fn follow(path: PathBuf, apply: fn(Levels)) -> io::Result<()> {
    let mut last = None;
    let mut look = move || {
        let read = read(&path);
        if last.as_ref() == Some(&read) {
            return;
        }
        match &read {
            Ok(loggers) => {
                let mut levels = Levels::default();
                loggers.iter().for_each(|(name, level)| drop(levels.set(name, *level, None)));
                apply(levels);
                if last.is_some() {
                    tracing::info!("took new log levels from {}", path.display());
                }
            }
            Err(cause) => tracing::warn!("the log levels stay as they are: {cause}"),
        }
        last = Some(read);
    };
    look();
    let keep_looking = move || {
        loop {
            thread::sleep(INTERVAL);
            look();
        }
    };
    thread::Builder::new().name("log-levels".into()).spawn(keep_looking).map(drop)
}

fn read(path: &Path) -> Result<Vec<(String, Level)>, String> {
    let file = PropertiesFile::load(path).map_err(|error| error.to_string())?;
    loggers(file.props()).map_err(|(key, fault)| file.error(&key, fault).to_string())
}

/// From the root to the longest name, since in Log4j the closest logger wins. An error has the key and its fault.
fn loggers(props: &Props) -> Result<Vec<(String, Level)>, (String, String)> {
    let named = props.iter().filter_map(|(key, name)| {
        let logger = key.strip_suffix(".name").filter(|logger| logger.starts_with("logger."))?;
        Some((logger, substitute(name, props))).filter(|(_, name)| !name.is_empty())
    });
    let mut loggers = Vec::new();
    for (logger, name) in std::iter::once(("rootLogger", ROOT.to_owned())).chain(named) {
        // The short form is `LEVEL, appender`.
        let Some((key, text)) = props.get_key_value(&format!("{logger}.level")).or(props.get_key_value(logger)) else {
            continue;
        };
        let text = substitute(text, props);
        match text.split(',').next().unwrap_or_default().trim() {
            "" => {}
            level => {
                let unknown = || (key.clone(), format!("{} is not a level of Log4j", printable(level)));
                loggers.push((name, Level::named(level).ok_or_else(unknown)?));
            }
        }
    }
    loggers.sort_by_key(|(name, _)| (name != ROOT, name.len()));
    Ok(loggers)
}

/// For a value that is one lookup: `${property}` or `${env:NAME}`, perhaps with `:-default`.
fn substitute(value: &str, props: &Props) -> String {
    let Some(lookup) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
        return value.to_owned();
    };
    let (name, default) = lookup.split_once(":-").unwrap_or((lookup, value));
    let found = match name.strip_prefix("env:") {
        Some(variable) => std::env::var(variable).ok(),
        None => props.get(&format!("property.{name}")).cloned(),
    };
    found.unwrap_or_else(|| default.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<Vec<(String, Level)>, (String, String)> {
        loggers(PropertiesFile::parse(Path::new("log4j2.properties"), text).unwrap().props())
    }

    #[test]
    fn every_form_of_a_level_is_read() {
        let text = "logger.a.name = org.apache.kafka\nlogger.a.level = ${chatty}\nproperty.chatty = debug \n\
                    logger.b = ${env:TAIN_UNSET:-OFF}\nlogger.b.name = org\nlogger.c.name = inherits\n\
                    rootLogger = WARN, console\nappender.console.name = STDOUT";
        let expected = [(ROOT, Level::Warn), ("org", Level::Off), ("org.apache.kafka", Level::Debug)];
        assert_eq!(parse(text).unwrap(), expected.map(|(name, level)| (name.to_owned(), level)));
    }

    #[test]
    fn an_unknown_level_is_named_with_its_key() {
        let (key, fault) = parse("rootLogger.level = LOUD").unwrap_err();
        assert_eq!((&*key, &*fault), ("rootLogger.level", "LOUD is not a level of Log4j"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_logger_comes_after_its_ancestors_however_the_file_is_ordered(names in prop::collection::vec(r"[ab](\.[ab]){0,2}", 0..6)) {
            let lines = names.iter().enumerate().map(|(id, name)| format!("logger.{id}.name={name}\nlogger.{id}=INFO\n"));
            let loggers = parse(&(String::from_iter(lines) + "rootLogger.level=INFO")).unwrap();
            prop_assert_eq!((&*loggers[0].0, loggers.len()), (ROOT, names.len() + 1));
            for (place, (name, _)) in loggers.iter().enumerate() {
                prop_assert!(loggers[place..].iter().all(|(later, _)| later == name || !name.starts_with(later)));
            }
        }
    }
}
