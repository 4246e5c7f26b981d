//! Reads `requests.txt`, whose head explains the format.

use super::likeness::Likeness;

pub enum Step {
    Await { connector: String, states: Vec<String> },
    Request(Request),
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub body: String,
    pub content_type: String,
    pub status: u16,
    /// Set where Java answers otherwise.
    pub java_status: Option<u16>,
    pub likeness: Likeness,
    pub text: String,
    pub repeat_until_text: bool,
}

/// Each step with its line number.
pub fn parse(table: &str) -> Vec<(usize, Step)> {
    let mut lines = (1..).zip(table.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut steps = Vec::new();
    while let Some((number, line)) = lines.next() {
        let step = match line.strip_prefix("await ") {
            Some(rest) => {
                let mut words = rest.split(' ').map(str::to_owned);
                Step::Await { connector: words.next().expect("a connector"), states: words.collect() }
            }
            None => Step::Request(request(line, lines.next().expect("an expectation").1)),
        };
        steps.push((number, step));
    }
    steps
}

fn request(line: &str, expectation: &str) -> Request {
    let mut parts = line.splitn(3, ' ').map(str::to_owned);
    let (words, text) = expectation.split_once('"').unwrap_or((expectation, "\""));
    let mut words = words.split_whitespace();
    let mut request = Request {
        method: parts.next().expect("a method"),
        path: parts.next().expect("a path"),
        body: parts.next().unwrap_or_default(),
        content_type: "application/json".to_owned(),
        status: words.next().and_then(|status| status.parse().ok()).expect("a status"),
        java_status: None,
        likeness: Likeness::Shape,
        text: text.strip_suffix('"').expect("a closing quote").to_owned(),
        repeat_until_text: false,
    };
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("equal", _) => request.likeness = Likeness::Equal,
            ("covers", _) => request.likeness = Likeness::Covers,
            ("settings", _) => request.likeness = Likeness::Settings,
            ("soon", _) => request.repeat_until_text = true,
            ("java", status) => request.java_status = Some(status.parse().expect("Java's status")),
            ("as", content_type) => request.content_type = content_type.to_owned(),
            _ => panic!("{word} means nothing, under {line}"),
        }
    }
    request
}
