//! Models' files from the Hugging Face hub, in the cache that other programs share.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::blocking::{Client, Response};
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode};
use sha2::{Digest, Sha256};

use crate::config::home::user_folder;
use crate::system::{files, variable};

pub const HUB: &str = "https://huggingface.co";
const LARGEST: u64 = 4 << 30;

/// A repository at one commit.
pub struct Snapshot<'a> {
    pub repository: &'a str,
    pub commit: String,
}

fn cache(repository: &str) -> Result<PathBuf> {
    let hub = match (variable("HF_HUB_CACHE"), variable("HF_HOME")) {
        (Some(hub), _) => PathBuf::from(hub),
        (None, Some(home)) => Path::new(&home).join("hub"),
        (None, None) => user_folder()?.join(".cache/huggingface/hub"),
    };
    Ok(hub.join(format!("models--{}", repository.replace('/', "--"))))
}

/// The reply is `None` if the hub has no such file.
fn ask(method: Method, snapshot: &Snapshot, file: &str) -> Result<Option<Response>> {
    let is_offline = variable("HF_HUB_OFFLINE").is_some_and(|value| crate::config::parse::switch(&value) == Ok(true));
    ensure!(!is_offline, "HF_HUB_OFFLINE is set");
    let address = snapshot.address(&variable("HF_ENDPOINT").unwrap_or_else(|| HUB.into()), file);
    // The limit holds for each read, not for the whole download.
    let client = Client::builder().connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(120));
    // The commit is named by the hub itself, not by the store that it redirects to.
    let is_lookup = method == Method::HEAD;
    let redirects = if is_lookup { Policy::none() } else { Policy::default() };
    let reply =
        client.redirect(redirects).build()?.request(method, address).send().map_err(reqwest::Error::without_url)?;
    Ok(match reply.status() {
        StatusCode::NOT_FOUND => None,
        // So the hub answers for a name that is not public.
        StatusCode::UNAUTHORIZED if is_lookup => None,
        _ => Some(reply.error_for_status().map_err(reqwest::Error::without_url)?),
    })
}

pub fn sha256(mut content: impl Read) -> Result<String> {
    let mut hash = Sha256::new();
    std::io::copy(&mut content, &mut hash)?;
    Ok(hex::encode(hash.finalize()))
}

impl<'a> Snapshot<'a> {
    /// The commit that the cache has, or else the hub's latest. It is not looked up again, so that answers stay the same.
    pub fn of(repository: &'a str) -> Result<Self> {
        let note = cache(repository)?.join("refs/main");
        let is_commit = |commit: &String| commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if let Some(commit) = std::fs::read_to_string(&note).ok().map(|commit| commit.trim().into()).filter(is_commit) {
            return Ok(Self { repository, commit });
        }
        let Some(reply) = ask(Method::HEAD, &Self { repository, commit: "main".into() }, "config.json")? else {
            bail!("there is no such folder, and the hub has no public model of that name");
        };
        let commit = reply.headers().get("x-repo-commit").and_then(|commit| commit.to_str().ok()).map(str::to_owned);
        let commit = commit.filter(is_commit).context("the hub names no commit for it; check the name's spelling")?;
        files::replace(&note, commit.as_bytes())?;
        Ok(Self { repository, commit })
    }

    pub fn address(&self, hub: &str, file: &str) -> String {
        format!("{}/{}/resolve/{}/{file}", hub.trim_end_matches('/'), self.repository, self.commit)
    }

    pub fn folder(&self) -> Result<PathBuf> {
        Ok(cache(self.repository)?.join("snapshots").join(&self.commit))
    }

    /// Puts a file into the cache unless it is there. False if the hub has none, which the cache remembers too.
    pub fn obtain(&self, file: &str) -> Result<bool> {
        let (folder, absence) =
            (self.folder()?, cache(self.repository)?.join(".no_exist").join(&self.commit).join(file));
        let is_there = folder.join(file).is_file() || (!absence.exists() && self.download(file, &folder, None)?);
        if !is_there && !absence.exists() {
            files::replace(&absence, b"")?;
        }
        Ok(is_there)
    }

    /// Saves a file in a folder, whole or not at all. Returns whether the hub has it.
    pub fn download(&self, file: &str, folder: &Path, wanted_hash: Option<&str>) -> Result<bool> {
        let save = || {
            let Some(reply) = ask(Method::GET, self, file)? else { return Ok(false) };
            let size = reply.content_length().unwrap_or(0);
            ensure!(size <= LARGEST, "it is over the limit of {} GiB", LARGEST >> 30);
            if size >= 1 << 20 {
                tracing::info!(
                    "fetching {file} of {} ({} MB), which is needed only once",
                    self.repository,
                    size / 1_000_000
                );
            }
            let place = folder.join(file);
            let parent = place.parent().unwrap_or(folder);
            let mut draft = std::fs::create_dir_all(parent)
                .and_then(|()| tempfile::Builder::new().prefix(".routewatch-").tempfile_in(parent))
                .with_context(|| format!("cannot write in {}", parent.display()))?;
            std::io::copy(&mut reply.take(LARGEST), &mut draft)?;
            if let Some(wanted) = wanted_hash {
                ensure!(sha256(draft.reopen()?)? == wanted, "what came does not have the SHA-256 {wanted}");
            }
            draft.as_file().sync_all()?;
            draft.persist(place)?;
            Ok(true)
        };
        save().with_context(|| format!("cannot fetch {file}"))
    }
}
