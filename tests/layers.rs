//! Imports between the top-level modules point one way.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import only from the lines above its own, which rules out any cycle.
const LAYERS: [&[&str]; 12] = [
    &["routing"],
    &["system", "json", "sse"],
    &["providers"],
    &["config"],
    &["spool", "document"],
    &["overlay", "hosts"],
    &["proxy", "store", "shadow", "otlp"],
    &["report", "intents"],
    &["eval", "setup"],
    &["monitor", "demo"],
    &["cli", "fuzzing"],
    &["lib", "main"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|ending| *ending == "rs").map(|_| path.to_owned()).into_iter().collect(),
    }
}

/// The top-level modules that a file names. `depth` is how many modules lie between it and the crate's root.
fn imports(source: &str, depth: usize) -> Vec<String> {
    // Within a file's own `mod tests`, `super` means the file.
    let without_tests = source.split("mod tests {").next().unwrap();
    let path = |root: &str| regex::Regex::new(&format!(r"(?:^|[^:\w]){root}(\w+|\{{[^;]*\}})")).unwrap();
    let (absolute, relative) = (path("crate::"), path(&"super::".repeat(depth)));
    let first_segment = regex::Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let paths = absolute.captures_iter(source).chain(relative.captures_iter(without_tests));
    let names =
        paths.flat_map(|path| first_segment.captures_iter(&path[1]).map(|name| name[1].to_owned()).collect::<Vec<_>>());
    names.filter(|name| layer(name).is_some()).collect()
}

#[test]
fn no_module_imports_one_of_its_own_layer_or_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut wrong = Vec::new();
    for file in sources(&root) {
        let inner = file.strip_prefix(&root).unwrap();
        let module = inner.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let own = layer(module).unwrap_or_else(|| panic!("give {module} a place in LAYERS"));
        let depth = inner.iter().count() - usize::from(inner.ends_with("mod.rs"));
        let imported = imports(&fs::read_to_string(&file).unwrap(), depth).into_iter();
        let upward = imported.filter(|other| other != module && layer(other) >= Some(own));
        wrong.extend(upward.map(|other| format!("{} imports {other}", inner.display())));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let source =
        "use crate::{demo, system::now};\nuse super::super::store::Store;\nfn f() { crate::cli::run(super::proxy) }";
    assert_eq!(imports(source, 2), ["demo", "system", "cli", "store"]);
}
