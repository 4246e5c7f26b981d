//! Which worker a path addresses: the only one, or one flow's.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode_str, utf8_percent_encode};

use crate::{ApiError, ApiResult, Worker};

/// The workers of one process.
#[derive(Clone)]
pub enum Mount {
    Worker(Arc<dyn Worker>),
    /// Each flow is under `/flows/<source>/<target>`, and the first enabled one is at the root too.
    Flows(Vec<Flow>),
}

#[derive(Clone)]
pub struct Flow {
    pub source: String,
    pub target: String,
    pub enabled: bool,
    pub worker: Arc<dyn Worker>,
}

impl Flow {
    pub(crate) fn path(&self) -> String {
        format!("/flows/{}/{}", segment(&self.source), segment(&self.target))
    }
}

/// The worker that a request is for.
#[derive(Clone)]
pub(crate) struct Addressee {
    pub worker: Arc<dyn Worker>,
    /// Where every member of the cluster mounts this worker's API. The root will not do for a flow,
    /// since the members' files may list their flows in different orders.
    pub base: String,
    /// False when the path named a flow.
    pub at_root: bool,
}

impl Mount {
    pub(crate) fn flows(&self) -> &[Flow] {
        match self {
            Self::Worker(_) => &[],
            Self::Flows(flows) => flows,
        }
    }

    /// Splits `path` into the worker that it addresses and the route within that worker's API.
    pub(crate) fn resolve<'a>(&self, path: &'a str) -> ApiResult<(Addressee, &'a str)> {
        let flows = match self {
            Self::Worker(worker) => {
                return Ok((Addressee { worker: worker.clone(), base: String::new(), at_root: true }, path));
            }
            Self::Flows(flows) => flows,
        };
        let (flow, route, at_root) = match split_flow(path) {
            Some((source, target, route)) => {
                (flows.iter().find(|flow| names(source, &flow.source) && names(target, &flow.target)), route, false)
            }
            None => (flows.iter().find(|flow| flow.enabled).or(flows.first()), path, true),
        };
        let flow =
            flow.ok_or_else(|| ApiError::NotFound("No such flow runs here; GET /tain/v1/flows lists them".into()))?;
        Ok((Addressee { worker: flow.worker.clone(), base: flow.path(), at_root }, route))
    }
}

/// The route that `path` asks for, of whichever worker.
pub(crate) fn route_of(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    split_flow(path).map_or(path, |(_, _, route)| route)
}

/// The source, the target and the rest of `/flows/<source>/<target>/...`.
fn split_flow(path: &str) -> Option<(&str, &str, &str)> {
    let (source, rest) = path.strip_prefix("/flows/")?.split_once('/')?;
    let (target, route) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some((source, target, route))
}

fn names(segment: &str, alias: &str) -> bool {
    percent_decode_str(segment).eq(alias.bytes())
}

/// `text` as one segment of a path.
pub(crate) fn segment(text: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_aliases_survive_the_path(source in ".+", target in ".+", route in "(/[a-z%]{1,5}){0,3}") {
            let path = format!("/flows/{}/{}{route}", segment(&source), segment(&target));
            let (found_source, found_target, found_route) = split_flow(&path).unwrap();
            prop_assert!(names(found_source, &source) && names(found_target, &target));
            prop_assert_eq!(found_route, route);
        }
    }
}
