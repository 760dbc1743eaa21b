//! Windsurf, which is now Devin Desktop, and the Devin CLI. Its older agent, Cascade, has no hook that routewatch uses.

use std::path::PathBuf;

use super::controls::{Controls, RuleFile, Switch};
use super::limits::Limit;
use super::payload::Likeness;
use super::places::Places;
use super::{ConfigFile, Hooks, Host, settings};
use crate::routing::model::records::HostTraits;

pub static HOST: Host = Host {
    id: "windsurf",
    title: "Windsurf",
    client_names: &["windsurf", "devin"],
    limits: &[Limit {
        is_passed: |_, tools| tools > 100,
        what: "Windsurf takes 100 tools, so some are dropped",
        cure: "Offer fewer tools, or split the server.",
        fails_check: false,
    }],
    traits: HostTraits { has_helpers: true, ..HostTraits::COMMON },
    hidden: |places| settings::hidden_in(&(HOST.configs)(places), Some("disabledTools"), None),
    configs: |places| {
        vec![
            ConfigFile::own(places.home.join(".codeium/windsurf/mcp_config.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::own(devin(places).join("mcp_config.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".devin/mcp_config.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    hooks: Some(Hooks {
        is_partial: true,
        ..Hooks::new(|places| devin(places).join("config.json"), &["UserPromptSubmit", "PostToolUse", "Stop"])
    }),
    // Devin also runs Claude Code's hook file, with payloads of the same form.
    likeness: |_| crate::system::variable("DEVIN_PROJECT_DIR").map(|_| Likeness::Certain),
    // A call has no id, so only its payload shows that both files have told of it.
    amend_call: |payload, call, _| call.stamp = Some(crate::routing::short_hash(payload.raw)),
    after_init: "Restart Windsurf.",
    controls: Controls {
        rule_files,
        rule_by_hand: "to your global rules, under Customizations. They may have 6,000 characters in all",
        switch: Switch::Key("disabled", true),
        switch_by_hand: "Switch it off in the list of MCP servers, or run `devin mcp disable` with its name.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

fn devin(places: &Places) -> PathBuf {
    if places.system == "windows" { places.applications() } else { places.home.join(".config") }.join("devin")
}

/// Cascade reads only the start of its file, so a rule must still fit there.
fn rule_files(places: &Places) -> Vec<RuleFile> {
    const FULL: usize = 5700;
    let (cascade, devin) = (places.home.join(".codeium").join("windsurf"), devin(places));
    let rules = cascade.join("memories").join("global_rules.md");
    if std::fs::read_to_string(&rules).is_ok_and(|text| text.chars().count() > FULL) {
        return Vec::new();
    }
    let files = [(cascade.is_dir(), rules), (devin.is_dir(), devin.join("AGENTS.md"))];
    files.into_iter().filter(|(is_installed, _)| *is_installed).map(|(_, path)| RuleFile::plain(path)).collect()
}
