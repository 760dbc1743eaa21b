//! Small programs that tests start as servers. They are this test program under another name, so that they need no
//! shell and run on every system.

use std::fs::{self, File};
use std::io::{Read, Write, stderr, stdin, stdout};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio, exit};
use std::sync::LazyLock;
use std::{env, thread};

use super::ROUTEWATCH;

/// The variable that tells `socket-server` where its test listens.
pub const ADDRESS: &str = "STAND_IN_ADDRESS";

const NAMES: &[&str] = match cfg!(windows) {
    true => &["socket-server", "logged-server", "scripted-server", "cat", "true", "ctrl-c"],
    false => &["socket-server", "logged-server", "scripted-server"],
};

/// The folder that holds them, which is first on every laptop's `PATH`.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let own = env::current_exe().unwrap();
    let folder = own.with_extension("stand-ins");
    fs::create_dir_all(&folder).unwrap();
    let built_at = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    for name in NAMES {
        let path = folder.join(name).with_extension(env::consts::EXE_EXTENSION);
        if built_at(&path) == built_at(&own) {
            continue;
        }
        let draft = path.with_extension(std::process::id().to_string());
        fs::hard_link(&own, &draft).unwrap();
        fs::rename(&draft, path).unwrap();
        // A rename does nothing if both names are of one file.
        let _ = fs::remove_file(draft);
    }
    folder
});

pub fn path(name: &str) -> PathBuf {
    FOLDER.join(name).with_extension(env::consts::EXE_EXTENSION)
}

#[ctor::ctor(unsafe)]
fn run_in_place_of_the_tests() {
    let arguments: Vec<String> = env::args().collect();
    let name = Path::new(&arguments[0]).file_stem().unwrap().to_str().unwrap();
    match name {
        "socket-server" => socket_server(&env::var(ADDRESS).unwrap()),
        "logged-server" => logged_server(),
        "scripted-server" => arguments[1..].iter().for_each(|step| perform(step)),
        "cat" => copy(stdin(), &mut [&mut stdout()]),
        "true" => {}
        #[cfg(windows)]
        "ctrl-c" => press_ctrl_c(arguments[1].parse().unwrap()),
        _ => return,
    }
    exit(0);
}

/// Holds nothing back, as `io::copy` into a line-buffered stream would.
fn copy(mut from: impl Read, to: &mut [&mut dyn Write]) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if to.iter_mut().any(|to| to.write_all(&buffer[..length]).and_then(|()| to.flush()).is_err()) {
            return;
        }
    }
}

/// Connects its input and output to a test's socket.
fn socket_server(address: &str) {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| copy(&socket, &mut [&mut stdout()]));
        copy(stdin(), &mut [&mut &socket]);
    });
}

/// Has the tools of the home's `tools.json`.
fn tool_server() -> Command {
    let mut server = Command::new(ROUTEWATCH);
    server.arg("stub-server").arg(env::home_dir().unwrap().join("tools.json"));
    server
}

/// A [`tool_server`] that keeps its environment in `server.env`, and what it is sent in `server.log`.
fn logged_server() {
    let variables: String = env::vars().map(|(name, value)| format!("{name}={value}\n")).collect();
    fs::write("server.env", variables).unwrap();
    println!("a banner");
    let mut log = File::options().create(true).append(true).open("server.log").unwrap();
    let mut server = tool_server().stdin(Stdio::piped()).spawn().unwrap();
    copy(stdin(), &mut [&mut log, &mut server.stdin.take().unwrap()]);
    server.wait().unwrap();
}

/// One argument of `scripted-server`.
fn perform(step: &str) {
    match step.split_once('=').unwrap_or((step, "")) {
        ("print", text) => copy(text.as_bytes(), &mut [&mut stdout()]),
        ("print-file", path) => copy(File::open(path).unwrap(), &mut [&mut stdout()]),
        ("complain", text) => eprintln!("{text}"),
        ("complain-file", path) => copy(File::open(path).unwrap(), &mut [&mut stderr()]),
        ("complain-of", name) => eprintln!("no licence {}", env::var(name).unwrap()),
        ("save", name) => fs::write(env::home_dir().unwrap().join(name), env::var(name).unwrap_or_default()).unwrap(),
        ("serve-tools", _) => drop(tool_server().status()),
        // This is a router that finds no tool for questions with the word, and has no opinion on the others.
        ("route-to-none", word) => {
            for question in stdin().lines() {
                println!("{}", if question.unwrap().contains(word) { r#"{"needs": []}"# } else { "null" });
            }
        }
        // This is another copy of a host, with a server of that name.
        ("wrap", name) => drop(Command::new(ROUTEWATCH).args(["wrap", "--name", name, "--", "cat"]).status()),
        ("read-line", _) => drop(stdin().read_line(&mut String::new())),
        ("cat", _) => copy(stdin(), &mut [&mut stdout()]),
        ("linger", _) => thread::sleep(std::time::Duration::from_secs(600)),
        ("arguments", _) => println!("{:?}", env::args().skip(1).collect::<Vec<_>>()),
        ("exit", code) => exit(code.parse().unwrap()),
        _ => {}
    }
}

/// Only a process of the same console can do that.
#[cfg(windows)]
fn press_ctrl_c(pid: u32) {
    use windows_sys::Win32::System::Console::*;
    // SAFETY: none of the calls takes a pointer. Without a handler, this process ignores its own Ctrl-C.
    unsafe {
        FreeConsole();
        assert!(AttachConsole(pid) != 0 && SetConsoleCtrlHandler(None, 1) != 0);
        assert!(GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) != 0);
    }
}
