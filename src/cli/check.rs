use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};

use super::check_writer::{Target, WriterFlags};
use super::offline::{Subject, pretty, print_result};
use super::origin::{Origin, OriginFlags};
use crate::config::parse;
use crate::eval::check::Checked;
use crate::overlay::OverlayFile;

/// Say what is wrong with a server's tool list, and how to mend it. No tool is called
#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["name", "line", "url", "file", "command"])))]
#[command(override_usage = "routewatch check [OPTIONS] <-- COMMAND... | --url URL | --file FILE | NAME>")]
pub struct Check {
    /// A recorded server whose stored catalogue to check, in place of starting it
    #[arg(conflicts_with = "header")]
    name: Option<String>,
    #[command(flatten)]
    server: OriginFlags,
    /// The server's command as one text, as `eval` takes it
    #[arg(long = "server", value_name = "\"CMD\"", conflicts_with = "header")]
    line: Option<String>,
    /// A file that replaces tools' descriptions, or hides tools
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    overlay: Option<PathBuf>,
    /// Print JSON in place of Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    writer: WriterFlags,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let origin = match (&self.name, &self.line) {
            (Some(name), _) => Origin::Stored(name.clone()),
            (_, Some(line)) => Origin::of_line(line)?,
            _ => self.server.origin().context("name the server")?,
        };
        let overlay = self.overlay.as_ref().map(|path| OverlayFile::read(path, None)).transpose()?;
        let subject = Subject::of(&origin, overlay, &self.writer.keys())?;
        let mut checked = Checked::of(&subject.label, &subject.catalog);
        let target = Target { subject: &subject, origin: &origin, overlay: self.overlay.as_deref() };
        if let Some(routing) = self.writer.run(&target)? {
            checked.add(routing);
        }
        print_result(&if self.json { pretty(&checked)? } else { checked.markdown() })?;
        Ok(ExitCode::from(u8::from(!checked.passed)))
    }
}
