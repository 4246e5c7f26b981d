//! The listeners' settings and limits, the loggers, and the OpenAPI document.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::{assert_refused, in_repository, leader};
use crate::support::*;

fn settings() -> Properties {
    steady_worker_settings(shared::b())
}

#[test]
fn cors_and_extra_headers_apply_to_the_main_listeners_and_admin_has_its_own() {
    let (first, second, admin) = (free_port(), free_port(), free_port());
    let url = |port| format!("http://127.0.0.1:{port}");
    let worker = Tain.worker(
        &settings()
            .with("listeners", format!("{}, {}", url(first), url(second)))
            .with("admin.listeners", url(admin))
            .with("rest.advertised.host.name", "localhost")
            .with("rest.advertised.port", second)
            .with("access.control.allow.origin", "https://*.example.com")
            .with("access.control.allow.methods", "GET,put")
            .with(
                "response.http.headers.config",
                r#"add X-Frame-Options: DENY, "set Cache-Control: no-cache, no-store""#,
            ),
    );
    let (main, admin) = (Http::new(url(second)), Http::new(url(admin)));
    assert_eq!(worker.http().get("/tain/v1/cluster").expect(200)["worker_id"], format!("localhost:{second}"));

    let from = |http: &Http, method, path, origin| {
        http.try_send(method, path, &[("Origin", origin), ("Access-Control-Request-Method", "PUT")], "").unwrap()
    };
    let page = "https://ui.example.com";
    let preflight = from(&main, "OPTIONS", "/connectors/m/config", page);
    assert_eq!((preflight.status, preflight.header("Access-Control-Allow-Methods")), (200, Some("GET,PUT")));
    let error = from(&main, "GET", "/admin/loggers", page);
    assert_refused(&error, 404, "Not Found");
    assert_eq!(error.header("Access-Control-Allow-Origin"), Some(page));
    assert_eq!(error.header("X-Frame-Options"), Some("DENY"));
    assert_eq!(error.header("Cache-Control"), Some("no-cache, no-store"));
    assert_eq!(from(&main, "GET", "/", "https://example.org").header("Access-Control-Allow-Origin"), None);

    let loggers = from(&admin, "GET", "/admin/loggers", page);
    assert_eq!(loggers.expect(200)["root"]["level"], "INFO");
    assert_eq!((loggers.header("Access-Control-Allow-Origin"), loggers.header("X-Frame-Options")), (None, None));
    admin.get("/connectors").expect(404);
}

#[test]
fn an_empty_list_of_admin_listeners_turns_admin_off() {
    Tain.worker(&settings().with("admin.listeners", "")).http().get("/admin/loggers").expect(404);
}

#[test]
fn a_logger_really_changes_what_is_logged() {
    let worker = leader(&settings());
    let http = worker.http();
    let set = |level: &str| http.put("/admin/loggers/tain_rest_api", &json!({"level": level})).expect(200);
    http.get("/connectors/before").expect(404);
    set("debug");
    http.get("/connectors/during").expect(404);
    set("INFO");
    http.get("/connectors/after").expect(404);
    http.delete("/connectors/last").expect(404);

    worker.wait_for_log(&["DELETE /connectors/last"]);
    let reads = worker.log_lines(&["GET /connectors/"]);
    assert!(reads.len() == 1 && reads[0].contains("during"), "{reads:?}");
    assert!(http.get("/admin/loggers").expect(200)["tain_rest_api"]["last_modified"].is_u64());
}

#[test]
fn a_request_past_a_limit_is_refused_and_the_worker_goes_on() {
    let worker = leader(&settings().with("config.storage.max.message.bytes", 1 << 20));
    let http = worker.http();
    let send = |method, path, body: Vec<u8>| {
        http.try_send(method, path, &[("Content-Type", "application/json")], body).unwrap()
    };
    let config = |size| {
        let keys = json!({
            "connector.class": "MirrorHeartbeatConnector",
            "source.cluster.alias": "A",
            "target.cluster.alias": "B",
            "target.cluster.bootstrap.servers": shared::b().bootstrap(),
            "padding": "x".repeat(size),
        });
        keys.to_string().into_bytes()
    };
    assert_refused(&send("PUT", "/connectors/m/config", config(4 << 20)), 413, "4194304 bytes");
    let too_large_for_kafka = send("PUT", "/connectors/m/config", config(2 << 20));
    assert_refused(&too_large_for_kafka, 400, "max.request.size");
    let nested = format!(r#"{{"offsets":[{{"partition":{}"#, r#"{"a":"#.repeat(100_000));
    assert_refused(&send("PATCH", "/connectors/m/offsets", nested.into()), 400, "recursion limit");
    assert_refused(&send("POST", "/connectors", b"{\"name\":\"\xe9\"}".into()), 400, "utf-8");
    assert_refused(&http.get("/connectors/%E9"), 400, "UTF-8");
    assert_eq!(http.get("/connectors").expect(200), json!([]));
}

#[test]
fn connections_are_capped_and_do_not_hold_up_a_shutdown() {
    // The other tests of this process need files too.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let worker = Tain.worker(&settings());
    let connect = || TcpStream::connect(("127.0.0.1", worker.port())).unwrap();
    let mut idle: Vec<_> = (0..=512).map(|_| connect()).collect();
    worker.wait_for_log(&["512 connections open"]);
    idle.truncate(2);
    worker.wait_until_healthy();

    idle[0].write_all(b"POST /connectors HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{").unwrap();
    assert_eq!(worker.terminate(), 0);
    assert_eq!(idle[1].read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_caller_that_goes_quiet_is_dropped() {
    let worker = Tain.worker(&settings());
    let openings = [
        ("", ""),
        ("GET /health HTTP/1.1\r\nHost: x\r\n\r\n", "HTTP/1.1 200"),
        ("POST /connectors HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", "HTTP/1.1 408"),
    ];
    let callers = openings.map(|(opening, answer)| {
        let mut caller = TcpStream::connect(("127.0.0.1", worker.port())).unwrap();
        caller.write_all(opening.as_bytes()).unwrap();
        caller.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        (caller, answer)
    });
    for (caller, answer) in callers {
        let received = io::read_to_string(caller).expect("the worker closes the connection");
        assert!(received.starts_with(answer), "{received}");
    }
}

#[test]
fn a_bad_listener_setting_is_refused_with_its_line() {
    for (key, value, cause) in [
        ("listeners", "localhost:8083", "protocol://host:port"),
        ("listeners", "", "at least one listener"),
        ("admin.listeners", "ftp://127.0.0.1:0", "http or https"),
        ("rest.advertised.port", "80830", "at most 65535"),
        ("rest.advertised.host.name", "http://host", "not a host name"),
        ("response.http.headers.config", "put X: 1", "must start with set"),
        ("rest.extension.classes", "com.example.Audit", "not built in"),
        ("tain.rest.access", "write", "full, read, none"),
    ] {
        let worker = Tain.worker_with(&settings().with(key, value), |_| {});
        assert_eq!(worker.wait(), 2, "{key}={value}");
        assert_eq!(worker.log_lines(&["settings.properties:", key, cause]).len(), 1, "{}", worker.log());
    }
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", taken.local_addr().unwrap());
    let worker = Tain.worker_with(&settings().with("listeners", &url), |_| {});
    assert_eq!(worker.wait(), 1);
    worker.wait_for_log(&["cannot listen on", &url, "another process"]);
}

#[test]
fn the_openapi_document_and_the_manual_list_the_same_routes() {
    let document = Tain.worker(&settings()).http().get("/tain/v1/openapi.json").expect(200);
    let mut served = vec!["GET /tain/v1/openapi.json".to_owned()];
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            assert_eq!(parameters.filter(|it| it["in"] == "path").count(), path.matches('{').count(), "{path}");
            served.push(format!("{} {path}", method.to_uppercase()));
        }
    }
    let pages = ["routes", "orders"].map(|page| in_repository(&format!("docs/reference/{page}.md")));
    let manual = pages.map(|page| fs::read_to_string(page).unwrap()).concat();
    let first_cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let mut described: Vec<_> = first_cells.filter(|cell| cell.contains(" /")).collect();
    served.sort();
    described.sort();
    assert_eq!(served, described);
}
