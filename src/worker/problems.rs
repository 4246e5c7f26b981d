//! A job's problems in the shape that the API and other workers get.

use tain_connector::Reporter;
use tain_rest_api::types::Problem;

pub(super) fn problems_of(reporter: &Reporter) -> Vec<Problem> {
    let problem = |tain_connector::Problem { subject, kind, cause, remedy, since, .. }| Problem {
        subject,
        kind: kind.to_owned(),
        cause,
        remedy,
        since,
    };
    reporter.problems().into_iter().map(problem).collect()
}
