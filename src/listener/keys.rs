//! The worker keys that set up the REST listeners.

use tain_connector::config::{ConfigDef, Importance, Setting};

pub const LISTENERS: Setting<Vec<String>> = Setting::new(
    "listeners",
    "http://:8083",
    "Where the REST API and the calls between workers are served, as `http://host:port` or `https://host:port`. \
     An empty host means every interface. While this, the advertised address, a password and \
     `tain.rest.access` are all unset, other hosts get only `/health`, `/metrics` and the calls between workers. In \
     dedicated mode, leaving this unset also lets a taken port 8083 give way to the next free one.",
)
.importance(Importance::Medium);

pub const ADVERTISED_HOST: Setting<String> = Setting::optional(
    "rest.advertised.host.name",
    "The host at which other workers reach this one. Unset, it is the listener's host, or else the address that \
     this machine's name resolves to.",
);

pub const ADVERTISED_PORT: Setting<i32> = Setting::optional(
    "rest.advertised.port",
    "The port at which other workers reach this one. Unset, it is the listener's port.",
)
.at_least(1);

pub const ADVERTISED_LISTENER: Setting<String> = Setting::optional(
    "rest.advertised.listener",
    "The protocol with which other workers reach this one. Unset, it is `http` if any listener is.",
)
.one_of(&["http", "https"]);

pub const ADMIN_LISTENERS: Setting<Vec<String>> = Setting::optional(
    "admin.listeners",
    "Serves `/admin` on these listeners alone, with no password, CORS or extra headers. Unset, it is on the main \
     listeners. Empty turns it off.",
);

pub const METRICS_LISTENERS: Setting<Vec<String>> = Setting::optional(
    "tain.metrics.listeners",
    "Also serves `/metrics` and `/health` on these listeners, such as `http://:9404`, with no password and no other route.",
);

pub const CORS_ORIGINS: Setting<Vec<String>> = Setting::new(
    "access.control.allow.origin",
    "",
    "The origins whose web pages may call the API. A `*` stands for any text.",
);

pub const CORS_METHODS: Setting<Vec<String>> = Setting::new(
    "access.control.allow.methods",
    "",
    "The methods that those pages may use. Empty means GET, POST and HEAD.",
);

pub const RESPONSE_HEADERS: Setting<String> = Setting::new(
    "response.http.headers.config",
    "",
    "Headers for every response, as comma-separated rules `<action> <name>:<value>`. The actions are `set`, `add`, \
     `setDate` and `addDate`. Put a rule that holds a comma in double quotes.",
);

pub const EXTENSIONS: Setting<Vec<String>> = Setting::new(
    "rest.extension.classes",
    "",
    "`BasicAuthSecurityRestExtension` turns on basic authentication, with the password file that the JAAS file in \
     `KAFKA_OPTS` names. No other extension is built in.",
);

pub const AUTH_FILE: Setting<String> = Setting::optional(
    "tain.rest.auth.file",
    "Turns on basic authentication with this file of `user=password` lines. An empty or unreadable file admits no one.",
)
.importance(Importance::Medium);

pub const ACCESS: Setting<String> = Setting::optional(
    "tain.rest.access",
    "What callers may do: `full`; `read`, which allows no change and hides secrets; or `none`, which leaves \
     `/health` and `/metrics`. Unset, it is `full` for a worker and `read` in dedicated mode.",
)
.one_of(&["full", "read", "none"])
.importance(Importance::Medium);

pub const CLIENT_AUTH: Setting<String> = Setting::new(
    "ssl.client.auth",
    "none",
    "Whether an HTTPS listener asks callers for a certificate. Like every `ssl.*` key, it may stand under \
     `listeners.https.` or `admin.listeners.https.` to apply to those listeners alone.",
)
.one_of(&["none", "requested", "required"]);

pub fn definitions() -> ConfigDef {
    vec![
        LISTENERS.definition,
        ADVERTISED_HOST.definition,
        ADVERTISED_PORT.definition,
        ADVERTISED_LISTENER.definition,
        ADMIN_LISTENERS.definition,
        METRICS_LISTENERS.definition,
        CORS_ORIGINS.definition,
        CORS_METHODS.definition,
        RESPONSE_HEADERS.definition,
        EXTENSIONS.definition,
        AUTH_FILE.definition,
        ACCESS.definition,
        CLIENT_AUTH.definition,
    ]
}
