use std::io::{IsTerminal, stdout};

use anyhow::{Context, Result, anyhow};
use clap::Args;

use super::print;
use crate::config::Home;
use crate::proxy::login::Login;
use crate::proxy::login::browser::Wishes;
use crate::proxy::remote::Remote;
use crate::system::{notice, variable};

/// Log in to a remote server in the browser, for `wrap --url`, `catalog` and `eval`
#[derive(Args)]
pub struct LogIn {
    /// The server's address
    url: String,
    /// A client that is registered with the server [default: routewatch registers itself]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "VARIABLE", requires = "client_id")]
    client_secret_env: Option<String>,
    /// A right to ask for. May be repeated [default: those that the server asks for]
    #[arg(long)]
    scope: Vec<String>,
    /// The port in http://127.0.0.1:PORT/callback, to which the browser comes back [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Allow the server to name a login at a private address
    #[arg(long)]
    allow_private: bool,
    /// Only print the login page's address
    #[arg(long)]
    no_browser: bool,
}

/// Forget the login to a remote server
#[derive(Args)]
pub struct LogOut {
    /// The server's address
    url: String,
}

fn login_to(url: &str) -> Result<(Login, String)> {
    let remote = Remote::parse(url).map_err(|problem| anyhow!("the address: {problem}"))?;
    Ok((Login::of(&Home::locate()?, &remote), remote.shown()))
}

impl LogIn {
    pub async fn run(self) -> Result<()> {
        let (login, shown) = login_to(&self.url)?;
        let secret = |name: String| variable(&name).context("the variable that --client-secret-env names is not set");
        let wishes = Wishes {
            client_id: self.client_id,
            client_secret: self.client_secret_env.map(secret).transpose()?,
            scopes: self.scope,
            port: self.port.unwrap_or(0),
            allows_private_addresses: self.allow_private,
        };
        let show = |address: &str| {
            let opens = !self.no_browser && stdout().is_terminal();
            if let Some(Err(error)) = opens.then(|| open::that_detached(address)) {
                notice(format!("no browser could be opened: {error}"));
            }
            print(format!("Log in on this page:\n\n  {address}\n\n"))
        };
        login.begin(wishes, show).await?;
        print(format!("Logged in to {shown}. `routewatch init` can now wrap it.\n"))
    }
}

impl LogOut {
    pub async fn run(self) -> Result<()> {
        let (login, shown) = login_to(&self.url)?;
        print(match login.forget().await? {
            true => format!("Deleted the tokens for {shown}. To revoke them too, use that service's settings.\n"),
            false => format!("There is no login to {shown}.\n"),
        })
    }
}
