//! Readiness on the page, and a disaster and the way back in Chromium alone.

use serde_json::Value;

use super::*;
use crate::operator::{brisk, map_topic};

const MARK: &str = r#"{"mark":"flow"}"#;
const OFFSET_FETCH: i16 = 9;

/// A failover reads a group's commits on the target before it moves the group, and now waits for them.
fn hold_up_after_the_mark(target: &Proxy) {
    let mut is_marked = false;
    target.intercept(move |exchange| {
        is_marked |= exchange.request.windows(MARK.len()).any(|window| window == MARK.as_bytes());
        if is_marked && exchange.api_key == OFFSET_FETCH { Verdict::Swallow } else { Verdict::Deliver }
    });
}

/// Waits until the route gives `verdict`, and the page has the route's very headline.
#[track_caller]
fn agree(browser: &Browser, mirror: &Worker, verdict: &str) -> Value {
    eventually(&format!("the route and the page to say {verdict}"), || {
        let shown = browser.texts(&format!("[data-verdict={verdict}] .headline"));
        if shown.is_empty() {
            return Err(format!("the page reads {:?}", browser.texts("main")));
        }
        let routed = mirror.http().poll("/tain/v1/ready").unwrap_or_default()["flows"][0].clone();
        let agrees = routed["verdict"] == verdict && routed["headline"] == shown[0];
        if agrees { Ok(routed) } else { Err(format!("the page says {shown:?}, and the route {routed}")) }
    })
}

/// Opens the dialog of an order, and waits for its dry run.
#[track_caller]
fn rehearse(browser: &Browser, command: &str, expected: &[&str]) {
    browser.click(&format!("[data-order={command}]"));
    browser.wait_for_text("dialog[open] .report", expected);
}

#[track_caller]
fn send(browser: &Browser, flow_name: &str) {
    browser.click("[name=confirm]");
    browser.press(&flow_name[..3]);
    assert_eq!(browser.texts("dialog [type=submit]:disabled").len(), 1, "a part of the name will do");
    browser.press(&format!("{}{}", &flow_name[3..], key::ENTER));
}

#[track_caller]
fn confirm(browser: &Browser, flow_name: &str, expected: &[&str]) {
    send(browser, flow_name);
    browser.wait_for_text("dialog[open] form:not(:has(input)) .report[data-state=done]", expected);
    browser.press(key::ESCAPE);
}

#[test]
fn the_page_agrees_with_the_route_and_drives_a_disaster_and_the_way_back_though_a_worker_dies_midway() {
    let source = Cluster::start();
    let (flow, target) = (Flow::between(&source, shared::b()), shared::b());
    let (topic, sound, ahead) = (flow.topic("orders", 1, &[]), flow.name("sound"), flow.name("ahead"));
    let (copy, name) = (flow.remote(&topic), format!("{}->{}", flow.source_alias, flow.target_alias));
    source.produce(&topic, numbered(0..20, 1));
    source.commit(&sound, &topic, &[(0, 8)]);
    let proxy = Proxy::to_cluster(target);
    let settings =
        brisk(&flow).with("tain.rest.access", "full").with(flow.target_key("bootstrap.servers"), proxy.bootstrap());
    let [mirror, survivor] = [(); 2].map(|()| Tain.mirror(&settings));
    let browser = Browser::start();
    flow.assert_mirrored(&topic);
    target.commit(&ahead, &copy, &[(0, 9)]);
    source.commit(&ahead, &topic, &[(0, 4)]);

    browser.open(&format!("{}/ui", mirror.url()));
    browser.wait_for_text(".headline", &[&format!("NOT READY: group {ahead}")]);
    let routed = agree(&browser, &mirror, "not_ready");
    let remedy = routed["findings"][0]["remedy"].as_str().unwrap().replace('`', "");
    browser.wait_for_text(".findings .problem", &[&ahead, "ahead on target", &remedy]);
    go_to(&browser, "4", "Groups");
    browser.wait_for_text(ROWS, &[&format!("not ready {ahead}")]);
    browser.wait_for_text(ROWS, &[&format!("exact {sound}")]);
    source.commit(&ahead, &topic, &[(0, 12)]);
    go_to(&browser, "1", "Flows");
    agree(&browser, &mirror, "ready");

    rehearse(&browser, "drill", &[&sound, "would move"]);
    confirm(&browser, &name, &[&sound, "moved"]);
    assert_eq!(target.committed(&format!("drill-{sound}"), &copy), [Some(8)]);

    source.broker(0).freeze();
    agree(&browser, &mirror, "source_down");
    browser.wait_for_text(".loss", &["was last known complete"]);
    assert_eq!(browser.texts(GREEN), [""; 0]);
    for (digit, title, row) in [("2", "Topics", &topic), ("4", "Groups", &sound)] {
        go_to(&browser, digit, title);
        browser.wait_for_text(".row[data-old]", &[row]);
        browser.wait_for_text(".notice", &[&flow.source_alias]);
        assert_eq!(browser.texts(GREEN), [""; 0], "on {title}");
    }
    tour(&browser, "frozen-source");

    // A dead broker refuses at once, which keeps the rest short.
    source.broker(0).kill();
    rehearse(&browser, "failover", &[&sound, "would move", "stored commits"]);
    let orders = mirror.http().get("/tain/v1/orders").expect(200);
    let is_harmless = |order: &Value| order["command"] == "drill" || order["options"]["dry_run"] == true;
    assert!(orders["orders"].as_array().unwrap().iter().all(is_harmless), "{orders}");
    hold_up_after_the_mark(&proxy);
    send(&browser, &name);
    target.read_until(&map_topic(&flow), "the mark", |records| records.iter().any(|it| it.key_text() == MARK));
    mirror.kill();
    proxy.heal();
    proxy.close_connections();
    browser.wait_for_text("dialog[open]", &["cannot be reached"]);
    browser.screenshot("worker-killed");
    assert_eq!(target.committed(&sound, &copy), [None], "the order was not cut short");

    let mirror = survivor;
    browser.open(&format!("{}/ui", mirror.url()));
    browser.wait_for_text(".order", &["failover", "abandoned"]);
    browser.wait_for_text(".readiness[data-tone=bad]", &["FAILED OVER IN PART: 0 groups moved", "2 groups not"]);
    browser.screenshot("abandoned");
    browser.click(".order [data-order=again]");
    browser.wait_for_text("dialog[open] .report", &[&sound, "would move"]);
    confirm(&browser, &name, &[&sound, "moved"]);
    assert_eq!(target.committed(&sound, &copy), [Some(8)]);
    browser.wait_for_text(".order", &["failover", "done", "127.0.0.1"]);
    target.produce(&copy, numbered(20..30, 1));
    target.commit(&sound, &copy, &[(0, 25)]);

    source.start_broker(0);
    wait_until("the source to answer", || {
        let findings = mirror.http().poll("/tain/v1/ready").unwrap_or_default()["flows"][0]["findings"].clone();
        findings.as_array().is_some_and(|all| all.iter().all(|finding| finding["kind"] != "source_down"))
    });
    rehearse(&browser, "failback", &["Would restore", "10 records"]);
    confirm(&browser, &name, &["Restored", "10 records"]);
    assert_eq!(source.committed(&sound, &topic), [Some(25)]);
    browser.wait_for_text(".headline", &["READY: a failover would move 2 groups"]);
    assert_unharmed(&browser);
}
