//! Changes made in the dashboard, and those that another site tries through the same browser.

use serde_json::json;

use super::*;

const POST_A_FORM: &str = "const form = document.body.appendChild(document.createElement('form'));
    Object.assign(form, {method: 'POST', action: arguments[0]}).submit()";

/// Clicks a connector's button, and confirms by keyboard.
#[track_caller]
fn act(browser: &Browser, verb: &str) {
    browser.click(&format!("main button[aria-label^={verb}]"));
    browser.wait_for_text("dialog[open]", &[verb]);
    browser.press(key::ENTER);
}

#[test]
fn a_connector_is_made_and_managed_behind_a_proxy_https_and_a_password() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let authority = format!("127.0.0.1:{}", free_port());
    let settings = steady_worker_settings(flow.target)
        .with("listeners", format!("https://{authority}"))
        .with("listeners.https.ssl.keystore.type", "PEM")
        .with("listeners.https.ssl.keystore.location", pki::path("broker.pem"))
        .with("tain.rest.auth.file", scratch_file("users.properties", "ada=hunter2").display());
    let worker = Tain.worker_with(&settings, |_| {});
    let stranger = Http::new(format!("https://{authority}")).with_tls(&pki::path("ca.crt"), None);
    let api = stranger.clone().with_login("ada", "hunter2");
    let browser = Browser::start();
    wait_for("a leader", || api.poll("/tain/v1/cluster").filter(|cluster| cluster["leader"].is_string()));
    stranger.get("/ui/").expect(401);
    let port = front::start(stranger);
    let proxied = format!("front.test:{port}{}", front::PREFIX);

    browser.open(&format!("http://ada:hunter2@{proxied}/ui"));
    browser.wait_for_text("main", &["No connector"]);
    browser.click("header button");
    browser.wait_for_text("dialog[open]", &["New flow"]);
    let (source, target) = (flow.source.bootstrap(), flow.target.bootstrap());
    let more = format!("replication.factor=1\noffset-syncs.topic.replication.factor=1\ntasks.max={HOSTILE}");
    let fields = [
        HOSTILE,
        "S",
        "",
        &source,
        "",
        &flow.target_alias,
        &target,
        "",
        &topic,
        "",
        "",
        &more.replace('\n', key::ENTER),
    ];
    browser.press(&fields.join(key::TAB));
    browser.click("dialog [type=submit]");
    browser.wait_for_text("label:has(textarea) .fault", &["tasks.max", HOSTILE]);
    browser.wait_for_text("label:has([name='source.cluster.alias']) .fault", &["source.cluster.alias"]);
    assert_unharmed(&browser);
    assert_eq!(api.get("/connectors").expect(200), json!([]));

    browser.run("const area = document.querySelector('textarea'); area.focus(); area.select()", "");
    browser.press(&json!({"name": HOSTILE, "config": {"heartbeats.replication.enabled": false}}).to_string());
    browser.click("[name='source.cluster.alias']");
    browser.press(&format!("{}{}", flow.source_alias, key::ENTER));
    browser.wait_for_text("tbody tr", &[&format!("{HOSTILE} source running 1 running")]);
    flow.assert_mirrored(&topic);

    act(&browser, "Pause");
    browser.wait_for_text("tbody tr", &["paused 1 paused"]);
    flow.source.produce(&topic, numbered(10..17, 1));
    wait_for_eq("the lag of a paused connector", ["7"], || browser.texts("[data-measure=lag] strong"));
    // The focus is back on the same button, which now resumes.
    browser.press(key::ENTER);
    browser.wait_for_text("dialog[open]", &["Resume", HOSTILE]);
    browser.press(key::ENTER);
    flow.assert_mirrored(&topic);
    act(&browser, "Restart");
    worker.wait_for_log(&["POST /connectors/%3Cimg", "/restart: 202"]);

    browser.open(&format!("https://ada:hunter2@{authority}/ui#workers"));
    act(&browser, "Restart");
    worker.wait_for_log(&["POST /connectors/%3Cimg", "/tasks/0/restart: 204"]);
    assert_unharmed(&browser);
    let markup = "try { document.body.innerHTML = '<p>' } catch (error) { return error.name }";
    assert_eq!(browser.run(markup, ""), "TypeError", "the policy allows markup");

    // The browser now remembers the password for both addresses.
    let connector = browser.run("return encodeURIComponent(arguments[0])", HOSTILE);
    for base in [format!("http://{proxied}"), api.url().to_owned()] {
        browser.open(&format!("http://other.test:{port}/"));
        browser.run(POST_A_FORM, &format!("{base}/connectors/{}/restart", connector.as_str().unwrap()));
        browser.wait_for_text("body", &["403", "A page from http://other.test"]);
    }
    assert_eq!(worker.log_lines(&["/restart: 20"]).len(), 2);
}

#[test]
fn no_route_takes_a_write_from_another_site_or_a_rebound_name() {
    let admin = format!("http://127.0.0.1:{}", free_port());
    let worker = Tain.worker(&steady_worker_settings(shared::b()).with("admin.listeners", &admin));
    let from_elsewhere = [("Origin", "https://other.test"), ("Sec-Fetch-Site", "cross-site")];
    let rebound = [("Origin", "http://other.test:8083"), ("Host", "other.test:8083")];
    for http in [worker.http(), Http::new(admin)] {
        let document = http.get("/tain/v1/openapi.json").expect(200);
        let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, operations)| {
            operations.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path))
        });
        let writes: Vec<_> = routes.filter(|(method, _)| method != "GET").collect();
        assert!(!writes.is_empty());
        for (method, path) in writes {
            for headers in [from_elsewhere, rebound] {
                let refusal = http.try_send(&method, path, &headers, "{}").unwrap().expect(403);
                assert!(refusal.to_string().contains("other.test"), "{method} {path}: {refusal}");
            }
        }
    }

    let (port, mut command) = (free_port(), tain(&["lag-exporter"]));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/config/lag-exporter.properties"));
    command
        .envs(["SOURCE", "TARGET"].map(|side| (format!("{side}_CLUSTER_BOOTSTRAP_SERVERS"), shared::b().bootstrap())));
    command.env("SERVER_ADDRESS", "127.0.0.1").env("SERVER_PORT", port.to_string());
    let exporter = Process::start("the lag exporter", command);
    exporter.wait_for_log(&["listens on"]);
    let http = Http::new(format!("http://127.0.0.1:{port}"));
    http.try_send("POST", "/source-consumer/restart", &from_elsewhere, "").unwrap().expect(403);
}
