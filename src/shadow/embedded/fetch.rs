//! The encoder's files: found on disk or fetched once, and never used unless they have the pinned hash.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::config::home::user_folder;
use crate::shadow::ShadowError;
use crate::system::{files, variable};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const LARGEST: u64 = 32 << 20;

pub struct Pinned {
    path: &'static str,
    sha256: &'static str,
}

pub const MODEL: Pinned = Pinned {
    path: "onnx/model_quantized.onnx",
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};
pub const TOKENIZER: Pinned =
    Pinned { path: "tokenizer.json", sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0" };

fn address(hub: &str, file: &Pinned) -> String {
    format!("{}/{REPOSITORY}/resolve/{REVISION}/{}", hub.trim_end_matches('/'), file.path)
}

/// The revision's place in the Hugging Face cache, which other programs share.
fn cache_folder() -> Result<PathBuf> {
    let hub = match (variable("HF_HUB_CACHE"), variable("HF_HOME")) {
        (Some(hub), _) => PathBuf::from(hub),
        (None, Some(home)) => Path::new(&home).join("hub"),
        (None, None) => user_folder()?.join(".cache/huggingface/hub"),
    };
    Ok(hub.join(format!("models--{}", REPOSITORY.replace('/', "--"))).join("snapshots").join(REVISION))
}

impl Pinned {
    pub fn obtain(&self, model_dir: Option<&Path>) -> Result<Vec<u8>, ShadowError> {
        let folder = model_dir.map_or_else(cache_folder, |folder| Ok(folder.to_owned()));
        folder.and_then(|folder| self.read_or_fetch(&folder)).map_err(|error| {
            let source = |file| address("https://huggingface.co", file);
            ShadowError::Unavailable(format!(
                "the embedded shadow has no model, so turns wait: {error:#}\n\
                 Connect to the internet once, or set `model = \"lexical\"` under [shadow] (`--model lexical`), which \
                 needs no download,\nor put these files in a folder and name it as `model_dir` under [shadow]:\n  {}\n  {}",
                source(&MODEL),
                source(&TOKENIZER),
            ))
        })
    }

    fn read_or_fetch(&self, folder: &Path) -> Result<Vec<u8>> {
        // A file that was downloaded by hand lies directly in the folder.
        let places = [folder.join(self.path), folder.join(self.path.trim_start_matches("onnx/"))];
        let mut damaged = None;
        for place in &places {
            match std::fs::read(place) {
                Ok(bytes) if self.is(&bytes) => return Ok(bytes),
                Ok(_) => damaged = Some(place),
                Err(_) => {}
            }
        }
        if let Some(place) = damaged {
            bail!("{} does not have the SHA-256 {}; delete it to have it fetched again", place.display(), self.sha256);
        }
        let bytes = self.download().with_context(|| format!("cannot fetch {}", self.path))?;
        files::replace(&places[0], &bytes).with_context(|| format!("cannot write {}", places[0].display()))?;
        Ok(bytes)
    }

    fn is(&self, bytes: &[u8]) -> bool {
        hex::encode(Sha256::digest(bytes)) == self.sha256
    }

    fn download(&self) -> Result<Vec<u8>> {
        let is_offline =
            variable("HF_HUB_OFFLINE").is_some_and(|value| crate::config::parse::switch(&value) == Ok(true));
        ensure!(!is_offline, "HF_HUB_OFFLINE is set");
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        // The limit holds for each read, not for the whole download.
        let client = reqwest::blocking::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(60));
        let reply = client.build()?.get(address(&hub, self)).send().and_then(|reply| reply.error_for_status());
        let reply = reply.map_err(reqwest::Error::without_url)?;
        tracing::info!("fetching {} of {REPOSITORY}, which is needed only once", self.path);
        let mut bytes = Vec::new();
        reply.take(LARGEST).read_to_end(&mut bytes)?;
        ensure!(self.is(&bytes), "what came does not have the SHA-256 {}", self.sha256);
        Ok(bytes)
    }
}
