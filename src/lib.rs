//! routewatch: measures which MCP tool an AI host picks for each user turn.
//!
//! This is a program. It is a library only so that the fuzzers can link it, and offers no Rust API.

mod cli;
mod config;
mod demo;
mod document;
mod eval;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hosts;
mod intents;
mod json;
mod monitor;
mod otlp;
mod overlay;
mod providers;
mod proxy;
mod report;
mod routing;
mod setup;
mod shadow;
mod spool;
mod sse;
mod store;
mod system;

use std::io::ErrorKind;
use std::process::ExitCode;

#[doc(hidden)]
pub fn run() -> ExitCode {
    // Hosts leave this variable out, or pass only `.CPL`. Then `npx` is not found as `npx.cmd`, nor `cmd` as `cmd.exe`.
    if cfg!(windows) && !system::variable("PATHEXT").is_some_and(|endings| endings.to_uppercase().contains(".EXE")) {
        // SAFETY: on Windows the environment may be changed at any time.
        unsafe { std::env::set_var("PATHEXT", ".COM;.EXE;.BAT;.CMD") };
    }
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if arguments.first().is_some_and(|command| command == "hook")
        && !arguments.iter().any(|word| word == "--help" || word == "-h")
    {
        cli::hook::run(&arguments[1..]);
        return ExitCode::SUCCESS;
    }
    let error = match cli::run() {
        Ok(code) => return code,
        Err(error) => error,
    };
    // Whoever read the output has seen enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if let Ok(home) = config::Home::locate() {
        store::fault::note(&home, &error);
    }
    system::notice(store::fault::explain(&error));
    ExitCode::from(if error.is::<shadow::ShadowError>() { 1 } else { 2 })
}

/// Property tests draw the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(19464);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        max_global_rejects: 100_000,
        ..Default::default()
    }
}

/// Fails if a page in `docs/reference` differs from the text that its source gives. `UPDATE_DOCS=1` writes it afresh.
#[cfg(test)]
fn check_generated_page(name: &str, source: &str, text: &str) {
    let cure = format!("Change {source}, and run `UPDATE_DOCS=1 cargo test --lib reference::`");
    let page = format!("<!-- This page is generated. {cure}. -->\n\n{text}");
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference").join(name);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let written = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(written == page, "{name} is out of date. {cure}.\n{}", diffy::create_patch(&written, &page));
}
