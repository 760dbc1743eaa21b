//! A server's twins: the command-line programs that do the same work. Only these are ever noted of a shell command.

use std::collections::BTreeMap;

use super::hook::ArgumentKey;
use crate::routing::assemble::matching::config_name;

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

/// The twins of a server, under any name that a host gives it.
pub fn of(server: &str) -> &'static [&'static str] {
    let name = config_name(server).to_lowercase();
    // A plugin's name comes before that of its server, which may be for another product.
    let in_plugin = name.strip_prefix("plugin_").or(name.strip_prefix("plugin:"));
    let own = in_plugin.and_then(|rest| rest.split_once(['_', ':'])).map_or(name.as_str(), |(_, own)| own);
    // A name from the registry begins with its publisher's, as in `io.github.ann/notes`.
    let own = own.strip_prefix("io.github.").unwrap_or(own);
    let words = own.split(|sign: char| !sign.is_alphanumeric());
    if server == DOCKERS_GATEWAY || words.clone().any(|word| OTHER_WORK.contains(&word)) {
        return &[];
    }
    // The last product is the narrowest, as in `aws-postgres`.
    let product = words.rev().find_map(|word| TWINS.iter().find(|(names, _)| names.contains(&word)));
    product.map_or(&[], |(_, programs)| programs)
}

/// The twin that a program is, if it is one.
pub fn named(program: &str, arguments: &[&str]) -> Option<&'static str> {
    // Most runs of this one upload a build's files, which is no work of its server's.
    if program == "sentry-cli" && !matches!(arguments.first(), Some(&("issues" | "events" | "logs"))) {
        return None;
    }
    TWINS.iter().flat_map(|(_, programs)| *programs).copied().find(|twin| *twin == program)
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
}
