use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use super::check_writer::{Target, WriterFlags};
use super::offline::{Subject, pretty, print_result};
use super::origin::{Origin, OriginFlags};
use crate::config::home::expand_tilde;
use crate::config::parse;
use crate::eval::check::Checked;
use crate::eval::skill_files::{self, Skill};
use crate::overlay::OverlayFile;
use crate::routing::model::catalog::Catalog;

/// Say what is wrong with a server's tool list or a folder of skills, and how to mend it. No tool is called
#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["name", "line", "url", "file", "command"])))]
#[command(override_usage = "routewatch check [OPTIONS] <-- COMMAND... | --url URL | --file FILE | NAME | FOLDER>")]
pub struct Check {
    /// A recorded server whose stored catalogue to check, in place of starting it, or a folder that holds skills
    #[arg(value_name = "NAME|FOLDER", conflicts_with = "header")]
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
            (Some(name), _) => named(name)?,
            (_, Some(line)) => Origin::of_line(line)?,
            _ => self.server.origin().context("name the server")?,
        };
        let checked = self.check(&origin)?;
        print_result(&if self.json { pretty(&checked)? } else { checked.markdown() })?;
        Ok(ExitCode::from(u8::from(!checked.passed)))
    }

    fn check(&self, origin: &Origin) -> Result<Checked> {
        let mut skills = Vec::new();
        if let Origin::File(path) = origin
            && skill_files::may_be_at(path)
        {
            skills = skill_files::read(path)?;
            if !skills.iter().any(Skill::is_offered) {
                return Ok(Checked::of_skills(&path.display().to_string(), &skills, &Catalog::default()));
            }
        }
        let overlay = self.overlay.as_ref().map(|path| OverlayFile::read(path, None)).transpose()?;
        let subject = Subject::of(origin, overlay, &self.writer.keys())?;
        let mut checked = if skills.is_empty() {
            Checked::of(&subject.label, &subject.catalog)
        } else {
            Checked::of_skills(&subject.label, &skills, &subject.catalog)
        };
        let target = Target { subject: &subject, origin, overlay: self.overlay.as_deref() };
        if let Some(routing) = self.writer.run(&target)? {
            checked.add(routing);
        }
        Ok(checked)
    }
}

/// A server's source may lie in a folder of its name, so one plain word is a folder's only if that holds skills.
fn named(name: &str) -> Result<Origin> {
    let path = expand_tilde(Path::new(name))?;
    let is_path = name.starts_with('.') || name.contains(std::path::is_separator);
    if skill_files::may_be_at(&path) && (is_path || skill_files::read(&path).is_ok()) {
        return Ok(Origin::File(path));
    }
    ensure!(
        !name.starts_with(['.', '/', '~']),
        "there is no folder {name}; check its path, or give a list with --file"
    );
    Ok(Origin::Stored(name.into()))
}
