//! The monitor's life: one to a home, started by whichever edge finds none, and stopped on request.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::config::home::HOME_VARIABLE;
use crate::providers;
use crate::store::FORMAT;
use crate::system::{files, locks, own_program, variable};

const LOCK: &str = "monitor.lock";
const STATE: &str = "monitor.json";
const STOP: &str = "monitor.stop";
const GATEWAYS: &str = "gateways";
const LONGEST_LOG: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(40);

/// The variables that the monitor needs. The rest of an edge's environment is the server's, secrets and all.
const VARIABLES: &[&str] = &[
    "HOME",
    "PATH",
    "USER",
    // A host's program finds its keychain and its caches by these.
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "APPDATA",
    "LOCALAPPDATA",
    "COMSPEC",
    "PATHEXT",
    "NODE_EXTRA_CA_CERTS",
    "USERPROFILE",
    // Windows spells its own folders with these, such as the one for an administrator's settings.
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "TMPDIR",
    "TEMP",
    "TMP",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_HUB_OFFLINE",
    "HF_ENDPOINT",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

/// What a running monitor says of itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub pid: u32,
    pub address: Option<SocketAddr>,
    /// Why the monitor has no address.
    pub problem: Option<String>,
    /// The store's format that the monitor works with. One of format 7 does not say.
    #[serde(default)]
    pub format: usize,
}

pub fn is_running(home: &Home) -> bool {
    locks::is_held(&home.run(LOCK))
}

/// There is no state if no monitor runs, or if it has only just started.
pub fn state(home: &Home) -> Option<State> {
    if !is_running(home) {
        return None;
    }
    serde_json::from_slice(&fs::read(home.run(STATE)).ok()?).ok()
}

/// The right to be this home's monitor.
pub struct MonitorLock {
    home: Home,
    _lock: File,
}

impl MonitorLock {
    pub fn take(home: &Home) -> Result<Option<Self>> {
        let lock = home.run(LOCK);
        let taken = locks::try_take(&lock).with_context(|| format!("cannot lock {}", lock.display()))?;
        Ok(taken.map(|lock| {
            let _ = files::patiently(|| fs::remove_file(home.run(STATE)));
            let _ = files::patiently(|| fs::remove_file(home.run(STOP)));
            Self { home: home.clone(), _lock: lock }
        }))
    }

    pub fn publish(&self, address: Result<SocketAddr, String>) -> Result<()> {
        let state =
            State { pid: std::process::id(), address: address.clone().ok(), problem: address.err(), format: FORMAT };
        let file = self.home.run(STATE);
        files::replace(&file, &serde_json::to_vec(&state)?).with_context(|| format!("cannot write {}", file.display()))
    }

    /// True after `stop`, and once the home has been deleted: the lock then keeps out no second monitor.
    /// A lock that only cannot be opened just now is still this monitor's.
    pub fn is_revoked(&self) -> bool {
        let lock = self.home.run(LOCK);
        let is_free = File::open(&lock).is_ok_and(|file| file.try_lock_shared().is_ok());
        is_free || !lock.exists() || self.home.run(STOP).exists()
    }
}

/// Asks through a file, which works everywhere and cannot hit another process. False if no monitor ran.
pub fn stop(home: &Home) -> Result<bool> {
    let (asked, was_running) = (Instant::now(), is_running(home));
    while is_running(home) {
        if asked.elapsed() > PATIENCE {
            let pid = state(home).map_or_else(String::new, |state| format!(" {}", state.pid));
            bail!("the monitor does not stop; end its process{pid}, which loses nothing");
        }
        files::patiently(|| files::private().open(home.run(STOP)))?;
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(was_running)
}

/// Starts a monitor unless one runs, and does not wait for it. If several start at once, all but one exit.
pub fn ensure_running(home: &Home) -> io::Result<()> {
    // Another host may have started the monitor, or may start the next one.
    for name in gateway_variables() {
        files::create_private_dir(&home.run(GATEWAYS))?;
        files::private().open(home.run(GATEWAYS).join(name))?;
    }
    if is_running(home) {
        // One from before an upgrade cannot use the migrated store. The next look finds its lock free.
        let is_outdated = state(home).is_some_and(|state| state.format < FORMAT);
        return if is_outdated { files::private().open(home.run(STOP)).map(drop) } else { Ok(()) };
    }
    let log = files::private().append(true).open(home.monitor_log())?;
    if log.metadata()?.len() > LONGEST_LOG {
        files::private().truncate(true).open(home.monitor_log())?;
    }
    let of_logins = providers::ALL.iter().filter_map(|provider| match &provider.access {
        providers::Access::Login(program) => Some(&program.folder.0),
        providers::Access::Api(_) => None,
    });
    let needed = Vec::from_iter(VARIABLES.iter().chain(of_logins));
    let is_needed =
        |name: &str| name.starts_with("ROUTEWATCH_") || needed.iter().any(|own| own.eq_ignore_ascii_case(name));
    let mut monitor = Command::new(own_program()?);
    monitor.args(["serve", "--detached"]).current_dir(home.path().ancestors().last().unwrap_or(home.path()));
    monitor.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_needed)));
    monitor.env(providers::WITHHELD, home.run(GATEWAYS));
    monitor.env(HOME_VARIABLE, home.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    spawn_detached(&mut monitor)
}

/// The names of the variables here that name a gateway. It may be the user's or the server's, so the monitor can neither
/// use it nor send the words past it.
fn gateway_variables() -> Vec<&'static str> {
    let is_usual = |value: &str| {
        let mut apis = providers::ALL.iter().filter_map(|provider| provider.api());
        ["0", "false"].contains(&value) || apis.any(|api| api.address == value.trim_end_matches('/'))
    };
    let names = providers::ALL.iter().flat_map(|provider| provider.gateway_variables).copied();
    names.filter(|name| variable(name).is_some_and(|value| !is_usual(&value))).collect()
}

/// In a session of its own, out of reach of a kill of the host's group, and no child of the edge.
#[cfg(unix)]
fn spawn_detached(monitor: &mut Command) -> io::Result<()> {
    use std::os::unix::process::CommandExt;
    // A host may have left further copies of its pipes open, which only closing all that are there can catch.
    let open = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let inherited: Vec<i32> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|&fd| fd > 2).collect();
    // SAFETY: the closure allocates nothing and makes only async-signal-safe calls.
    unsafe {
        monitor.pre_exec(move || {
            inherited.iter().for_each(|&fd| _ = libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC));
            libc::setsid();
            libc::nice(10);
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            }
        });
    }
    // An edge adopts its server's orphans, and must not adopt this one. Its own reaping may come before the wait.
    let adopts = set_adopting(false);
    let started = monitor.spawn().map(|mut between| drop(between.wait()));
    set_adopting(adopts);
    started
}

/// Returns whether orphans fell to this process before.
#[cfg(unix)]
fn set_adopting(_adopts: bool) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: `before` outlives the call that writes it.
    unsafe {
        let mut before: libc::c_int = 0;
        libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut before);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(_adopts));
        before != 0
    }
    #[cfg(not(target_os = "linux"))]
    false
}

#[cfg(windows)]
fn spawn_detached(monitor: &mut Command) -> io::Result<()> {
    use std::os::windows::process::CommandExt;

    use windows_sys::Win32::System::Threading::{
        BELOW_NORMAL_PRIORITY_CLASS, CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS,
    };
    crate::system::windows::keep_stdio_from_children();
    let flags = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP | BELOW_NORMAL_PRIORITY_CLASS;
    // Where the host's job forbids breaking away, the monitor ends with the host and the next edge starts another.
    let started = monitor.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn();
    started.or_else(|_| monitor.creation_flags(flags).spawn()).map(drop)
}
