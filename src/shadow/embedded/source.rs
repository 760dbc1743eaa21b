//! Where an encoder comes from: the default one by its pinned hashes, any other by hub name or folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use routewatch_encoder::{Config, Encoder, Weights};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::hub::{HUB, Snapshot, sha256};
use crate::config::{Home, ShadowSettings, parse};
use crate::shadow::ShadowError;
use crate::system::files::TextFile;

const DEFAULT_REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const DEFAULT_COMMIT: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_WEIGHTS: [&str; 2] =
    ["onnx/model_quantized.onnx", "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"];
const DEFAULT_TOKENIZER: [&str; 2] = [TOKENIZER, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"];

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
const POOLING: &str = "1_Pooling/config.json";

pub fn default_encoder(settings: &ShadowSettings) -> Result<Encoder, ShadowError> {
    let snapshot = Snapshot { repository: DEFAULT_REPOSITORY, commit: DEFAULT_COMMIT.into() };
    let config = Config {
        model_type: "bert".into(),
        hidden_act: "gelu".into(),
        hidden_size: 384,
        intermediate_size: 1536,
        num_attention_heads: 12,
        num_hidden_layers: 6,
        layer_norm_eps: 1e-12,
        ..Config::default()
    };
    let load = || {
        let folder = settings.model_dir.clone().map_or_else(|| snapshot.folder(), Ok)?;
        let tokenizer = pinned(&snapshot, &folder, DEFAULT_TOKENIZER)?;
        let weights = Weights::from_quantized_onnx(pinned(&snapshot, &folder, DEFAULT_WEIGHTS)?)?;
        Encoder::new(&config, &weights, &tokenizer, settings.threads)
    };
    let [weights, tokenizer] = [DEFAULT_WEIGHTS[0], TOKENIZER].map(|file| snapshot.address(HUB, file));
    load().map_err(|problem| {
        let cause = format!(
            "it has no model: {problem:#}\n\
             Connect to the internet once, or set `model = \"lexical\"` under [shadow] (`--model lexical`), which needs no \
             download,\nor put these files in a folder and name it as `model_dir` under [shadow]:\n  {weights}\n  {tokenizer}"
        );
        ShadowError::unavailable("the embedded shadow", cause)
    })
}

fn pinned(snapshot: &Snapshot, folder: &Path, [file, hash]: [&str; 2]) -> Result<Vec<u8>> {
    // A file that was downloaded by hand lies directly in the folder.
    let places = [folder.join(file), folder.join(file.trim_start_matches("onnx/"))];
    let place = places.iter().find(|place| place.is_file()).unwrap_or(&places[0]);
    ensure!(place.is_file() || snapshot.download(file, folder, Some(hash))?, "the hub refuses {file}");
    let bytes = std::fs::read(place).context(place.display().to_string())?;
    ensure!(
        sha256(bytes.as_slice())? == hash,
        "{} does not have the SHA-256 {hash}. Delete it to have it fetched again, or, if it is another encoder's, set \
         `model = \"embedded:FOLDER\"`",
        place.display()
    );
    Ok(bytes)
}

pub fn named_encoder(name: &str, settings: &ShadowSettings) -> Result<Encoder> {
    let path = parse::path(name).map_err(anyhow::Error::msg)?;
    // A monitor has no working folder of the user's, so a relative path is also looked for beside `config.toml`.
    let places = [Home::locate()?.path().join(&path), path];
    let folder = places.into_iter().find(|place| place.is_dir()).map_or_else(|| fetch(name), Ok)?;
    for file in [CONFIG, TOKENIZER, WEIGHTS] {
        ensure!(
            folder.join(file).is_file(),
            "{} has no {file}; it needs {CONFIG}, {TOKENIZER} and {WEIGHTS}",
            folder.display()
        );
    }
    let pooling: Map<String, Value> = read_json(&folder, POOLING)?;
    let mut config: Config = read_json(&folder, CONFIG)?;
    for (mode, _) in pooling.iter().filter(|(key, is_on)| key.starts_with("pooling_mode_") && **is_on == true) {
        match mode.as_str() {
            "pooling_mode_cls_token" => config.pools_first = true,
            "pooling_mode_mean_tokens" => {}
            _ => bail!("it pools neither by the mean nor by the first token; choose a model that does"),
        }
    }
    let tokenizer = TextFile::read(&folder.join(TOKENIZER)).context(TOKENIZER)?.unwrap_or_default().text;
    let file = std::fs::File::open(folder.join(WEIGHTS)).context(WEIGHTS)?;
    // SAFETY: models' files are replaced by renaming, and not written in place.
    let mapped = bytes::Bytes::from_owner(unsafe { memmap2::Mmap::map(&file) }.context(WEIGHTS)?);
    let weights = Weights::from_safetensors(mapped).with_context(|| format!("{WEIGHTS} is damaged"))?;
    Encoder::new(&config, &weights, tokenizer.as_bytes(), settings.threads)
}

fn fetch(repository: &str) -> Result<PathBuf> {
    let hub_name = regex::Regex::new("^[[:alnum:]][[:word:].-]*/[[:alnum:]][[:word:].-]*$")?;
    ensure!(hub_name.is_match(repository), "it is neither a folder nor a hub name such as OWNER/MODEL");
    let snapshot = Snapshot::of(repository)?;
    let folder = snapshot.folder()?;

    for file in [CONFIG, POOLING, TOKENIZER, WEIGHTS] {
        let is_there = snapshot.obtain(file)?;
        ensure!(is_there || file == POOLING, "the hub has no {file} for it; choose a sentence-transformers model");
        if file == CONFIG {
            read_json::<Config>(&folder, CONFIG)?.first_position()?;
        }
    }
    Ok(folder)
}

fn read_json<T: DeserializeOwned + Default>(folder: &Path, file: &'static str) -> Result<T> {
    let Some(content) = TextFile::read(&folder.join(file)).context(file)? else { return Ok(T::default()) };
    serde_json::from_str(&content.text).context(file)
}
