//! Turns and rollups as the bytes that are stored: JSON, compressed with Zstandard.
//!
//! One turn is too short to compress by itself, so it is compressed against `turn.dictionary`. That is a Zstandard
//! dictionary of the field names that turns have, with letter frequencies from made-up turns. It is part of the store's
//! format and must never change. `zstd -d -D turn.dictionary` reads a stored body.

use std::cell::RefCell;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Row};
use zstd::bulk::{Compressor, Decompressor};

use super::rows::listed;
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::stats::rollup::Rollup;

const DICTIONARY: &[u8] = include_bytes!("turn.dictionary");
const LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = Compressor::with_dictionary(LEVEL, DICTIONARY).expect("it is valid").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = Decompressor::with_dictionary(DICTIONARY).expect("it is valid").into();
}

pub fn body_of(turn: &TurnRecord) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, turn)?;
    Ok(COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&json))?)
}

/// Reads a row's body, as a turn or as a part of one.
pub fn body_from<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    let body: Vec<u8> = row.try_get(3)?;
    let size = zstd::zstd_safe::get_frame_content_size(&body).ok().flatten().context("it has no size")?;
    let size = u32::try_from(size)? as usize;
    let json = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&body, size))?;
    Ok(serde_json::from_str(str::from_utf8(&json)?)?)
}

pub fn turn_from(row: &AnyRow) -> Result<TurnRecord> {
    let key = row.try_get(0)?;
    let mut turn: TurnRecord = body_from(row).map_err(|error| {
        // Well-formed JSON with a value that is unknown here is no damage, and must not be "rescued" away.
        if error.downcast_ref().is_some_and(serde_json::Error::is_data) {
            anyhow!("turn {key} has a shape that this routewatch does not know; upgrade routewatch")
        } else {
            error.context(super::fault::Unreadable(key))
        }
    })?;
    turn.key = key;
    turn.identity.text = row.try_get(1)?;
    turn.reply_end = row.try_get(2)?;
    Ok(turn)
}

/// Asks for the turns that meet a condition, as rows that [`turn_from`] reads.
pub fn select(condition: &str) -> Query<'static, Any, AnyArguments> {
    sqlx::query(AssertSqlSafe(format!("SELECT key, text, reply, body, version FROM turns WHERE {condition}")))
}

pub fn select_keys(keys: &[Key]) -> Query<'static, Any, AnyArguments> {
    select(&format!("key IN ({})", listed(keys))).persistent(false)
}

/// The rows of the turns that come after `last_key`, which it moves on. A loop over this reads the whole store.
pub async fn next_rows(db: &mut AnyConnection, last_key: &mut Key) -> Result<Option<Vec<AnyRow>>> {
    let rows = select("key > $1 ORDER BY key LIMIT 2000").bind(*last_key).fetch_all(db).await?;
    let Some(last) = rows.last() else { return Ok(None) };
    *last_key = last.try_get(0)?;
    Ok(Some(rows))
}

pub fn pack(rollup: &Rollup) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&serde_json::to_vec(rollup)?, LEVEL)?)
}

pub fn unpack(bytes: &[u8]) -> Result<Rollup> {
    Ok(serde_json::from_slice(&zstd::decode_all(bytes)?)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_dictionary_never_changes() {
        assert_eq!(crate::routing::short_hash(super::DICTIONARY), "3a6a90a41a77bf86");
    }
}
