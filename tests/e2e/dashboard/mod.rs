//! The dashboard in headless Chromium, and what other sites can do through that browser.

mod changing;
mod front;
mod readiness;
mod scale;
mod watching;

use crate::support::*;

/// Markup, quotes and the characters that matter in an address.
const HOSTILE: &str = r#"<img src=x onerror="alert(1)">&amp;'/?#%"#;

const ROWS: &str = ".grid .rows .row";
const FIRST_ROW: &str = ".grid .rows .row:first-child";
const CHOSEN_ROW: &str = ".grid:focus .row[aria-selected=true]";

/// Presses the digit of a page, and waits for that page.
#[track_caller]
fn go_to(browser: &Browser, digit: &str, title: &str) {
    browser.press(digit);
    browser.wait_for_text("nav [aria-current]", &[title]);
}

#[track_caller]
fn assert_unharmed(browser: &Browser) {
    assert_eq!(browser.texts("img:not(h1 img)"), [""; 0], "a name became markup");
    assert_eq!(browser.faults(), [""; 0]);
}
