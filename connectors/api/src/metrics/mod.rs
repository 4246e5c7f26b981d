//! One scrape, in Prometheus's text format.
//!
//! There is no registry. Whoever has figures keeps them as plain fields, and writes them into a
//! [`Scrape`] when asked, so a series ends with the task or the partition that it describes.

mod window;

use std::collections::{BTreeMap, HashSet};
use std::fmt::{Display, Write};

pub use self::window::{Rate, Times, TimesMetrics};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A name with its type and help. Both texts go into a scrape unescaped.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
}

impl Metric {
    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "gauge", help }
    }

    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "counter", help }
    }
}

/// Escaped once, however many samples bear them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(String);

impl Labels {
    /// These labels and one more.
    pub fn with(&self, name: &'static str, value: impl Display) -> Self {
        let comma = if self.0.is_empty() { "" } else { "," };
        let mut value = value.to_string();
        if value.contains(['\\', '"', '\n']) {
            value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        }
        Self([&self.0, comma, name, "=\"", &value, "\""].concat())
    }
}

/// A number that prints as the format wants it. Floats must be finite or NaN.
pub trait Value: Display {}

impl Value for f64 {}
impl Value for i64 {}
impl Value for u8 {}
impl Value for u64 {}
impl Value for usize {}

/// The samples gathered for one request.
#[derive(Default)]
pub struct Scrape {
    /// The format wants all samples of a metric together.
    texts: BTreeMap<&'static str, String>,
    claimed: HashSet<(&'static str, Labels)>,
}

impl Scrape {
    pub fn add(&mut self, metric: &Metric, labels: &Labels, value: impl Value) {
        let Metric { name, kind, help } = metric;
        let text = self.texts.entry(name).or_insert_with(|| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        text.push_str(name);
        if !labels.0.is_empty() {
            text.extend(["{", &labels.0, "}"]);
        }
        writeln!(text, " {value}").expect("a string takes any text");
    }

    /// True the first time only, for a series that several writers may have.
    pub fn claim(&mut self, metric: &Metric, labels: &Labels) -> bool {
        self.claimed.insert((metric.name, labels.clone()))
    }

    pub fn into_text(self) -> String {
        let mut whole = String::with_capacity(self.texts.values().map(String::len).sum());
        whole.extend(self.texts.into_values());
        whole
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const LAG: Metric = Metric::gauge("lag", "How far behind.");
    const SENT: Metric = Metric::counter("sent_total", "How many.");

    #[test]
    fn samples_are_grouped_under_one_head() {
        let (mut scrape, topic) = (Scrape::default(), Labels::default().with("topic", "t"));
        scrape.add(&LAG, &topic.with("partition", 0), 1.5);
        scrape.add(&SENT, &Labels::default(), 7_u64);
        scrape.add(&LAG, &topic.with("partition", 1), f64::NAN);
        assert_eq!(
            scrape.into_text(),
            "# HELP lag How far behind.\n# TYPE lag gauge\n\
             lag{topic=\"t\",partition=\"0\"} 1.5\nlag{topic=\"t\",partition=\"1\"} NaN\n\
             # HELP sent_total How many.\n# TYPE sent_total counter\nsent_total 7\n"
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(9090), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_stays_inside_its_label(value in "[a\\\\\"\nn},=é]{0,12}") {
            let Labels(text) = Labels::default().with("name", &value);
            let (mut letters, mut read) = (text.strip_prefix("name=\"").unwrap().chars(), String::new());
            loop {
                match letters.next().unwrap() {
                    '"' => break,
                    '\\' => read.extend(letters.next().map(|next| if next == 'n' { '\n' } else { next })),
                    letter => read.push(letter),
                }
            }
            prop_assert_eq!((read, letters.next(), text.contains('\n')), (value, None, false));
        }
    }
}
