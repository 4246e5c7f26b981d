//! Headless Chromium, driven through WebDriver as a user would drive it.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Http, Process, eventually, free_port, scratch_dir, wait_for};

/// WebDriver's names for keys that type no character.
pub mod key {
    pub const BACKSPACE: &str = "\u{e003}";
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const END: &str = "\u{e010}";
    pub const DOWN: &str = "\u{e015}";
}

const FLAGS: [&str; 12] = [
    "--headless",
    "--window-size=1400,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // The rig's own authority signs the listeners' certificates.
    "--ignore-certificate-errors",
    // A name under `.test` is another site on loopback, and no other name exists.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// One window with a profile of its own. Elements go by CSS selector.
pub struct Browser {
    session: Http,
    _driver: Process,
    _chromium: Process,
}

impl Browser {
    /// The rig starts Chromium itself, since one that the driver started would outlive a killed test.
    pub fn start() -> Self {
        let (debug_port, driver_port, home) = (free_port(), free_port(), scratch_dir("browser"));
        let mut chromium = Command::new("chromium");
        chromium.args(FLAGS).arg(format!("--remote-debugging-port={debug_port}")).env("HOME", &home);
        chromium.arg(format!("--user-data-dir={}", home.display())).arg("about:blank");
        // It refuses to start as root otherwise.
        chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut driver = Command::new("chromedriver");
        driver.arg(format!("--port={driver_port}"));
        let (chromium, driver) = (Process::start("Chromium", chromium), Process::start("ChromeDriver", driver));

        let at = |port| Http::new(format!("http://127.0.0.1:{port}"));
        for (process, port, path) in [(&chromium, debug_port, "/json/version"), (&driver, driver_port, "/status")] {
            wait_for("the browser to start", || {
                process.assert_running();
                at(port).poll(path)
            });
        }
        let wishes = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"debuggerAddress": format!("127.0.0.1:{debug_port}")},
            "goog:loggingPrefs": {"browser": "SEVERE"},
            "timeouts": {"script": null},
        }}});
        let created = at(driver_port).post("/session", &wishes).expect(200);
        let id = created["value"]["sessionId"].as_str().expect("a session's id");
        let session = Http::new(format!("http://127.0.0.1:{driver_port}/session/{id}"));
        Self { session, _driver: driver, _chromium: chromium }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    /// Runs the body of a function in the page, with `argument` as `arguments[0]`, and waits for what it returns.
    #[track_caller]
    pub fn run(&self, script: &str, argument: &str) -> Value {
        self.command("/execute/sync", json!({"script": script, "args": [argument]}))
    }

    /// The text of each match, with every run of white space as one blank.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = r"return [...document.querySelectorAll(arguments[0])]
            .map((element) => (element.innerText ?? '').replace(/\s+/g, ' ').trim())";
        serde_json::from_value(self.run(script, selector)).expect("a list of texts")
    }

    /// Waits for a match whose text holds every one of `parts`, and returns that text.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, parts: &[&str]) -> String {
        eventually(&format!("{selector} to show {parts:?}"), || {
            let found = self.texts(selector).into_iter().find(|text| parts.iter().all(|part| text.contains(part)));
            found.ok_or_else(|| format!("the page reads {:?}, with faults {:?}", self.texts("body"), self.faults()))
        })
    }

    /// Waits until the first match can be clicked.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        eventually(&format!("a click on {selector}"), || {
            let found = self.try_command("/element", json!({"using": "css selector", "value": selector}))?;
            let id = found.as_object().and_then(|reference| reference.values().next()?.as_str()).unwrap_or_default();
            self.try_command(&format!("/element/{id}/click"), json!({}))
        });
    }

    /// Presses each character's key in turn, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        self.command(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    /// With `TAIN_SCREENSHOTS` set to a directory, saves what the window shows there, at a desktop's width and a phone's.
    pub fn screenshot(&self, name: &str) {
        let Some(directory) = std::env::var_os("TAIN_SCREENSHOTS") else { return };
        let devtools = |cmd: &str, params| self.command("/goog/cdp/execute", json!({"cmd": cmd, "params": params}));
        for (width, height) in [(1280, 900), (390, 1300)] {
            let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
            devtools("Emulation.setDeviceMetricsOverride", metrics);
            self.run("return new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))", "");
            let encoded = devtools("Page.captureScreenshot", json!({}));
            let image = openssl::base64::decode_block(encoded["data"].as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&directory).join(format!("{name}-{width}.png")), image).unwrap();
        }
        devtools("Emulation.clearDeviceMetricsOverride", json!({}));
    }

    /// Uncaught errors and breaches of the content security policy, since the last call.
    pub fn faults(&self) -> Vec<String> {
        let log = self.command("/se/log", json!({"type": "browser"}));
        let faults = log.as_array().into_iter().flatten().filter(|entry| entry["source"] != "network");
        faults.map(|entry| entry["message"].to_string()).collect()
    }

    #[track_caller]
    fn command(&self, path: &str, parameters: Value) -> Value {
        match self.try_command(path, parameters) {
            Ok(value) => value,
            Err(error) => panic!("the browser failed at {path}: {error}"),
        }
    }

    fn try_command(&self, path: &str, parameters: Value) -> Result<Value, String> {
        let reply = self.session.post(path, &parameters);
        let value = reply.json()["value"].take();
        if reply.status == 200 { Ok(value) } else { Err(value["message"].to_string()) }
    }
}
