//! Keeps other sites from writing through a visitor's browser.
//!
//! A browser sends a form's POST to any address, with the password that it remembers. It also takes
//! this listener for a site's own if that site points its name here (DNS rebinding). Both kinds of
//! request say where they come from, in headers that a page cannot set and other clients do not send.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, Method};
use axum::middleware::{self, Next};
use axum::response::Response;

use super::Cors;
use crate::routes::declares_json;
use crate::{ApiError, ApiResult};

/// No one can register a name under these in the public DNS.
const PRIVATE_SUFFIXES: [&str; 3] = [".localhost", ".local", ".internal"];

#[derive(Default)]
pub struct OriginGuard {
    /// The host names that the settings give this process.
    pub own_hosts: Vec<String>,
    pub cors: Option<Cors>,
    /// A browser keeps a password by origin, so a rebound name gets none.
    pub has_passwords: bool,
}

impl OriginGuard {
    pub fn protect(self, app: Router) -> Router {
        app.layer(middleware::from_fn_with_state(Arc::new(self), guard))
    }

    fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), String> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let (origin, site) = (text(ORIGIN.as_str()), text("sec-fetch-site"));
        if method.is_safe() || (origin.is_none() && site.is_none()) {
            return Ok(());
        }
        let origin = origin.unwrap_or("null");
        let listed = self.cors.as_ref().filter(|cors| cors.lists(origin));
        let (scheme, authority) = origin.split_once("://").unwrap_or_default();
        let names_this_host = text(HOST.as_str()).is_some_and(|host| host.eq_ignore_ascii_case(authority));
        let is_own = match site {
            Some(site) => matches!(site, "same-origin" | "none"),
            // Over plain HTTP a browser sends only `Origin`, and a proxy may have changed `Host`. But
            // another site can send no more than a form could, unless a preflight has allowed it.
            None => names_this_host || method != Method::POST || declares_json(headers),
        };
        if !is_own && !listed.is_some_and(|cors| cors.methods.contains(method)) {
            return Err(format!(
                "A page from {origin} may not change anything here; access.control.allow.origin and \
                 access.control.allow.methods can allow it"
            ));
        }
        let may_be_rebound = names_this_host && scheme == "http" && !self.has_passwords && listed.is_none();
        if may_be_rebound && !is_known_host(authority, &self.own_hosts) {
            return Err(format!(
                "Any site could have pointed the name in {origin} here; to allow changes from a browser under it, \
                 add it to access.control.allow.origin, set tain.rest.auth.file, or use HTTPS"
            ));
        }
        Ok(())
    }
}

/// Whether no other site can have pointed the name in `authority` here.
pub fn is_known_host(authority: &str, own_hosts: &[String]) -> bool {
    let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host).to_ascii_lowercase();
    authority.starts_with('[')
        || host.parse::<IpAddr>().is_ok()
        || !host.contains('.')
        || PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix))
        || own_hosts.iter().any(|own| own.eq_ignore_ascii_case(&host))
}

async fn guard(State(guard): State<Arc<OriginGuard>>, request: Request, next: Next) -> ApiResult<Response> {
    if let Err(refusal) = guard.check(request.method(), request.headers()) {
        tracing::warn!("{} {}: 403: {refusal}", request.method(), request.uri().path());
        return Err(ApiError::Forbidden(refusal));
    }
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderName;
    use proptest::prelude::*;

    use super::*;

    /// `request` is a method, and then headers as `name=value`.
    fn admits(guard: &OriginGuard, request: &str) -> bool {
        let mut words = request.split(' ');
        let method = words.next().unwrap().parse().unwrap();
        let header = |word: &str| {
            let (name, value) = word.split_once('=').unwrap();
            (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
        };
        guard.check(&method, &words.map(header).collect()).is_ok()
    }

    fn guard() -> OriginGuard {
        let cors = Cors { origins: vec!["http://ui.example".to_owned()], methods: vec![Method::POST] };
        OriginGuard { own_hosts: vec!["Tain.example".to_owned()], cors: Some(cors), has_passwords: false }
    }

    #[test]
    fn tools_own_pages_and_listed_ones_may_write() {
        for request in [
            "POST host=any.example",
            "GET host=tain origin=http://other.example sec-fetch-site=cross-site",
            "POST host=127.0.0.1:8083 origin=https://proxy.example sec-fetch-site=same-origin",
            "PUT host=tain:8083 origin=http://proxy.example",
            "POST host=tain:8083 origin=http://proxy.example content-type=application/json",
            "POST host=tain origin=http://ui.example sec-fetch-site=same-site",
            "PUT host=ui.example origin=http://ui.example",
            "POST host=any.example origin=https://any.example",
        ] {
            assert!(admits(&guard(), request), "{request}");
        }
        for host in ["tain.example:8083", "tain", "10.0.0.5:8083", "[::1]", "[::ffff:10.0.0.5]:80", "a.cluster.local"] {
            assert!(admits(&guard(), &format!("POST host={host} origin=http://{host}")), "{host}");
        }
    }

    #[test]
    fn other_pages_may_not() {
        for request in [
            "POST host=tain origin=null",
            "POST host=tain sec-fetch-site=cross-site",
            "POST host=tain:8083 origin=http://tain:8084",
            "PUT host=tain origin=http://ui.example sec-fetch-site=same-site",
            "POST host=tain origin=http://other.example content-type=text/plain;application/json",
        ] {
            assert!(!admits(&guard(), request), "{request}");
        }
    }

    #[test]
    fn a_public_name_may_write_only_with_a_password() {
        let request = "PUT host=10.0.0.5.other.example:8083 origin=http://10.0.0.5.other.example:8083";
        assert!(!admits(&guard(), request) && admits(&OriginGuard { has_passwords: true, ..guard() }, request));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_form_of_another_site_gets_through(
            origin in r"null|https?://[a-z]{3,6}\.(example|local)(:[0-9]{1,4})?",
            site in "( sec-fetch-site=(cross|same)-site)?",
            body in "( content-type=(text/plain|multipart/form-data|application/x-www-form-urlencoded)(;[!-~]{0,20})?)?",
            has_passwords: bool,
        ) {
            let request = format!("POST host=127.0.0.1:8083 origin={origin}{site}{body}");
            let guard = OriginGuard { has_passwords, ..guard() };
            prop_assert!(!admits(&guard, &request));
        }
    }
}
