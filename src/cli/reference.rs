//! Makes the manual's page of commands from their help texts.

use clap::CommandFactory;

use super::Cli;

const INTRODUCTION: &str = "# Commands

This page holds what `--help` prints for each command. [Settings](settings.md) lists what `config.toml` may hold, and
[the monitor's page](monitor.md#exit-codes) gives the exit codes.
";

fn help(words: &[&str]) -> String {
    let line = [&["routewatch"], words, &["--help"]].concat();
    let help = Cli::command().term_width(110).try_get_matches_from(line).unwrap_err().to_string();
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    format!("```text\n{}\n```\n", lines.join("\n"))
}

#[test]
fn the_page_of_commands_is_up_to_date() {
    let mut page = format!("{INTRODUCTION}\n{}", help(&[]));
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "give `{}` of `{name}` a doc comment", argument.get_id());
        }
        page += &format!("\n## `{name}`\n\n{}", help(&[name]));
    }
    crate::check_generated_page("commands.md", "the doc comments in src/cli", &page);
}
