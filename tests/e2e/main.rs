//! Drives the real binary, each test in a home of its own.
//!
//! A module for Unix alone is about its shells, signals or PostgreSQL. One for Linux alone reads `/proc`, or runs
//! programs that are installed only there.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "the tests for Linux use them"))]

mod api;
mod apply;
mod batches;
mod bridge;
mod brief;
mod capture;
mod catalog_changes;
mod check;
mod check_skills;
mod check_writer;
mod commands;
mod compare;
mod conformance;
mod copilot;
mod corrections;
mod dashboard;
mod desktop;
mod encoder;
mod eval;
mod evidence;
mod examples;
#[cfg(target_os = "linux")]
mod faults;
mod filesystem;
mod findings;
mod fix;
mod gateways;
mod harness;
mod harvest;
mod hooks;
#[cfg(unix)]
mod host_servers;
mod host_settings;
mod host_turns;
mod idle;
mod import;
mod import_cursor;
mod init;
#[cfg(unix)]
mod init_shadow;
mod init_writer;
mod judging;
mod learning;
#[cfg(target_os = "linux")]
mod lifetime;
mod limits;
mod llama;
mod login;
mod login_accounts;
mod monitor;
mod name_lists;
mod naming;
mod operations;
mod operations_offline;
mod otlp;
mod otlp_intake;
mod overlay;
mod page;
mod page_servers;
mod page_turns;
mod privacy;
mod provider_quirks;
mod providers;
mod proxy;
mod proxy_admin;
mod proxy_callers;
mod proxy_framing;
#[cfg(target_os = "linux")]
mod proxy_limits;
mod question;
#[cfg(target_os = "linux")]
mod real_agents;
#[cfg(target_os = "linux")]
mod real_hosts;
mod relay;
#[cfg(unix)]
mod release;
mod remote_entries;
mod retention;
mod review;
mod screen;
mod sdk_clients;
mod searches;
mod server_commands;
#[cfg(target_os = "linux")]
mod shadow_logins;
#[cfg(target_os = "linux")]
mod shapes;
mod skills;
mod spool;
mod survey;
mod sweep;
mod taught;
#[cfg(unix)]
mod team;
mod trace_turns;
mod trials;
#[cfg(unix)]
mod tutorial;
mod twins;
mod unwrapped;
#[cfg(unix)]
mod upgrade;
mod usage;
#[cfg(windows)]
mod windows;
