//! Whatever happens here, the host must notice nothing: exit code 0, a silent stderr, and a reply that changes nothing.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::config::{Home, Settings, UNRECORDED, excluded_turns, pause};
use crate::hosts::{self, payload::Payload};
use crate::monitor::{daemon, notice};
use crate::routing::Millis;
use crate::routing::model::event::What;
use crate::routing::model::hook::{HookAction, HookEvent};
use crate::spool::SpoolWriter;
use crate::system::{self, lineage, locks};

const LONGEST_PAYLOAD: u64 = 64 << 20;

/// Record a host's prompt, tool call or stop. The host runs this, with its payload on stdin
#[derive(Args)]
pub struct Hook {
    /// The host's id, as `init --host` takes it. The payload outranks it
    host: Option<String>,
    /// In place of ROUTEWATCH_HOME, which a host may not pass on
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
}

/// Reads its own arguments, since a mistake in them must not fail.
pub fn run(arguments: &[OsString]) {
    std::panic::set_hook(Box::new(|_| {}));
    system::survive_file_size_limit();
    let at = system::now();
    let claimed = arguments.iter().find_map(|word| hosts::parse(word.to_str()?).ok());
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        let _ = io::stdin().take(LONGEST_PAYLOAD).read_to_end(&mut bytes);
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
    let _ = catch_unwind(|| {
        let text = hosts::input::decode(&bytes, &std::env::temp_dir());
        let payload = Payload::read(&text, claimed);
        let home = match arguments.windows(2).find(|two| two[0] == "--home") {
            Some(flag) => Some(Home::at(Path::new(&flag[1]).components().collect::<PathBuf>())),
            None => Home::locate().ok(),
        };
        let home = home.filter(|_| system::variable(UNRECORDED).is_none());
        let reply = home.as_ref().and_then(|home| reply_with_notice(home, at, &payload));
        let _ = io::stdout().write_all(reply.as_deref().unwrap_or(payload.neutral_reply()).as_bytes());
        home.map(|home| record(&home, at, &payload))
    });
}

fn reply_with_notice(home: &Home, at: Millis, payload: &Payload) -> Option<String> {
    let notices = payload.notices()?;
    let line = notice::take(home, at, notices.is_attended)?;
    Some(format!("{}\n", (notices.reply)(line)))
}

fn record(home: &Home, at: Millis, payload: &Payload) -> anyhow::Result<()> {
    let (settings, is_paused) = (Settings::load(home), pause::is_paused(home));
    let privacy = settings.as_ref().ok().map(|settings| &settings.privacy);
    let Some(mut event) = payload.event(privacy, || home.argument_key().ok()) else { return Ok(()) };
    let mut spool = SpoolWriter::new(home, None);
    // Settings that cannot be read may hold an exclusion.
    let Ok(settings) = settings else {
        if !is_paused {
            spool.finish_with_loss(1);
        }
        return Ok(());
    };
    let mut folders = payload.folders();
    if folders.is_empty() {
        folders.push(std::env::current_dir()?);
    }
    let is_unrecorded = is_paused || folders.iter().any(|folder| settings.privacy.excludes_folder(folder));
    let is_withheld = is_unrecorded || excluded_turns::includes(home, at, &event);
    if is_withheld {
        let _ = excluded_turns::note(home, at, &event);
        if let HookAction::Stop(repeated) = &mut event.step {
            *repeated = None;
        }
    }
    // A call to an excluded server must still take away a prompt that was written before.
    if is_unrecorded && !matches!(&event.step, HookAction::Call(call) if settings.privacy.excludes_call(call)) {
        return Ok(());
    }
    if !matches!(event.step, HookAction::Abort) {
        event.lineage = lineage::ancestors();
        event.writers = locks::present(&home.presences()).into_iter().collect();
    }
    match event.step {
        HookAction::Prompt(_) => payload.add_settings(&mut event, &folders, &settings.privacy),
        HookAction::Stop(_) => {
            for (at, call) in payload.unhooked_calls() {
                let mut event = HookEvent { step: HookAction::Call(call), ..event.clone() };
                settings.privacy.filter_event(&mut event);
                spool.append(at, What::Hook(event));
            }
            event.reply = payload.reply(settings.store.keep_replies && !is_withheld);
        }
        _ => {}
    }
    if !is_withheld {
        event.skills = payload.skills();
    }
    settings.privacy.filter_event(&mut event);
    spool.append(at, What::Hook(event));
    let written = spool.flush();
    if settings.monitor.autostart {
        daemon::ensure_running(home)?;
    }
    Ok(written?)
}
