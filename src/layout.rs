//! Holds the source tree to its layout: folders never import each other in a circle, and the worker names no connector.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Each imports only those after it.
const MIRROR: [&str; 8] = ["operations", "lag", "groups", "copy", "schemas", "topics", "state", "flow"];

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

/// The files at or below `path`, without their tests, which may import anything.
fn shipped_code(path: &Path) -> Vec<(PathBuf, String)> {
    if ["simulation", "offline", "reference", "layout"].contains(&&*name(path)) || name(path).ends_with("tests") {
        return Vec::new();
    }
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| shipped_code(entry)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code =
        text.lines().take_while(|line| !line.ends_with("mod tests {")).filter(|line| !line.trim().starts_with("//"));
    vec![(path.to_owned(), code.collect::<Vec<_>>().join("\n"))]
}

/// What the code at or below `path` names by a path that starts with `crate::` or `super::`.
fn imports(source: &Path, path: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (file, code) in shipped_code(path) {
        let module = if name(&file) == "mod" { file.parent().unwrap().to_owned() } else { file.with_extension("") };
        for word in code.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter)) {
            let step = |at: PathBuf, part| match part {
                "crate" => source.to_owned(),
                "super" => at.parent().unwrap().to_owned(),
                name => at.join(name),
            };
            if word.starts_with("crate::") || word.starts_with("super::") {
                found.push(word.split("::").fold(module.clone(), step));
            }
        }
    }
    found
}

/// For each file and folder in `folder`, the others there that it imports.
fn imports_within(source: &Path, folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let names = BTreeSet::from_iter(entries(folder).iter().map(|entry| name(entry)));
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in entries(folder) {
        let imported = imports(source, &entry);
        let siblings =
            imported.iter().filter_map(|path| Some(name(path.strip_prefix(folder).ok()?.iter().next()?.as_ref())));
        graph.entry(name(&entry)).or_default().extend(siblings.filter(|it| names.contains(it) && *it != name(&entry)));
    }
    graph
}

fn folders_in_circles(source: &Path, folder: &Path) -> Vec<PathBuf> {
    let graph = imports_within(source, folder);
    let mut found = Vec::new();
    for child in entries(folder).into_iter().filter(|entry| entry.is_dir() && !shipped_code(entry).is_empty()) {
        let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(&graph[&name(&child)]));
        while let Some(module) = next.pop() {
            next.extend(graph[module].iter().filter(|it| reached.insert(*it)));
        }
        found.extend(folders_in_circles(source, &child));
        found.extend(reached.contains(&name(&child)).then_some(child));
    }
    found
}

#[test]
fn no_folder_is_in_a_circle_of_imports() {
    let crates = entries(&Path::new(ROOT).join("connectors")).into_iter();
    let sources = crates.chain(["", "mirror", "rest-api"].map(|it| Path::new(ROOT).join(it))).map(|it| it.join("src"));
    assert_eq!(Vec::from_iter(sources.flat_map(|source| folders_in_circles(&source, &source))), [] as [PathBuf; 0]);
}

#[test]
fn the_mirrors_folders_import_downwards() {
    let source = Path::new(ROOT).join("mirror/src");
    let graph = imports_within(&source, &source);
    assert!(graph["operations"].contains("copy"), "the imports were not found");
    for (place, folder) in MIRROR.iter().enumerate() {
        assert!(
            graph[*folder].iter().all(|it| MIRROR[place..].contains(&it.as_str())),
            "{folder}: {:?}",
            graph[*folder]
        );
    }
}

#[test]
fn the_worker_names_no_connector() {
    for (file, code) in
        ["worker", "cluster", "store"].iter().flat_map(|it| shipped_code(&Path::new(ROOT).join("src").join(it)))
    {
        assert!(!code.contains("tain_mirror") && !code.contains("crate::lag"), "{}", file.display());
    }
}
