//! A server's name, the ways in which people spell it, and what else it may mean.

use super::words::Word;
use crate::routing::assemble::matching::{config_name, own_name};
use crate::routing::model::text::Phrases;

const PACKAGING: [&str; 5] = ["mcp", "mcps", "server", "official", "remote"];
const MOST_WORDS: usize = 4;

const ORDINARY: &str = "memory, file, files, filesystem, fs, fetch, time, search, web, websearch, browser, docs, doc, \
    documents, documentation, database, db, data, sql, git, shell, terminal, bash, code, context, think, thinking, task, \
    tasks, todo, notes, mail, email, calendar, weather, maps, image, images, pdf, excel, ide, editor, desktop, computer, \
    everything, test, tests, api, app, ui, tools, cli, local, dev, prod, production, staging, project, knowledge, wiki, \
    logs, chat, agent, magic, ref, get, set, list, read, write, edit, create, update, delete, move, run, directory, \
    user, users, text, query, find, add, id, name, by, all, sequential, google, claude";
const TECHNOLOGIES: &str = "postgres, postgresql, mysql, mariadb, sqlite, mssql, oracle, mongo, mongodb, redis, \
    elasticsearch, clickhouse, duckdb, bigquery, snowflake, neo4j, qdrant, chroma, pinecone, kafka, supabase, firebase, \
    neon, convex, appwrite, prisma, drizzle, graphql, docker, kubernetes, k8s, terraform, aws, azure, gcp, gcloud, \
    cloudflare, vercel, netlify, railway, render, heroku, stripe, paypal, twilio, resend, clerk, auth0, tailwind, \
    tailwindcss, shadcn, shadcnui, shadcnvue, mui, react, vue, svelte, angular, astro, next, nextjs, nuxt, expo, flutter, \
    dart, laravel, rails, django, node, python, typescript, eslint, vite, storybook, nx, unity, godot, xcode, openai, \
    gemini, ollama, langchain, prometheus, chrome, firefox, wordpress, shopify";
const SERVICES: &str = "github, gitlab, bitbucket, gitea, linear, jira, atlassian, confluence, notion, asana, trello, \
    clickup, monday, todoist, airtable, obsidian, slack, discord, telegram, teams, whatsapp, gmail, outlook, drive, \
    gdrive, googledrive, googlecalendar, googlesheets, dropbox, box, figma, canva, miro, blender, sentry, datadog, \
    grafana, posthog, pagerduty, salesforce, hubspot, zendesk, intercom, zapier, n8n, youtube, reddit, spotify";

/// The best-known names in Korean, Japanese and Russian letters.
pub const IN_OTHER_SCRIPTS: [(&str, &[&str]); 9] = [
    ("github", &["깃허브", "깃헙", "ギットハブ", "гитхаб"]),
    ("notion", &["노션", "ノーション", "ноушен", "ноушн"]),
    ("slack", &["슬랙", "スラック", "слак", "слэк"]),
    ("figma", &["피그마", "フィグマ", "фигм"]),
    ("jira", &["джир"]),
    ("playwright", &["플레이라이트", "プレイライト", "плейрайт"]),
    ("serena", &["세레나", "セレナ", "серен"]),
    ("supabase", &["수파베이스", "슈파베이스", "スーパーベース", "супабейс"]),
    ("postgres", &["포스트그레스", "ポスグレ", "постгрес"]),
];

/// What a name means to people who do not think of MCP. The more it means, the more a message must say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    /// Nothing but the server, as far as is known.
    Server,
    /// A place where people keep their work, as in "the ticket in Jira".
    Service,
    /// Something with which people build, as in "use Redis for the cache".
    Technology,
    Ordinary,
}

impl Meaning {
    pub fn of(key: &str) -> Self {
        let word = Phrases::of(key);
        let lists = [(ORDINARY, Self::Ordinary), (TECHNOLOGIES, Self::Technology), (SERVICES, Self::Service)];
        lists.into_iter().find(|(list, _)| word.is_one_of(list)).map_or(Self::Server, |(_, meaning)| meaning)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelling {
    Whole,
    /// With a slip of the finger, or with its words cut short.
    Near,
    /// Only some of its words, as "brave" for `brave-search`.
    Part,
    /// Some of its consonants, as "gh". That is a name only beside "MCP".
    Letters,
}

/// The words of a name, without what hosts and packages put around it.
pub fn parts_of(name: &str) -> Vec<String> {
    let name = config_name(name).to_lowercase();
    let mut own = name.rsplit('/').next().unwrap_or_default();
    if let Some(rest) = own.strip_prefix("mcp__") {
        own = rest.split("__").next().unwrap_or(rest);
    }
    own = own_name(own);
    own = ["claude_ai_", "claude.ai ", "user-"].iter().find_map(|prefix| own.strip_prefix(prefix)).unwrap_or(own);
    let parts = own.split(|sign: char| !sign.is_alphanumeric()).map(|part| part.strip_suffix("mcp").unwrap_or(part));
    parts.filter(|part| !part.is_empty() && !PACKAGING.contains(part)).map(String::from).collect()
}

pub struct Name {
    parts: Vec<String>,
    pub key: String,
}

impl Name {
    pub fn of(name: &str) -> Self {
        let parts = parts_of(name);
        Self { key: parts.concat(), parts }
    }

    /// How the first of some words spell the name, and how many of them it takes.
    pub fn spelt_by(&self, words: &[Word]) -> Option<(Spelling, usize)> {
        let first = &words.first()?.key;
        let initial = first.as_bytes().first()?;
        if !self.parts.iter().any(|part| part.as_bytes()[0] == *initial) {
            return None;
        }
        let (mut joined, mut near) = (String::new(), None);
        for (word, count) in words.iter().zip(1..=MOST_WORDS) {
            if word.key.is_empty() || joined.len() >= self.key.len() || (count > 1 && word.begins_clause) {
                break;
            }
            joined.push_str(&word.key);
            if joined == self.key {
                return Some((Spelling::Whole, count));
            } else if self.is_misspelt_as(&joined, count) || self.is_cut_to(&words[..count]) {
                near = near.or(Some((Spelling::Near, count)));
            }
        }
        if near.is_some() {
            near
        } else if *first == self.parts[0] || (self.parts.contains(first) && Meaning::of(first) != Meaning::Ordinary) {
            let run = words.iter().take(self.parts.len()).take_while(|word| self.parts.contains(&word.key));
            Some((Spelling::Part, run.count()))
        } else if self.is_abbreviated_as(first) {
            // No word ends in a digit, so "c7" can mean nothing else.
            Some((if first.ends_with(char::is_numeric) { Spelling::Near } else { Spelling::Letters }, 1))
        } else {
            None
        }
    }

    /// A short name with one slip is another word, and so is a name without its number.
    fn is_misspelt_as(&self, written: &str, words: usize) -> bool {
        let slips = match self.key.len().max(written.len()) {
            ..6 => return false,
            6..9 => 1,
            9..12 if words > 1 => 1,
            _ => 2,
        };
        let digits = |text: &str| text.replace(|sign: char| !sign.is_numeric(), "");
        let by_ear = |text: &str| text.replace("ight", "ite");
        self.key.len().abs_diff(written.len()) <= slips
            && self.key.as_bytes()[0] == written.as_bytes()[0]
            && written.bytes().filter(|letter| !self.key.as_bytes().contains(letter)).count() <= slips
            && digits(&self.key) == digits(written)
            && strsim::osa_distance(&by_ear(&self.key), &by_ear(written)) <= slips
    }

    /// As "seq thinking".
    fn is_cut_to(&self, words: &[Word]) -> bool {
        let is_cut = |(part, word): (&String, &Word)| word.key.len() >= 3 && part.starts_with(&word.key);
        words.len() > 1 && words.len() == self.parts.len() && self.parts.iter().zip(words).all(is_cut)
    }

    fn is_abbreviated_as(&self, written: &str) -> bool {
        let mut letters = self.key.chars();
        (2..=4).contains(&written.len())
            && self.key.as_bytes()[0] == written.as_bytes()[0]
            && written.chars().all(|letter| !"aeiouy".contains(letter) && letters.any(|own| own == letter))
    }
}
