//! The tables at 10,000 partitions.

use serde_json::json;

use super::*;

/// Real partitions cost the brokers far more than they cost Tain, so many flows copy one topic.
const FLOWS: usize = 40;
const PARTITIONS: usize = 250;

#[test]
fn ten_thousand_partitions_are_searched_sorted_and_walked_with_few_rows_drawn() {
    let flow = Flow::shared();
    let topic = flow.topic("wide", PARTITIONS, &[]);
    flow.source.produce(&topic, (0..3).map(|_| Record::new("behind").in_partition(123)));
    let worker = Tain.worker(&steady_worker_settings(flow.target));
    let browser = Browser::start();
    for number in 0..FLOWS {
        let config =
            flow.source_connector(json!({"source.cluster.alias": format!("{}x{number:02}", flow.source_alias)}));
        let connector = json!({"name": format!("c{number:02}"), "config": config, "initial_state": "STOPPED"});
        wait_for_eq("a connector to be created", 201, || worker.http().post("/connectors", &connector).status);
    }

    browser.open(&format!("{}/ui/#partitions", worker.url()));
    browser.wait_for_text(".tally", &["10,000 partitions"]);
    let assert_few_rows = || assert!((20..80).contains(&browser.texts(ROWS).len()), "{:?}", browser.texts(ROWS));
    assert_few_rows();
    browser.press(&format!("/{}{}", key::ENTER, key::END));
    browser.wait_for_text(CHOSEN_ROW, &[&format!("{topic}-249"), "x39"]);
    assert_few_rows();
    let is_in_sight = "const {left, top} = document.querySelector(arguments[0]).getBoundingClientRect();
        return document.elementFromPoint(left + 9, top + 9).closest(arguments[0]) !== null";
    assert_eq!(browser.run(is_in_sight, CHOSEN_ROW), true);

    browser.press("/x17");
    browser.wait_for_text(".tally", &["250 of 10,000 partitions"]);
    browser.click(".head > :nth-child(5) button");
    browser.wait_for_text("[aria-sort=descending]", &["Lag"]);
    browser.wait_for_text(FIRST_ROW, &[&format!("{topic}-123"), "x17", " 3 "]);
    browser.press(&format!("/{}", key::ESCAPE));
    wait_for_eq("the search to be cleared", ["10,000 partitions"], || browser.texts(".tally"));

    // Among them all, a flow whose source is dead says so, and claims no lag of zero.
    let dead = json!({"source.cluster.alias": "dead", "source.cluster.bootstrap.servers": format!("127.0.0.1:{}", free_port())});
    worker.http().put("/connectors/dead/config", &flow.source_connector(dead)).expect(201);
    browser.open(&format!("{}/ui/#flows", worker.url()));
    browser.wait_for_text("[data-flow^=dead]", &["Lag –", "dead cannot be read"]);
    assert_unharmed(&browser);

    // The shared broker would carry these partitions through every later test.
    drop(worker);
    flow.source.delete_topic(&topic);
}
