use std::io::{IsTerminal, stdout};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use hyper::header::AUTHORIZATION;

use super::print;
use crate::config::Home;
use crate::proxy::bridge::headers;
use crate::proxy::login::browser::Wishes;
use crate::proxy::login::{LEFT_OUT, Login};
use crate::proxy::remote::Remote;
use crate::routing::model::text::{counted, printable};
use crate::routing::privacy::redact::MARK;
use crate::system::notice;

/// The entry that a login belongs to.
#[derive(Args)]
struct Entry {
    /// The server's address as the entry has it, with its query. End it in #NAME for a further account
    url: String,
    /// Each header that the entry has. ${VARIABLE} in its value is read from the environment
    #[arg(long, value_name = "'NAME: VALUE'")]
    header: Vec<String>,
    /// A header of the entry whose whole value is in a variable
    #[arg(long, value_name = "NAME=VARIABLE")]
    header_env: Vec<String>,
}

/// Log in to a remote server in the browser, for `wrap --url`, `catalog` and `eval`
#[derive(Args)]
pub struct LogIn {
    #[command(flatten)]
    entry: Entry,
    #[command(flatten)]
    wishes: Wishes,
    /// Only print the login page's address
    #[arg(long)]
    no_browser: bool,
}

/// Forget the login to a remote server, and revoke its tokens
#[derive(Args)]
pub struct LogOut {
    #[command(flatten)]
    entry: Entry,
    /// Forget the logins of all entries of this server, whatever their query, headers and account
    #[arg(long)]
    all: bool,
}

impl Entry {
    /// The login, and the server's name for messages.
    fn login(&self) -> Result<(Login, String)> {
        for gap in [&LEFT_OUT.to_string(), MARK] {
            ensure!(
                !self.header.iter().chain([&self.url]).any(|word| word.contains(gap)),
                "put the entry's own values in the place of {gap}"
            );
        }
        let remote = Remote::parse(&self.url).map_err(|problem| anyhow!("the address: {problem}"))?;
        let headers = headers::given(&self.header, &self.header_env, |name| std::env::var(name).ok())?;
        ensure!(!headers.contains_key(AUTHORIZATION), "an entry with an `Authorization` header uses no login");
        Ok((Login::of(&Home::locate()?, &remote, &headers), remote.shown()))
    }
}

impl LogIn {
    pub async fn run(self) -> Result<()> {
        let (login, shown) = self.entry.login()?;
        let show = |address: &str, scopes: &[String]| {
            print(format!("Log in on this page:\n\n  {address}\n\n"))?;
            if !scopes.is_empty() {
                print(format!("It asks for: {}\n", printable(&scopes.join(" "), 1000)))?;
            }
            if !self.no_browser
                && stdout().is_terminal()
                && let Err(error) = open::that_detached(address)
            {
                notice(format!("no browser could be opened: {error}"));
            }
            Ok(())
        };
        login.begin(self.wishes, show).await?;
        print(format!("Logged in to {shown}. `routewatch init` can now wrap it.\n"))?;
        match login.end()? {
            Some(end) => print(format!(
                "The server gave no refresh token, so this login ends {end}. Calls then fail until you log in again.\n"
            )),
            None => Ok(()),
        }
    }
}

impl LogOut {
    pub async fn run(self) -> Result<()> {
        let (login, shown) = self.entry.login()?;
        let files = if self.all { login.all_files() } else { Vec::from_iter(login.file()) };
        if files.is_empty() {
            print(format!("There is no login to {shown} for that entry.\n"))?;
        }
        for file in files {
            print(match login.forget(file).await? {
                Ok(()) => format!("Deleted the tokens for {shown}, and revoked them.\n"),
                Err(error) => format!(
                    "Deleted the tokens for {shown}. They were not revoked: {}. Use that service's settings.\n",
                    printable(&format!("{error:#}"), 300)
                ),
            })?;
        }
        match login.all_files().len() {
            0 => Ok(()),
            count => print(format!("Its other entries have {}. `--all` forgets those too.\n", counted(count, "login"))),
        }
    }
}
