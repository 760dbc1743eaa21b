//! Loopback ports for servers that cannot choose their own.

/// A free one below those that the system hands out, so that it is still free after a restart.
pub fn lasting_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| 20_000 + (getrandom::u32().unwrap() % 10_000) as u16);
    ports.find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
