//! The vocabulary of routing. Nothing here touches a clock, a file, a store or a model.

pub mod assemble;
pub mod judge;
pub mod model;
pub mod naming;
pub mod privacy;
pub mod stats;

use std::time::{Duration, UNIX_EPOCH};

/// Milliseconds since the Unix epoch, or a span of them.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// RFC 3339, in UTC.
pub fn timestamp(at: Millis) -> String {
    const END_OF_9999: Millis = 253_402_300_799_999;
    let since_epoch = Duration::from_millis(at.clamp(0, END_OF_9999).unsigned_abs());
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string()
}

/// Declares a fieldless enum whose variants have one snake-case spelling in JSON, SQL and labels.
macro_rules! named {
    ($(#[$meta:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variants)* }
    };
}
pub(crate) use named;

/// Declares a struct that is stored as JSON. A field at its default is left out, so fields may be added but never renamed.
macro_rules! stored {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $kind:ty),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "crate::routing::is_default")] pub $field: $kind,)*
        }
    };
}
pub(crate) use stored;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The first 64 bits of a SHA-256, as hex: a stable name for some content.
pub fn short_hash(content: impl AsRef<[u8]>) -> String {
    short_hash_of_parts([content])
}

/// The same as of the parts joined.
pub fn short_hash_of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    use sha2::{Digest, Sha256};
    let hash = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    let mut digits = vec![0; 16];
    hex::encode_to_slice(&hash[..8], &mut digits).expect("a byte has two digits");
    String::from_utf8(digits).expect("digits are text")
}
