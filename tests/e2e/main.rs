//! Drives the real binary, each test in a home of its own.
//!
//! Most tests need a Unix shell, and those of process lifetime read `/proc`.

#[cfg(unix)]
mod api;
mod batches;
#[cfg(unix)]
mod bridge;
#[cfg(unix)]
mod capture;
mod catalog_changes;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod conformance;
#[cfg(unix)]
mod corrections;
#[cfg(unix)]
mod dashboard;
#[cfg(unix)]
mod encoder;
#[cfg(unix)]
mod eval;
#[cfg(unix)]
mod evidence;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(unix)]
mod filesystem;
#[cfg(unix)]
mod findings;
#[cfg(unix)]
mod fix;
#[cfg(unix)]
mod harness;
#[cfg(unix)]
mod harvest;
#[cfg(unix)]
mod hooks;
mod host_servers;
#[cfg(unix)]
mod import;
#[cfg(unix)]
mod init;
#[cfg(unix)]
mod init_shadow;
mod judging;
#[cfg(target_os = "linux")]
mod lifetime;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod llama;
#[cfg(target_os = "linux")]
mod login;
#[cfg(unix)]
mod monitor;
mod operations;
mod operations_offline;
#[cfg(unix)]
mod otlp;
#[cfg(unix)]
mod overlay;
#[cfg(unix)]
mod page;
#[cfg(unix)]
mod privacy;
mod provider_quirks;
#[cfg(unix)]
mod providers;
#[cfg(unix)]
mod proxy;
#[cfg(unix)]
mod proxy_admin;
#[cfg(unix)]
mod proxy_callers;
#[cfg(unix)]
mod proxy_framing;
#[cfg(target_os = "linux")]
mod proxy_limits;
#[cfg(unix)]
mod question;
#[cfg(target_os = "linux")]
mod real_hosts;
#[cfg(unix)]
mod relay;
#[cfg(unix)]
mod release;
#[cfg(unix)]
mod remote_entries;
#[cfg(unix)]
mod review;
mod screen;
#[cfg(unix)]
mod sdk_clients;
#[cfg(target_os = "linux")]
mod shadow_logins;
#[cfg(target_os = "linux")]
mod shapes;
#[cfg(unix)]
mod spool;
#[cfg(unix)]
mod sweep;
#[cfg(unix)]
mod team;
#[cfg(unix)]
mod trials;
mod tutorial;
#[cfg(unix)]
mod unwrapped;
#[cfg(unix)]
mod upgrade;
#[cfg(windows)]
mod windows;
