//! Lag and metrics of `tain mirror`, where one listener serves several flows.

use super::*;

const NAME: &str = "MirrorSourceConnector";

#[test]
fn one_scrape_covers_every_flow_even_with_the_api_off() {
    let flow = Flow::shared();
    let (there, back) = (flow.topic("orders", 1, &[]), flow.name("replies"));
    flow.target.create_topic(&back, 1, &[]);
    flow.source.produce(&there, numbered(0..5, 1));
    flow.target.produce(&back, numbered(0..2, 1));
    let (source, target) = (&flow.source_alias, &flow.target_alias);
    let settings = flow.settings().with(format!("{target}->{source}.enabled"), true);
    let mirror = Tain.mirror_with(&settings, |command| {
        command.args(["--log-format", "json"]);
    });
    wait_for_lag(&Http::new(format!("{}/flows/{source}/{target}", mirror.url())), NAME, &there, &[[5, 5, 0]]);
    wait_for_lag(&Http::new(format!("{}/flows/{target}/{source}", mirror.url())), NAME, &back, &[[2, 2, 0]]);
    let table = eventually("both flows in `tain lag`", || {
        let found = run(&tain(&["lag", "--url", &mirror.url()]));
        if found.code == 0 { Ok(found.stdout) } else { Err(found.stdout) }
    });
    assert!(table.contains(&there) && table.contains(&back), "{table}");
    assert_eq!(mirror.http().send("POST", "/source-consumer/restart", None).expect(200)["TYPE"], "Source");
    assert_eq!(mirror.http().send("POST", &format!("/connectors/{NAME}/restart"), None).status, 403);
    assert_eq!(mirror.terminate(), 0);
    let log = mirror.log();
    let is_an_event = |line: &str| serde_json::from_str::<Value>(line).is_ok_and(|event| event["message"].is_string());
    assert!(log.lines().count() > 3 && log.lines().all(is_an_event), "{log}");
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let spans = Vec::from_iter(events.flat_map(|event| event["spans"].as_array().cloned().unwrap_or_default()));
    assert!(spans.iter().any(|span| span["flow"] == format!("{source}->{target}")), "{log}");
    assert!(spans.iter().any(|span| span["name"] == "connector" && span["connector"] == NAME), "{log}");

    // Retention overtakes the mirror while it is down.
    flow.source.produce(&there, numbered(5..12, 1));
    flow.source.delete_records(&there, 0, 8);
    mirror.rewrite_settings(&settings.with("tain.rest.access", "none"));
    mirror.start_again();
    mirror.wait_until_healthy();
    let http = mirror.http();
    let page = eventually("the metrics of both flows", || {
        let page = http.get("/metrics").text;
        let positions = [&there, &back].map(|topic| samples(&page, "mirrormaker_currentoffset", &[topic]));
        if positions == [[12.0], [2.0]] { Ok(page) } else { Err(format!("{positions:?}")) }
    });
    assert_well_formed(&page);
    assert_eq!(samples(&page, "tain_records_lost_total", &[&format!("sourcecluster=\"{source}\"")]), [3.0]);
    assert_eq!(samples(&page, "tain_problems", &["data_lost", &format!("flow=\"{source}->{target}\"")]), [1.0]);
    assert_eq!(samples(&page, "tain_raft_role", &["role=\"leader\""]), [1.0; 2]);
    let of_one_flow = http.get(&format!("/flows/{target}/{source}/metrics")).text;
    assert!(of_one_flow.contains(&back) && !of_one_flow.contains(&there));
    let statuses =
        ["/actuator/prometheus", "/actuator/health", "/lag", "/tain/v1/lag"].map(|path| http.get(path).status);
    assert_eq!(statuses, [200, 200, 403, 403]);
}
