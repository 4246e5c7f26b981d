//! Problems that last for as long as each round of a job raises them anew.

use std::collections::BTreeSet;

use super::{Diagnosis, Reporter, Subject};

pub struct ProblemSet {
    reporter: Reporter,
    standing: BTreeSet<Subject>,
    raised: BTreeSet<Subject>,
}

impl ProblemSet {
    pub fn new(reporter: &Reporter) -> Self {
        Self { reporter: reporter.clone(), standing: BTreeSet::new(), raised: BTreeSet::new() }
    }

    /// The first cause of a round wins, so that two do not take turns in the log.
    pub fn raise(&mut self, subject: Subject, diagnosis: Diagnosis) {
        if self.raised.insert(subject.clone()) {
            self.reporter.raise(subject, diagnosis);
        }
    }

    /// Ends the problems that this round did not raise: as mended, or quietly where the subject is gone.
    pub fn end_round(&mut self, is_ours: impl Fn(&Subject) -> bool) {
        for subject in self.standing.difference(&self.raised) {
            if is_ours(subject) { self.reporter.resolve(subject) } else { self.reporter.forget(subject) }
        }
        self.standing = std::mem::take(&mut self.raised);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problems::ProblemKind;

    #[test]
    fn a_problem_stands_until_a_round_passes_without_it() {
        let reporter = Reporter::default();
        let subjects = || Vec::from_iter(reporter.problems().iter().map(|problem| problem.subject.to_string()));
        let refused = || Diagnosis::new(ProblemKind::Refused, "no");
        let mut problems = ProblemSet::new(&reporter);
        problems.raise(Subject::Topic("a".into()), refused());
        problems.raise(Subject::Topic("b".into()), refused());
        problems.end_round(|_| true);
        problems.raise(Subject::Topic("b".into()), refused());
        assert_eq!(subjects(), ["topic a", "topic b"]);
        problems.end_round(|_| true);
        assert_eq!(subjects(), ["topic b"]);
    }
}
