//! What someone on call sees of a dedicated mirror, by keyboard.

use super::*;

const FLOW: &str = "[data-flow]";

#[test]
fn each_page_shows_the_mirror_as_it_is_and_says_when_it_no_longer_knows() {
    let flow = Flow::shared();
    let (live, stuck) = (flow.topic("clicks", 2, &[]), flow.topic("orders", 2, &[]));
    let group = flow.name(HOSTILE);
    // The copy refuses the record with no key, and so never gets the 4 from offset 6 on.
    flow.target.create_topic(&flow.remote(&stuck), 2, &[("cleanup.policy", "compact")]);
    let record = |number| if number == 6 { Record::new("keyless") } else { Record::new("value").with_key("key") };
    flow.source.produce(&stuck, (0..10).map(|number| record(number).in_partition(1)));
    flow.source.produce(&live, numbered(0..1000, 2));
    flow.source.delete_records(&live, 0, 100);
    flow.source.commit(&group, &live, &[(0, 345)]);
    let traffic = Traffic::start(flow.source, &live);
    let settings = flow.settings().with("sync.topic.configs.enabled", false).with("sync.group.offsets.enabled", true);
    let mirror = Tain.mirror(&settings.with(flow.target_key("session.timeout.ms"), 60_000));
    let browser = Browser::start();
    mirror.wait_until_healthy();
    browser.open(&format!("{}/ui", mirror.url()));

    browser.wait_for_text(FLOW, &[&flow.source_alias, "2 topics", "1 blocked", "3 copying", "MirrorSourceConnector"]);
    browser.wait_for_text(".problem", &[&format!("partition {stuck}-1"), "offset 6", "Remedy", "cleanup.policy"]);
    wait_until("a throughput, and a line of several points", || {
        let line = browser.run("return document.querySelector(arguments[0]).getAttribute('d')", ".chart .line");
        let rate = browser.texts("[data-measure=rate] strong")[0].parse::<f64>();
        rate.is_ok_and(|rate| rate > 0.0) && line.as_str().unwrap().matches(',').count() > 2
    });
    browser.wait_for_text("header", &["1 problem", "read-only"]);
    assert_eq!(browser.texts("main button").into_iter().find(|label| label != "Settings"), None);

    go_to(&browser, "2", "Topics");
    browser.wait_for_text(CHOSEN_ROW, &[&format!("1 blocked {stuck} 2 4 "), "offset 6", "cleanup.policy"]);
    browser.press(key::DOWN);
    browser.wait_for_text(".details", &[&flow.remote(&live), "2 copying"]);
    // The chosen row outlives a reload, and the search keeps the focus when it is emptied.
    let place = browser.run("return location.hash", "");
    browser.open(&format!("{}/ui/?reloaded{}", mirror.url(), place.as_str().unwrap()));
    browser.wait_for_text(".row[aria-selected=true]", &[&live]);
    browser.press(&format!("/x{}{}", key::BACKSPACE, flow.remote(&stuck)));
    browser.wait_for_text(".tally", &["1 of 2 topics"]);
    browser.press(&format!("{}k{}", key::ENTER, key::ENTER));
    browser.wait_for_text(".toolbar", &["2 of 4 partitions"]);
    browser.wait_for_text(CHOSEN_ROW, &[&format!("blocked {stuck}-1 6 4 ")]);
    browser.wait_for_text(".details", &["Next to copy 6", "Source ends at 10", "tain seek"]);

    // The groups of other tests on this broker are listed too.
    let go_to_our_group = || {
        go_to(&browser, "4", "Groups");
        browser.wait_for_text("#groups .row", &[]);
        browser.press(&format!("/{}{}", flow.prefix, key::ENTER));
    };
    go_to_our_group();
    browser.wait_for_text("#groups .row", &["exact", &group]);
    browser.wait_for_text("#positions .row", &[&format!("{live}-0 345 {} 245 245 exact", flow.remote(&live))]);
    go_to(&browser, "5", "Workers");
    browser.wait_for_text(".worker", &[&mirror.url(), "leader", "MirrorSourceConnector task 0 running 4", "1 blocked"]);

    let background = || browser.run("return getComputedStyle(document.body).backgroundColor", "");
    let light = background();
    browser.press("t");
    let dark = background();
    browser.open(&format!("{}/ui/?again#topics", mirror.url()));
    assert!(dark != light && background() == dark, "the theme went from {light} to {dark}, and then {}", background());

    traffic.stop();
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    run(tain(&["failover", "--flow", &name, "--topics", &live]).arg(mirror.settings_file())).success();
    browser.wait_for_text(ROWS, &[&format!("failed over {live}"), "tain failback"]);
    go_to_our_group();
    browser.wait_for_text("#groups .row", &["failed over", &group]);
    go_to(&browser, "1", "Flows");
    browser.wait_for_text(".problem[data-tone=mark]", &["failed over", "tain failback"]);
    browser.wait_for_text("header", &["1 problem"]);

    // A frozen worker keeps its connections open, so no request fails.
    mirror.freeze();
    browser.wait_for_text(".stale", &["This data is stale", "does not answer", "s ago"]);
    mirror.kill();
    browser.wait_for_text(".stale", &["This data is stale", "cannot be reached"]);
    browser.wait_for_text(FLOW, &["1 blocked"]);
    assert_eq!(browser.run("return document.title", ""), "Stale · Flows · Tain");
    mirror.start_again();
    wait_until("the warning to go", || browser.texts(".stale").is_empty());
    assert_unharmed(&browser);

    mirror.kill();
    mirror.rewrite_settings(&flow.settings().with("tain.rest.access", "none"));
    mirror.start_again();
    browser.wait_for_text(".stale", &["tain.rest.access"]);
    mirror.http().get("/ui/").expect(403);
}

#[test]
fn a_two_way_topic_is_labelled_in_both_flows_and_one_flow_can_be_chosen() {
    let flow = Flow::shared();
    let (both, one) = (flow.topic("both", 1, &[]), flow.topic("one", 1, &[]));
    let back = format!("{}->{}", flow.target_alias, flow.source_alias);
    let settings = flow
        .settings()
        .with("replication.policy.class", "IdentityReplicationPolicy")
        .with("refresh.topics.interval.seconds", 1)
        .with(format!("{back}.enabled"), true)
        .with(format!("{back}.topics"), &both);
    let mirror = Tain.mirror(&settings);
    let browser = Browser::start();
    mirror.wait_until_healthy();

    browser.open(&format!("{}/ui/#topics", mirror.url()));
    let (there, home) = (&flow.source_alias, &flow.target_alias);
    for name in [format!("{there} → {home}"), format!("{home} → {there}")] {
        browser.wait_for_text(ROWS, &[&both, "two-way", &name]);
    }
    assert!(!browser.wait_for_text(ROWS, &[&one]).contains("two-way"));
    browser.click(&format!("option[value='{back}']"));
    wait_for_eq("the topics of one flow", ["1 topic"], || browser.texts(".tally"));
    assert_unharmed(&browser);
}
