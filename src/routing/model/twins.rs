//! A server's twins: the command-line programs that do the same work. Only these are ever noted of a shell command.

use std::collections::BTreeMap;

use super::hook::ArgumentKey;
use crate::routing::assemble::matching::{config_name, own_name};

/// The words that name a product in a server's name, and that product's programs. Terraform is not among them, since
/// its server looks up the registry's documentation, which its program cannot.
const TWINS: &[(&[&str], &[&str])] = &[
    (&["github", "gh"], &["gh"]),
    (&["gitlab"], &["glab"]),
    (&["git"], &["git"]),
    (&["jira", "atlassian"], &["acli", "jira"]),
    (&["postgres", "postgresql", "pg"], &["psql"]),
    (&["mysql", "mariadb"], &["mysql", "mariadb"]),
    (&["sqlite"], &["sqlite3"]),
    (&["mongodb", "mongo"], &["mongosh"]),
    (&["redis"], &["redis-cli"]),
    (&["bigquery"], &["bq"]),
    (&["kubernetes", "k8s", "kubectl"], &["kubectl"]),
    (&["docker"], &["docker", "docker-compose"]),
    (&["aws"], &["aws"]),
    (&["gcloud", "gcp"], &["gcloud"]),
    (&["azure"], &["az"]),
    (&["cloudflare"], &["wrangler"]),
    (&["firebase"], &["firebase"]),
    (&["heroku"], &["heroku"]),
    (&["neon"], &["neonctl"]),
    (&["netlify"], &["netlify"]),
    (&["railway"], &["railway"]),
    (&["supabase"], &["supabase"]),
    (&["vercel"], &["vercel"]),
    (&["stripe"], &["stripe"]),
    (&["sentry"], &["sentry-cli"]),
    (&["playwright"], &["playwright-cli"]),
];
/// A server with one of these words in its name only tells about the product, or is for another of that maker's.
const OTHER_WORK: [&str; 10] =
    ["doc", "docs", "documentation", "knowledge", "pricing", "diagram", "trending", "hub", "gateway", "devops"];
/// Docker's gateway to other servers has this name in every host.
const DOCKERS_GATEWAY: &str = "MCP_DOCKER";

/// The subcommands that look after a program itself.
const UPKEEP: [&str; 10] =
    ["login", "logout", "auth", "sso", "config", "configure", "help", "version", "completion", "install"];
/// These programs also build and run a project on the user's machine, where their servers do not reach.
const PLATFORMS: [&str; 8] = ["wrangler", "firebase", "heroku", "netlify", "railway", "supabase", "vercel", "stripe"];
const LOCAL_WORK: [&str; 16] = [
    "dev",
    "start",
    "stop",
    "status",
    "serve",
    "run",
    "local",
    "emulators",
    "listen",
    "build",
    "test",
    "types",
    "reset",
    "init",
    "link",
    "pull",
];
/// These take a database's name where others take a subcommand.
const DATABASE_CLIENTS: [&str; 5] = ["psql", "mysql", "mariadb", "sqlite3", "mongosh"];

/// The twins of a server, under any name that a host gives it.
pub fn of(server: &str) -> &'static [&'static str] {
    let name = config_name(server).to_lowercase();
    let words = own_name(&name).split(|sign: char| !sign.is_alphanumeric());
    if server == DOCKERS_GATEWAY || words.clone().any(|word| OTHER_WORK.contains(&word)) {
        return &[];
    }
    // The last product is the narrowest, as in `aws-postgres`.
    let product = words.rev().find_map(|word| TWINS.iter().find(|(names, _)| names.contains(&word)));
    product.map_or(&[], |(_, programs)| programs)
}

/// The twin that a program is, if it is one and this run does work that its server could do.
pub fn named(program: &str, arguments: &[&str]) -> Option<&'static str> {
    let twin = TWINS.iter().flat_map(|(_, programs)| *programs).copied().find(|twin| *twin == program)?;
    is_servers_work(twin, arguments).then_some(twin)
}

fn is_servers_work(twin: &str, arguments: &[&str]) -> bool {
    let has = |flag| arguments.contains(&flag);
    if has("--help") || has("--version") || matches!(arguments, ["-v" | "-V" | "-version"] | [.., "-h"]) {
        return false;
    }
    // Some are of two words, as `pages dev` and `emulators:start` are.
    let words = arguments.iter().filter(|word| !word.starts_with('-')).flat_map(|word| word.split(':')).take(2);
    let is_among = |subcommands: &[&str]| words.clone().any(|word| subcommands.contains(&word));
    match twin {
        // Most runs of this one upload a build's files.
        "sentry-cli" => is_among(&["issues", "events", "logs"]),
        _ if DATABASE_CLIENTS.contains(&twin) => true,
        _ if PLATFORMS.contains(&twin) => !is_among(&UPKEEP) && !is_among(&LOCAL_WORK) && !has("--local"),
        _ => !is_among(&UPKEEP),
    }
}

/// How often a command ran each twin. A hook does not know which servers are connected, so it writes each name as a
/// keyed hash, which becomes the name again once the turn is known to have had that twin's server.
pub type Runs = BTreeMap<String, u32>;

pub fn hashed(key: &ArgumentKey, twin: &str) -> String {
    key.hash(&["twin", twin])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_has_twins_under_the_names_that_hosts_give_it() {
        let github = "github plugin_github_github plugin:kit:github github-mcp-server claude_ai_GitHub github+docker";
        for server in github.split(' ').chain(["claude.ai GitHub", "io.github.github/github-mcp-server"]) {
            assert_eq!(super::of(server), ["gh"], "{server}");
        }
        assert_eq!(["mcp-server-git", "aws-postgres"].map(super::of), [["git"], ["psql"]]);
        let others = "digit gitmcp aws-docs MCP_DOCKER plugin_vercel_browser io.github.ann/notes";
        others.split(' ').for_each(|server| assert!(super::of(server).is_empty(), "{server}"));
    }

    #[test]
    fn the_place_where_a_server_is_published_gives_it_no_twin() {
        for server in ["github.com/upstash/context7-mcp", "github_com_upstash_context7-mcp", "io_github_ann_notes"] {
            assert!(super::of(server).is_empty(), "{server}");
        }
        for server in ["github.com/github/github-mcp-server", "github_com_github_github-mcp-server", "github.com"] {
            assert_eq!(super::of(server), ["gh"], "{server}");
        }
    }

    #[test]
    fn only_work_that_the_server_could_do_is_a_run() {
        let counts = |line: &str| {
            let words: Vec<&str> = line.split(' ').collect();
            super::named(words[0], &words[1..]).is_some()
        };
        let work = "gh run list, supabase db push, wrangler d1 list, docker start web, psql auth, psql -h db, \
            kubectl -n dev get pods, sentry-cli issues list";
        work.split(", ").for_each(|line| assert!(counts(line), "{line}"));
        let other = "supabase start, wrangler dev, wrangler pages dev, wrangler d1 execute db --local, gh auth status, \
            firebase emulators:start, aws sso login, psql --version, gh pr --help, docker -v, sentry-cli releases new";
        other.split(", ").for_each(|line| assert!(!counts(line), "{line}"));
    }
}
