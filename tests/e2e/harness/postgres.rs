//! A real PostgreSQL on a free loopback port, with a password, TLS and a linguistic collation. It ends with its owner.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::ports::lasting_port;

pub const PASSWORD: &str = "hush-hush";
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub folder: PathBuf,
    port: u16,
    /// Stops the server and deletes its folder when its input closes, however the tests end.
    guard: Child,
}

fn is_root() -> bool {
    // SAFETY: it only reads.
    unsafe { libc::geteuid() == 0 }
}

/// The server refuses to run as root.
fn command(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).env("PGDATA", folder.join("data")).env("LC_ALL", "C");
    command
}

fn program(name: &str) -> PathBuf {
    let installed = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    installed
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; scripts/test sets it up"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("postgres").tempdir_in("/tmp").unwrap().keep();
        chown(&folder, is_root().then_some(NOBODY), None).unwrap();
        let guard = r#"read -r _; "$0" stop -m immediate; rm -rf "$PWD""#;
        let mut guarding = command("sh", &folder);
        guarding.args(["-c", guard]).arg(program("pg_ctl")).process_group(0);
        let guard = guarding.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::fs::write(folder.join("password"), PASSWORD).unwrap();
        let flags = "-U team --pwfile=password --auth-host=scram-sha-256 --auth-local=trust -E UTF8 --locale-provider=icu --icu-locale=en -N";
        run(command(program("initdb"), &folder).args(flags.split(' ')));
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout data/server.key -out data/server.crt \
                           -subj /CN=db -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        run(command("openssl", &folder).args(certificate.split_whitespace()));
        let postgres = Self { folder, port: lasting_port(), guard };
        postgres.control("start");
        postgres
    }

    /// `start`, or `stop`, which is as sudden as a crash.
    pub fn control(&self, action: &str) {
        let options = format!("-p {} -k {} -h 127.0.0.1 -c ssl=on -c fsync=off", self.port, self.folder.display());
        run(command(program("pg_ctl"), &self.folder).args([
            action,
            "-w",
            "-m",
            "immediate",
            "-l",
            "log",
            "-o",
            &options,
        ]));
    }

    pub fn sql(&self, statement: &str) -> String {
        let mut psql = command(program("psql"), &self.folder);
        run(psql
            .args(["-XAt", "-U", "team", "-d", "postgres", "-p", &self.port.to_string(), "-c", statement, "-h"])
            .arg(&self.folder))
    }

    pub fn url(&self) -> String {
        format!("postgres://team:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.guard.wait();
    }
}
