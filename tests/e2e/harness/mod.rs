//! A throwaway machine. It hides pipes and payloads, waits for conditions, and stops every process that it starts.

mod conversation;
pub mod fixtures;
pub mod http;
mod metrics;
pub mod ports;
#[cfg(unix)]
pub mod postgres;
pub mod prometheus;
pub mod provider;
pub mod router;
mod session;
pub mod stand_in;
pub mod traffic;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::conversation::Conversation;
pub use self::metrics::Metrics;
pub use self::session::Session;

/// Cargo gives a path of the system that builds the tests, so `scripts/test-windows` gives the one that Wine has.
pub const ROUTEWATCH: &str = match option_env!("ROUTEWATCH_UNDER_WINE") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_routewatch"),
};

/// Where in a home programs with a window keep their settings.
pub const APP_DATA: &str = cfg_select! {
    windows => { "AppData/Roaming" }
    target_os = "macos" => { "Library/Application Support" }
    _ => { ".config" }
};

pub fn files_tools() -> Value {
    let tool = |name, description| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    json!([
        tool("move_file", "Move or rename files and directories."),
        tool("read_file", "Read the contents of a text file."),
        tool("list_directory", "List the entries in a folder."),
        tool("search_files", "Search for files by a glob pattern."),
    ])
}

pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Windows has no modes: there a file takes its folder's permissions.
#[cfg(unix)]
pub fn mode(path: &Path) -> u32 {
    std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o777
}

/// Runs a command to its end with `input` on its stdin.
pub fn feed(command: &mut Command, input: &[u8]) -> Output {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; scripts/test sets it up"));
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// The stdout of a command that must succeed.
pub fn succeed(command: &mut Command, input: &[u8]) -> String {
    let output = feed(command, input);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}\n{}",
        output.status,
        text(&output.stdout),
        text(&output.stderr)
    );
    text(&output.stdout)
}

fn client() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

pub fn project_file(name: &str) -> PathBuf {
    std::path::absolute(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

/// A script in `tests/node`.
pub fn node_file(name: &str) -> PathBuf {
    project_file("tests/node").join(name)
}

/// Lets [`Running::ask_to_stop`] reach the command's process and no other. On Windows that takes a console of its own.
pub fn stoppable(command: &mut Command) -> &mut Command {
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(
        command,
        windows_sys::Win32::System::Threading::CREATE_NO_WINDOW,
    );
    command
}

/// A process that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    pub fn pid(&self) -> i32 {
        self.0.id().cast_signed()
    }

    /// Sends SIGTERM, or on Windows Ctrl-C, to a process that was started as [`stoppable`].
    pub fn ask_to_stop(&self) {
        // SAFETY: it takes no pointer.
        #[cfg(unix)]
        assert_eq!(unsafe { libc::kill(self.pid(), libc::SIGTERM) }, 0);
        #[cfg(windows)]
        succeed(Command::new(stand_in::path("ctrl-c")).arg(self.pid().to_string()), b"");
    }

    /// Without the program's own mapped pages, whose number depends on what the system has cached.
    #[cfg(target_os = "linux")]
    pub fn peak_memory_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = |field| {
            let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.trim_end_matches("kB").trim().parse::<u64>().unwrap()
        };
        (kib("VmHWM:") - kib("RssFile:")) >> 10
    }

    pub fn exit(&mut self) -> std::process::ExitStatus {
        wait_for("a process to end", || self.0.try_wait().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Ends the whole run, and names the test, unless the result is dropped within a quarter of an hour.
fn watchdog() -> mpsc::Sender<()> {
    let ((alive, ended), test) = (mpsc::channel(), std::thread::current());
    std::thread::spawn(move || {
        if ended.recv_timeout(Duration::from_secs(900)) == Err(mpsc::RecvTimeoutError::Timeout) {
            let _ = writeln!(std::io::stderr(), "{} hangs", test.name().unwrap_or("a test"));
            std::process::exit(101);
        }
    });
    alive
}

pub struct Laptop {
    _watchdog: mpsc::Sender<()>,
    folder: TempDir,
    environment: Vec<(String, String)>,
}

impl Laptop {
    /// With the lexical shadow, a free port and no autostart.
    pub fn new() -> Self {
        Self::named(if cfg!(windows) { "routewatch é&% " } else { "routewatch é?% " })
    }

    /// With no odd characters in its home's name, for other programs' sake.
    pub fn plain() -> Self {
        Self::named("home")
    }

    /// With a space and an accent in its home's name, as people have.
    pub fn personal() -> Self {
        Self::named("Zoë M ")
    }

    fn named(prefix: &str) -> Self {
        let folder = tempfile::Builder::new().prefix(prefix).tempdir().unwrap();
        Self { _watchdog: watchdog(), folder, environment: Vec::new() }
            .with("ROUTEWATCH_SHADOW_MODEL", "lexical")
            .with("ROUTEWATCH_MONITOR_LISTEN", "127.0.0.1:0")
            .with("ROUTEWATCH_MONITOR_AUTOSTART", "false")
            // No test looks for the machine's own Ollama.
            .with("OLLAMA_HOST", "none://")
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.environment.push((variable.into(), value.into()));
        self
    }

    pub fn with_autostart(self) -> Self {
        self.with("ROUTEWATCH_MONITOR_AUTOSTART", "")
    }

    /// With the default shadow. All tests share one download of its model.
    pub fn with_encoder(self) -> Self {
        let cache = project_file("target/tmp/huggingface");
        self.with("ROUTEWATCH_SHADOW_MODEL", "").with("HF_HOME", cache.to_str().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name.replace('/', std::path::MAIN_SEPARATOR_STR))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Puts routewatch into a folder of the home, and returns its path.
    pub fn install(&self, folder: &str) -> PathBuf {
        let program = self.path(folder).join("routewatch").with_extension(std::env::consts::EXE_EXTENSION);
        fs::create_dir_all(self.path(folder)).unwrap();
        fs::hard_link(ROUTEWATCH, &program).or_else(|_| fs::copy(ROUTEWATCH, &program).map(drop)).unwrap();
        program
    }

    /// Writes a program in `bin` that runs `scripted-server` with these steps, as npm's launchers run Node.js.
    pub fn write_program(&self, name: &str, steps: &str) {
        let server = stand_in::path("scripted-server");
        #[cfg(windows)]
        self.write(&format!("bin/{name}.cmd"), format!("@\"{}\" {steps}\r\n", server.display()));
        #[cfg(unix)]
        {
            self.write(&format!("bin/{name}"), format!("#!/bin/sh\nexec '{}' {steps}\n", server.display()));
            succeed(self.program("chmod").arg("+x").arg(format!("bin/{name}")), b"");
        }
    }

    /// Every file and folder in routewatch's home.
    pub fn stored(&self) -> Vec<PathBuf> {
        self.all_in(".routewatch")
    }

    /// A folder, and every file and folder below it.
    pub fn all_in(&self, folder: &str) -> Vec<PathBuf> {
        let mut paths = vec![self.path(folder)];
        let mut next = 0;
        while let Some(path) = paths.get(next) {
            paths.extend(
                fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path()).collect::<Vec<_>>(),
            );
            next += 1;
        }
        paths
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let is_kept = |name: &str| {
            ["HF_ENDPOINT", "SYSTEMROOT", "TEMP"].contains(&name.to_uppercase().as_str())
                || name.starts_with("SSL_")
                || name.to_uppercase().ends_with("_PROXY")
        };
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| is_kept(name)));
        let path = std::env::var_os("PATH").unwrap();
        let folders = std::iter::once(stand_in::FOLDER.clone()).chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(folders).unwrap());
        if cfg!(windows) {
            command.env("USERPROFILE", self.folder.path());
            command.env("APPDATA", self.path(APP_DATA)).env("LOCALAPPDATA", self.path("AppData/Local"));
        } else {
            command.env("HOME", self.folder.path());
        }
        command.envs(self.environment.iter().cloned()).current_dir(self.folder.path());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(ROUTEWATCH);
        // A backslash in a Windows path is no escape.
        let words = shlex::split(&line.replace(std::path::MAIN_SEPARATOR, "\0")).unwrap();
        command.args(words.iter().map(|word| word.replace('\0', std::path::MAIN_SEPARATOR_STR)));
        command
    }

    pub fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line), b"")
    }

    /// The stdout and stderr of a command that must exit with `code`.
    pub fn exit_with(&self, line: &str, code: i32) -> (String, String) {
        let output = feed(&mut self.command(line), b"");
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        assert_eq!(output.status.code(), Some(code), "{line}: {stdout}\n{stderr}");
        (stdout, stderr)
    }

    pub fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.exit_with(&format!("{line} --json"), code).0).unwrap()
    }

    /// Writes `intents.yaml`, for a server that has these tools and keeps what it is sent in `server.log`.
    pub fn suite(&self, tools: Value, yaml: &str) {
        self.write("tools.json", tools.to_string());
        self.write("intents.yaml", format!("server: logged-server\n{yaml}"));
    }

    /// The stderr of a command that must exit with `code`.
    pub fn fail(&self, line: &str, code: i32) -> String {
        self.exit_with(line, code).1
    }

    /// A host that has connected to the server `files`, and has listed its tools.
    pub fn connect(&self, flags: &str) -> Session {
        let mut session = Session::start(self, &format!("wrap --name files {flags} --"));
        session.list(files_tools());
        session
    }

    pub fn turns(&self) -> Vec<Value> {
        self.run("turns --json").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Some fields of each turn, as one line a turn.
    pub fn turn_fields(&self, fields: &[&str]) -> Vec<String> {
        let field = |value: &Value| value.as_str().map_or_else(|| value.to_string().replace('"', ""), str::to_owned);
        self.turns()
            .iter()
            .map(|turn| fields.iter().map(|name| field(&turn[name])).collect::<Vec<_>>().join(" | "))
            .collect()
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.run("report --format json")).unwrap()
    }

    /// Runs `serve` in the foreground.
    pub fn serve(&self) -> Running {
        let log = fs::File::create(self.path("serve.log")).unwrap();
        let monitor = Running(stoppable(&mut self.command("serve")).stderr(log).spawn().unwrap());
        wait_until("the monitor", || self.monitor_state().is_some_and(|state| state["pid"] == monitor.pid()));
        monitor
    }

    pub fn monitor_state(&self) -> Option<Value> {
        serde_json::from_str(&self.read(".routewatch/run/monitor.json")).ok()
    }

    pub fn request(&self, method: &str, path: &str) -> reqwest::blocking::RequestBuilder {
        let address = wait_for("the monitor's address", || Some(self.monitor_state()?["address"].as_str()?.to_owned()));
        client().request(method.parse().unwrap(), format!("http://{address}{path}"))
    }

    pub fn post_turns(&self, body: impl ToString) -> (u16, Value) {
        let reply = self.request("POST", "/v1/turns").body(body.to_string()).send().unwrap();
        (reply.status().as_u16(), serde_json::from_str(&reply.text().unwrap()).unwrap())
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.request("GET", "/metrics").send().unwrap().error_for_status().unwrap().text().unwrap())
    }

    /// The metrics from a monitor that runs just for this.
    pub fn scrape_once(&self) -> Metrics {
        let _monitor = self.serve();
        self.metrics()
    }
}

impl Drop for Laptop {
    fn drop(&mut self) {
        let _ = self.command("stop").output();
    }
}
