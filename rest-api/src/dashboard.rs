//! Serves the dashboard's files, which are compiled in, under `/ui`.

use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use crate::access::Access;
use crate::{ApiError, ApiResult};

/// The page runs its own files alone, no text can become markup, and no other page can frame its buttons.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../dashboard/ui/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "core/api.js",
    "core/dom.js",
    "core/feed.js",
    "core/format.js",
    "core/memo.js",
    "core/redraw.js",
    "core/route.js",
    "core/theme.js",
    "icon.svg",
    "index.html",
    "main.js",
    "model/connectors.js",
    "model/draft.js",
    "model/editing.js",
    "model/fields.js",
    "model/flows.js",
    "model/groups.js",
    "model/history.js",
    "model/lag.js",
    "model/login.js",
    "model/mount.js",
    "model/order.js",
    "model/rates.js",
    "model/readiness.js",
    "model/settings.js",
    "model/site.js",
    "model/states.js",
    "model/topics.js",
    "model/totals.js",
    "model/trial.js",
    "pages/flows.js",
    "pages/groups.js",
    "pages/partitions.js",
    "pages/topics.js",
    "pages/workers.js",
    "parts/actions.js",
    "parts/applications.js",
    "parts/charts.js",
    "parts/columns.js",
    "parts/create.js",
    "parts/dialog.js",
    "parts/edit.js",
    "parts/frame.js",
    "parts/grid.js",
    "parts/labels.js",
    "parts/ordering.js",
    "parts/orders.js",
    "parts/problems.js",
    "parts/readiness.js",
    "parts/report.js",
    "parts/shortcuts.js",
    "styles/cards.css",
    "styles/frame.css",
    "styles/grid.css",
    "styles/readiness.css",
    "styles/theme.css",
];

/// Answers for `/ui` and what is under it, and passes the rest on.
pub(crate) async fn serve(State(access): State<Access>, request: Request, next: Next) -> ApiResult<Response> {
    let path = request.uri().path();
    if path != "/ui" && !path.starts_with("/ui/") {
        return Ok(next.run(request).await);
    }
    access.check(request.method(), path)?;
    if !request.method().is_safe() {
        return Err(ApiError::MethodNotAllowed);
    }
    match path.strip_prefix("/ui/") {
        // Relative, like every address in the page, so that a proxy may put a prefix in front.
        None => Ok(Redirect::temporary("ui/").into_response()),
        Some("") => file("index.html"),
        Some(name) => file(name),
    }
}

fn file(name: &str) -> ApiResult<Response> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name).ok_or_else(ApiError::no_such_route)?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        // After an upgrade, no old module may meet a new one.
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *text).into_response())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    use super::*;

    fn files_under(path: PathBuf) -> Vec<PathBuf> {
        match path.read_dir() {
            Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
            Err(_) => vec![path],
        }
    }

    #[test]
    fn every_file_of_the_dashboard_is_compiled_in() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboard/ui");
        let listed: BTreeSet<_> = FILES.iter().map(|(name, _)| root.join(name)).collect();
        assert_eq!(listed, BTreeSet::from_iter(files_under(root)));
    }
}
