//! The command line: a file for each command, with flags in and printing out.

mod apply;
mod catalog;
mod changing;
mod check;
mod check_writer;
mod demo;
mod dialogue;
mod doctor;
mod edge;
mod eval;
mod first_look;
mod fix;
mod harvest;
pub mod hook;
mod import;
mod import_traces;
mod init;
mod login;
mod offer;
mod offline;
mod origin;
mod pause;
mod proxy;
mod purge;
#[cfg(test)]
mod reference;
mod replay;
mod report;
mod review;
mod route;
mod serve;
mod sweep;
mod turns;
mod wrap;
mod writer;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Args, Parser, Subcommand};

use self::dialogue::confirm;
use crate::config::{Home, Settings, parse};
use crate::report::commands;
use crate::routing::Millis;
use crate::routing::model::text::printable;
use crate::store::{Filter, ServerRecord, Store};

/// Measures which MCP tool an AI host picks for each user turn, in live traffic.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = "New here? Try `routewatch demo`, then `routewatch init`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    /// Check each host, server, hook, the monitor and the shadow, and name the cure for what is wrong
    Doctor,
    Import(import::Import),
    Catalog(catalog::StoreCatalog),
    Login(login::LogIn),
    Logout(login::LogOut),
    Wrap(wrap::Wrap),
    Proxy(proxy::Proxy),
    Report(report::ShowReport),
    Apply(apply::Apply),
    Turns(turns::Turns),
    Review(review::Review),
    Harvest(harvest::HarvestIntents),
    Check(Box<check::Check>),
    Eval(Box<eval::Eval>),
    Sweep(Box<sweep::RunSweep>),
    Fix(Box<fix::Fix>),
    Route(route::Route),
    Replay(replay::Replay),
    Serve(serve::Serve),
    Hook(hook::Hook),
    /// Stop the monitor
    Stop,
    Pause(pause::Pause),
    /// Record again after `pause`
    Resume,
    Purge(purge::Purge),
    Demo(demo::Demo),
    /// Print a shell's completion script
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    StubServer {
        listing: std::path::PathBuf,
    },
}

/// A host starts many of these. Setting up every other command's arguments would page in a tenth more memory for each.
#[derive(Parser)]
enum WrapOnly {
    Wrap(wrap::Wrap),
}

/// Runs the command that the program's arguments name.
pub fn run() -> Result<ExitCode> {
    match WrapOnly::try_parse() {
        Ok(WrapOnly::Wrap(wrap)) => wrap.run(),
        Err(_) => Cli::parse().run(),
    }
}

impl Cli {
    #[inline(never)]
    fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Wrap(wrap) => return wrap.run(),
            Command::Proxy(proxy) => proxy.run(),
            Command::Hook(_) => unreachable!("`run` takes a hook before its arguments can be refused"),
            Command::Doctor => return block_on(doctor::run()),
            Command::Check(check) => return check.run(),
            Command::Eval(eval) => return eval.run(),
            Command::Fix(fix) => return fix.run(),
            Command::Apply(apply) => return apply.run(),
            Command::Sweep(sweep) => sweep.run(),
            Command::Init(init) => init.run(),
            Command::Import(import) => block_on(import.run()),
            Command::Catalog(catalog) => block_on(catalog.run()),
            Command::Login(login) => block_on(login.run()),
            Command::Logout(logout) => block_on(logout.run()),
            Command::Report(report) => block_on(report.run()),
            Command::Turns(turns) => block_on(turns.run()),
            Command::Review(review) => block_on(review.run()),
            Command::Harvest(harvest) => block_on(harvest.run()),
            Command::Replay(replay) => block_on(replay.run()),
            Command::Route(route) => route.run(),
            Command::Serve(serve) => serve.run(),
            Command::Stop => serve::stop(),
            Command::Pause(pause) => pause.run(),
            Command::Resume => pause::resume(),
            Command::Purge(purge) => block_on(purge.run()),
            Command::Completions { shell } => print(completions(shell)),
            Command::Demo(demo) => block_on(demo.run()),
            Command::StubServer { listing } => block_on(crate::providers::stub::serve(&listing)),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Without the commands that only routewatch itself runs.
fn completions(shell: clap_complete::Shell) -> String {
    let (all, mut script) = (<Cli as clap::CommandFactory>::command(), Vec::new());
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut shown = clap::Command::new("routewatch").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    clap_complete::generate(shell, &mut shown, "routewatch", &mut script);
    String::from_utf8_lossy(&script).into()
}

/// Logs to stderr. The first call decides whether lines carry their time.
fn start_logging(with_time: bool) {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = if with_time { lines.boxed() } else { lines.without_time().with_level(false).boxed() };
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    start_logging(false);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A download under way must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Unlike `print!`, it reports a closed pipe as an error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(io::stdout().write_all(text.to_string().as_bytes())?)
}

fn home_and_settings() -> Result<(Home, Settings)> {
    let home = Home::locate()?;
    let settings = Settings::load(&home)?;
    Ok((home, settings))
}

/// With the store up to date, as far as it can be written.
async fn open() -> Result<(Home, Settings, Store)> {
    let (home, settings) = home_and_settings()?;
    let store = Store::current(&home, &settings.store).await?;
    Ok((home, settings, store))
}

#[derive(Args)]
struct Selection {
    /// Only this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only turns since then: a span such as 24h or 30d, or a date (UTC)
    #[arg(long, value_name = "WHEN", value_parser = parse::period)]
    since: Option<parse::Period>,
}

impl Selection {
    async fn filter(&self, store: &Store, default_since: Millis) -> Result<Filter> {
        let server = match &self.server {
            Some(name) => Some(find_server(store.servers().await?, name)?.name),
            None => None,
        };
        Ok(Filter { server, since: self.since.map_or(default_since, parse::Period::start), ..Filter::default() })
    }
}

/// By its name, or by the word that stands for it in a report's commands.
fn find_server(mut servers: Vec<ServerRecord>, name: &str) -> Result<ServerRecord> {
    let named = servers.iter().position(|server| server.name == name);
    match named.or_else(|| servers.iter().position(|server| commands::handle(&server.name) == name)) {
        Some(place) => Ok(servers.swap_remove(place)),
        None if servers.is_empty() => {
            bail!("no server has been recorded yet; `routewatch doctor` says what is still to do")
        }
        None => bail!("no server is named {name:?}; choose from {}", names(&servers)),
    }
}

/// The server of this name, or else the only one. `flag` is how a user names it.
fn choose_server(servers: Vec<ServerRecord>, name: Option<&str>, flag: &str) -> Result<ServerRecord> {
    ensure!(name.is_some() || servers.len() < 2, "choose with {flag} from {}", names(&servers));
    let name = name.or(servers.first().map(|only| only.name.as_str())).unwrap_or_default().to_owned();
    find_server(servers, &name)
}

fn names<'a>(servers: impl IntoIterator<Item = &'a ServerRecord>) -> String {
    servers.into_iter().map(|server| printable(&server.name, 80)).collect::<Vec<_>>().join(", ")
}

/// A name that is no plain file name gets its hash, so that two servers never share a file.
fn file_name(server: &str, ending: &str) -> std::path::PathBuf {
    let plain: String =
        server.chars().map(|c| if c.is_alphanumeric() || "-_".contains(c) { c } else { '_' }).take(50).collect();
    let hash = if plain == server { String::new() } else { format!("-{}", &crate::routing::short_hash(server)[..4]) };
    format!("{plain}{hash}.{ending}").into()
}
