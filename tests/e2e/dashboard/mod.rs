//! The dashboard in headless Chromium, and what other sites can do through that browser.

mod changing;
mod form;
mod front;
mod outages;
mod readiness;
mod scale;
mod watching;

use crate::support::*;

/// Markup, quotes and the characters that matter in an address.
const HOSTILE: &str = r#"<img src=x onerror="alert(1)">&amp;'/?#%"#;

const GREEN: &str = "[data-tone=good]:not([data-silent] *)";
const ROWS: &str = ".grid .rows .row";
const FIRST_ROW: &str = ".grid .rows .row:first-child";
const CHOSEN_ROW: &str = ".grid:focus .row[aria-selected=true]";

/// Presses the digit of a page, and waits for that page.
#[track_caller]
fn go_to(browser: &Browser, digit: &str, title: &str) {
    browser.press(digit);
    browser.wait_for_text("nav [aria-current]", &[title]);
}

/// Visits every page, none of which may show a fault of its own, and ends on the first.
#[track_caller]
fn tour(browser: &Browser, state: &str) {
    for (digit, title) in [("2", "Topics"), ("3", "Partitions"), ("4", "Groups"), ("5", "Workers"), ("1", "Flows")] {
        go_to(browser, digit, title);
        let text = browser.texts("main").concat();
        assert!(!["undefined", "NaN", "[object"].iter().any(|slip| text.contains(slip)), "{title}: {text}");
        browser.screenshot(&format!("{state}-{title}"));
    }
    assert_unharmed(browser);
}

#[track_caller]
fn assert_unharmed(browser: &Browser) {
    assert_eq!(browser.texts("img:not(h1 img)"), [""; 0], "a name became markup");
    assert_eq!(browser.faults(), [""; 0]);
}
