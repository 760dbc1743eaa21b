//! A proxy's sign that it cannot reach its upstream. It lasts no longer than the proxy's process.

use std::io;
use std::path::PathBuf;

use crate::config::Home;
use crate::routing::Millis;
use crate::system;
use crate::system::locks::{self, Presence};

/// As much of a server's name as fits into a file's, in hex.
const LONGEST_NAME: usize = 100;

fn folder(home: &Home) -> PathBuf {
    home.run("outages")
}

pub fn announce(home: &Home, server: &str) -> io::Result<Presence> {
    let server = hex::encode(&server[..server.floor_char_boundary(LONGEST_NAME)]);
    Presence::announce(&folder(home), &format!("{server}-{}-{}", system::now(), system::unique_id()))
}

/// The servers that a running proxy cannot reach, each with the time since which it cannot.
pub fn present(home: &Home) -> Vec<(String, Millis)> {
    let read = |name: String| {
        let mut parts = name.split('-');
        Some((String::from_utf8(hex::decode(parts.next()?).ok()?).ok()?, parts.next()?.parse().ok()?))
    };
    let mut outages: Vec<_> = locks::present(&folder(home)).into_iter().filter_map(read).collect();
    outages.sort();
    outages
}
