//! Writes `docs/reference/settings.md` from the definitions, and fails while the stored copy differs.

use tain_connector::class::simple_name;
use tain_connector::config::{ConfigDef, Definition, Fallback};
use tain_connector::problems::ProblemKind;
use tain_kafka::settings::client_definitions;

use crate::worker::{ProcessSettings, connector_keys, settings};
use crate::{listener, plugins};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/settings.md");
const REWRITE: &str = "TAIN_REWRITE_DOCS";

const INTRODUCTION: &str = "\
# Settings

Tain reads Java's keys with Java's meanings. Its own start with `tain.`. `tain check FILE` shows the
settings in effect and the keys that change nothing. Keys for reaching a cluster are in
[security.md](security.md).

This page is generated from the definitions in the code. To bring it up to date, run
`TAIN_REWRITE_DOCS=1 cargo test --bin tain reference`.
";

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    let mut section = |heading: &str, note: &str, definitions: &[Definition]| {
        page += &format!("\n## {heading}\n\n{note}\n{}", table(definitions));
    };
    let worker = "In an mm2.properties file, put the target's alias in front: `B.offset.flush.interval.ms`. The group \
                  and the topics have defaults there. Other keys under `config.storage.`, \
                  `offset.storage.` and `status.storage.` configure that topic when Tain creates it.";
    section("Worker", worker, &settings::definitions());
    let process = "In an mm2.properties file these stand at the top level, and all flows share them.";
    section("Process", process, &[ProcessSettings::definitions(), listener::definitions()].concat());
    let connector = "In an mm2.properties file, put the flow in front: `A->B.tasks.max`. A connector may also set \
                     `producer.override.*`, `consumer.override.*` and `admin.override.*`.";
    section("Every connector", connector, &connector_keys::all());

    let shared = shared_by_connectors();
    section("Every mirror connector", "These name the two clusters and the copies of their topics.", &shared);
    for plugin in plugins::connectors() {
        let mut own = plugin.definitions();
        own.retain(|definition| !declares(&shared, definition));
        section(simple_name(plugin.class()), &format!("`{}`", plugin.class()), &own);
    }
    let clients = "Put a cluster's or a client's prefix in front, as [configuration.md](configuration.md) tells. A blank value counts as unset.";
    section("Kafka clients", clients, &Vec::from_iter(client_definitions().copied()));
    let registries = "Put a cluster's prefix and `schema.registry.` in front: `A.schema.registry.url`. The `ssl.*` keys above \
                      work there too. The `basic.auth.*` and `bearer.auth.*` keys also work with the cluster's prefix alone.";
    section("Schema registry clients", registries, &tain_mirror::schemas::registry_definitions());
    let mut listed = Vec::new();
    for entry in tain_transforms::catalog().filter(|entry| !entry.definitions.is_empty()) {
        if !listed.contains(&entry.class) {
            listed.push(entry.class);
            section(simple_name(entry.class), &format!("`{}`", entry.class), &entry.definitions);
        }
    }
    page
}

fn shared_by_connectors() -> ConfigDef {
    let common = |mut shared: ConfigDef, own: ConfigDef| {
        shared.retain(|definition| declares(&own, definition));
        shared
    };
    plugins::connectors().map(|plugin| plugin.definitions()).reduce(common).unwrap_or_default()
}

fn declares(definitions: &[Definition], wanted: &Definition) -> bool {
    definitions.iter().any(|definition| definition.key == wanted.key)
}

fn table(definitions: &[Definition]) -> String {
    let rows: String = definitions.iter().map(row).collect();
    format!("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{rows}")
}

fn row(definition: &Definition) -> String {
    let kind = match (definition.choices, definition.minimum) {
        ([], None) => format!("{:?}", definition.kind).to_ascii_lowercase(),
        ([], Some(minimum)) => format!("{:?}, from {minimum}", definition.kind).to_ascii_lowercase(),
        (choices, _) => format!("`{}`", choices.join("`, `")),
    };
    let default = match definition.fallback {
        Fallback::Required => "required".to_owned(),
        Fallback::Unset => "unset".to_owned(),
        Fallback::Value("") => "empty".to_owned(),
        Fallback::Value(text) => format!("`{text}`"),
    };
    let cells = [format!("`{}`", definition.key), kind, default, definition.help.to_owned()];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

#[test]
fn the_settings_reference_is_current() {
    if std::env::var_os(REWRITE).is_some() {
        std::fs::write(PATH, page()).unwrap();
    }
    let stored = std::fs::read_to_string(PATH).unwrap_or_default();
    assert!(stored == page(), "docs/reference/settings.md is out of date; run this test again with {REWRITE}=1");
}

#[test]
fn every_kind_of_problem_has_its_remedy_in_the_reference() {
    let page = include_str!("../docs/reference/problems.md");
    let missing =
        ProblemKind::ALL.iter().map(|kind| kind.name()).filter(|name| !page.contains(&format!("| `{name}` |")));
    assert_eq!(Vec::from_iter(missing), [""; 0]);
}
