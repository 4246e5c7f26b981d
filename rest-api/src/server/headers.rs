//! Headers that the operator asks for on every response: CORS, and `response.http.headers.config`.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::middleware::map_response;
use axum::response::Response;
use tower_http::cors::{AllowOrigin, CorsLayer};

const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(60);

/// A century, which keeps every date within what HTTP can write.
const LONGEST_DATE_OFFSET_MS: u64 = 100 * 366 * 24 * 3_600_000;

pub(super) fn apply(app: Router, cors: Option<Cors>, rules: HeaderRules) -> Router {
    let app = match cors {
        Some(cors) => app.layer(cors.into_layer()),
        None => app,
    };
    let rules = Arc::new(rules);
    app.layer(map_response(move |mut response: Response| {
        rules.apply(response.headers_mut(), SystemTime::now());
        std::future::ready(response)
    }))
}

/// Which web pages may call the API.
#[derive(Clone, Debug)]
pub struct Cors {
    /// A `*` in one stands for any text.
    pub origins: Vec<String>,
    pub methods: Vec<Method>,
}

impl Cors {
    pub(super) fn lists(&self, origin: &str) -> bool {
        self.origins.iter().any(|pattern| matches_origin(pattern, origin))
    }

    fn into_layer(self) -> CorsLayer {
        let methods = self.methods.clone();
        let allowed = move |origin: &HeaderValue, _: &_| origin.to_str().is_ok_and(|origin| self.lists(origin));
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(allowed))
            .allow_methods(methods)
            .allow_headers([CONTENT_TYPE, ACCEPT, AUTHORIZATION])
            .max_age(PREFLIGHT_LIFETIME)
    }
}

fn matches_origin(pattern: &str, origin: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => origin.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern.eq_ignore_ascii_case(origin),
    }
}

/// Comma-separated rules of the form `<action> <name>:<value>`. One that holds a comma is quoted.
#[derive(Debug, Default)]
pub struct HeaderRules(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    name: HeaderName,
    content: Content,
    replaces: bool,
}

#[derive(Debug)]
enum Content {
    Text(HeaderValue),
    /// A date this far ahead of the response.
    Date(Duration),
}

impl HeaderRules {
    fn apply(&self, headers: &mut HeaderMap, now: SystemTime) {
        for Rule { name, content, replaces } in &self.0 {
            let value = match content {
                Content::Text(text) => Some(text.clone()),
                Content::Date(ahead) => httpdate::fmt_http_date(now + *ahead).parse().ok(),
            };
            if *replaces {
                headers.remove(name);
            }
            if let Some(value) = value {
                headers.append(name, value);
            }
        }
    }
}

impl FromStr for HeaderRules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.matches('"').count() % 2 == 1 {
            return Err("a double quote is never closed".to_owned());
        }
        let mut quoted = false;
        let rules = text.split(|c| {
            quoted ^= c == '"';
            c == ',' && !quoted
        });
        let rules = rules.map(|rule| unquote(rule.trim())).filter(|rule| !rule.is_empty());
        let parse = |rule: &str| rule.parse().map_err(|fault| format!("the rule \"{rule}\" {fault}"));
        rules.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn unquote(rule: &str) -> &str {
    rule.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(rule, str::trim)
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(rule: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "is not of the form <action> <name>:<value>";
        let (action, header) = rule.split_once(char::is_whitespace).ok_or(MALFORMED)?;
        let (name, value) = header.split_once(':').ok_or(MALFORMED)?;
        let action = action.to_ascii_lowercase();
        let content = match action.as_str() {
            "set" | "add" => Content::Text(value.trim().parse().map_err(|_| "has a value that no header can hold")?),
            "setdate" | "adddate" => {
                let millis = value.trim().parse().ok().filter(|millis| *millis <= LONGEST_DATE_OFFSET_MS);
                Content::Date(Duration::from_millis(millis.ok_or("needs milliseconds from now, up to a century")?))
            }
            _ => return Err("must start with set, add, setDate or addDate"),
        };
        let name = name.trim().parse().map_err(|_| "has a name that no header can have")?;
        Ok(Self { name, content, replaces: action.starts_with("set") })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn rules_set_add_and_date_headers() {
        let rules = r#"add X-A: 1, ADD X-A:2, "set Cache-Control: no-cache, no-store", setDate Expires: 60000"#;
        let mut headers = HeaderMap::from_iter([("cache-control".parse().unwrap(), "old".parse().unwrap())]);
        rules.parse::<HeaderRules>().unwrap().apply(&mut headers, SystemTime::UNIX_EPOCH);
        let values = |name| headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>();
        assert_eq!(values("x-a"), ["1", "2"]);
        assert_eq!(values("cache-control"), ["no-cache, no-store"]);
        assert_eq!(values("expires"), ["Thu, 01 Jan 1970 00:01:00 GMT"]);
    }

    #[test]
    fn a_bad_rule_is_named() {
        for (text, fault) in [
            ("set Cache-Control: no-cache, no-store", "\"no-store\" is not of the form"),
            ("put X: 1", "must start with set"),
            ("setDate Expires: soon", "needs milliseconds"),
            ("\"set X: 1", "never closed"),
        ] {
            let error = text.parse::<HeaderRules>().unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }

    #[test]
    fn an_origin_matches_whole_or_around_a_star() {
        assert!(matches_origin("*", "http://any") && matches_origin("https://*.example.com", "https://ui.example.com"));
        assert!(!matches_origin("https://*.example.com", "https://example.com.other"));
        assert!(!matches_origin("http://ui", "http://ui.other"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_accepted_rule_gives_a_header(text in r#"("?(add|addDate|x) [a-c ]{0,2}:?[0-9]{0,20}[ ,"é]{0,2},?){0,3}"#) {
            if let Ok(rules) = text.parse::<HeaderRules>() {
                let mut headers = HeaderMap::new();
                rules.apply(&mut headers, SystemTime::now());
                prop_assert_eq!(headers.len(), rules.0.len());
            }
        }
    }
}
