//! Which programs a command line runs. It reads POSIX shells' syntax, and as much of PowerShell's as hosts write.

use memchr::{memchr, memmem};

/// Deeper substitutions are not read, so that no line can exhaust the stack.
const DEEPEST: usize = 16;
/// A shell's script is read a second time, so each one within another may double the work.
const DEEPEST_SCRIPT: usize = 3;
/// The program is among this many of a command's first words.
const MOST_WORDS: usize = 32;

const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];
const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "dash", "pwsh", "powershell", "cmd"];
/// The programs that run another, each with those of its options that take the next word.
const LAUNCHERS: &[(&[&str], &[&str])] = &[
    (&["sudo", "doas"], &["-u", "-g", "-C", "-D", "-p", "--user", "--group"]),
    (&["env"], &["-u", "-C", "--unset", "--chdir"]),
    (&["timeout", "gtimeout"], &["-s", "-k", "--signal"]),
    (&["xargs"], &["-I", "-E", "-a", "-d"]),
    (&["npx", "pnpx", "bunx", "uvx"], &["-p", "--package", "--from", "--with"]),
    (&["command", "exec", "time", "nice", "nohup", "stdbuf", "watch"], &[]),
];
/// The package managers' commands that do the same.
const MANAGERS: [[&str; 2]; 5] = [["npm", "exec"], ["pnpm", "exec"], ["pnpm", "dlx"], ["yarn", "dlx"], ["uv", "run"]];

type Each<'e> = &'e mut dyn FnMut(&str, &[&str]);

/// Calls `each` with the bare name and the first arguments of every program in the line. One in a loop comes once.
pub fn each_program(line: &str, each: Each) {
    Script { text: line, at: 0, depth: 0, documents: Vec::new(), each }.commands(None);
}

struct Script<'t, 'e> {
    text: &'t str,
    at: usize,
    depth: usize,
    /// The last lines of the here-documents that begin after the current line.
    documents: Vec<String>,
    each: Each<'e>,
}

impl<'t> Script<'t, '_> {
    fn rest(&self) -> &'t [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn advance(&mut self, bytes: usize) {
        self.at = self.text.len().min(self.at + bytes);
    }

    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        self.advance(self.rest().iter().take_while(|&&byte| is_skipped(byte)).count());
    }

    fn skip_past(&mut self, end: &[u8]) {
        self.at = memmem::find(self.rest(), end).map_or(self.text.len(), |found| self.at + found + end.len());
    }

    /// Reads what an opening bracket or backquote of some bytes has begun.
    fn nested(&mut self, opening: usize, closer: u8) {
        self.advance(opening);
        self.depth += 1;
        if self.depth > DEEPEST {
            self.at = self.text.len();
        }
        self.commands(Some(closer));
        self.depth -= 1;
    }

    fn commands(&mut self, closer: Option<u8>) {
        // Between `case … in` or `;;` and the next `)` the words are patterns.
        let (mut words, mut is_pattern) = (Vec::new(), false);
        loop {
            match *self.rest() {
                [b' ' | b'\t' | b'\r', ..] => self.advance(1),
                [b'\\', b'\n', ..] => self.advance(2),
                [b'\\', b'\r', b'\n', ..] => self.advance(3),
                [b'#', ..] => self.skip_while(|byte| byte != b'\n'),
                [b'(' | b'|' | b'\n', ..] if is_pattern => self.advance(1),
                [b')', ..] if is_pattern => {
                    is_pattern = false;
                    self.advance(1);
                }
                [b'(', b'(', ..] => self.skip_past(b"))"),
                // This defines a function, whose name is no run of it.
                [b'(', b')', ..] => {
                    words.clear();
                    self.advance(2);
                }
                [b'(', ..] => {
                    self.run(&mut words);
                    self.nested(1, b')');
                }
                [b'<' | b'>', b'(', ..] => self.nested(2, b')'),
                [b'<' | b'>', ..] | [b'&' | b'0'..=b'9', b'>', ..] => self.redirection(closer),
                [] => return self.run(&mut words),
                [byte, ..] if Some(byte) == closer => {
                    self.advance(1);
                    return self.run(&mut words);
                }
                [byte @ (b';' | b'&' | b'|' | b')' | b'\n'), ..] => {
                    is_pattern = self.rest().starts_with(b";;");
                    self.run(&mut words);
                    self.advance(1 + usize::from(is_pattern));
                    if byte == b'\n' {
                        self.skip_documents();
                    }
                }
                _ => match self.word(closer) {
                    word if is_pattern => is_pattern = word != "esac",
                    "in" if matches!(words[..], [.., "case", _]) => (words, is_pattern) = (Vec::new(), true),
                    word if words.len() < MOST_WORDS => words.push(word),
                    _ => {}
                },
            }
        }
    }

    fn redirection(&mut self, closer: Option<u8>) {
        let is_document = self.rest().starts_with(b"<<") && !self.rest().starts_with(b"<<<");
        self.advance(1);
        self.skip_while(|byte| matches!(byte, b'<' | b'>' | b'&' | b'|') || (is_document && byte == b'-'));
        self.skip_while(|byte| byte == b' ');
        let target = self.word(closer);
        if is_document {
            self.documents.push(target.replace(['\'', '"', '\\'], ""));
        }
    }

    fn skip_documents(&mut self) {
        for last in std::mem::take(&mut self.documents) {
            // No line equals several, and to compare each line with them all would take quadratic time.
            if last.contains('\n') {
                self.at = self.text.len();
            }
            while !self.rest().is_empty() {
                self.skip_while(|byte| byte == b'\t');
                if let Some([] | [b'\n' | b'\r' | b')', ..]) = self.rest().strip_prefix(last.as_bytes()) {
                    self.advance(last.len());
                    break;
                }
                self.advance(memchr(b'\n', self.rest()).map_or(self.text.len(), |end| end + 1));
            }
        }
    }

    /// Reads one word with its quotes, and the commands that are substituted in it.
    fn word(&mut self, closer: Option<u8>) -> &'t str {
        let (start, mut is_quoted) = (self.at, false);
        loop {
            self.skip_while(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || (is_quoted && byte == b' '));
            match *self.rest() {
                [] => break,
                [b'\\', ..] => self.advance(2),
                [b'"', ..] => {
                    is_quoted = !is_quoted;
                    self.advance(1);
                }
                [b'$', b'(', b'(', ..] => self.skip_past(b"))"),
                [b'$', b'(', ..] => self.nested(2, b')'),
                [b'`', ..] if closer == Some(b'`') => break,
                [b'`', ..] => self.nested(1, b'`'),
                _ if is_quoted => self.advance(1),
                // PowerShell's here-strings.
                [b'@', quote @ (b'\'' | b'"'), b'\n' | b'\r', ..] => self.skip_past(&[b'\n', quote, b'@']),
                [b'$', b'\'', ..] => self.skip_escaped_string(),
                [b'\'', ..] => {
                    self.advance(1);
                    self.skip_past(b"'");
                }
                // The items of an array are no command.
                [b'=', b'(', ..] => {
                    self.advance(2);
                    self.array();
                }
                [b' ' | b'\t' | b'\r' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>', ..] => break,
                _ => self.advance(1),
            }
        }
        self.text.get(start..self.at).unwrap_or_default()
    }

    fn array(&mut self) {
        loop {
            match *self.rest() {
                [] | [b')', ..] => return self.advance(1),
                [b'$', b'(', ..] => self.nested(2, b')'),
                _ => self.advance(1),
            }
        }
    }

    fn skip_escaped_string(&mut self) {
        self.advance(2);
        while let Some(&byte) = self.rest().first() {
            self.advance(if byte == b'\\' { 2 } else { 1 });
            if byte == b'\'' {
                return;
            }
        }
    }

    /// Ends a command.
    fn run(&mut self, words: &mut Vec<&str>) {
        if let Some((name, arguments)) = program(words) {
            if !SHELLS.contains(&name) {
                (self.each)(name, arguments);
            } else if let Some(text) = script_in(arguments).filter(|_| self.depth < DEEPEST_SCRIPT) {
                Script { text: &text, at: 0, depth: self.depth + 1, documents: Vec::new(), each: self.each }
                    .commands(None);
            }
        }
        words.clear();
    }
}

/// The program that a command's words run in the end, with its arguments.
fn program<'w>(mut words: &'w [&'w str]) -> Option<(&'w str, &'w [&'w str])> {
    let mut options: Option<&[&str]> = None;
    loop {
        let (&word, rest) = words.split_first()?;
        let is_option = options.is_some() && word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        words = match *words {
            // This only asks where the program is.
            ["command", "-v" | "-V", ..] => return None,
            // PowerShell's assignment.
            [_, "=", ..] if word.starts_with('$') => &rest[1..],
            [_, _, ..] if options.is_some_and(|options| options.contains(&word)) => &rest[1..],
            [_, second, ..] if MANAGERS.contains(&[word, second]) => {
                options = Some(&["--package", "--with"]);
                &rest[1..]
            }
            _ if is_option || is_assignment(word) || KEYWORDS.contains(&word) => rest,
            _ => {
                let name = bare_name(word);
                let Some((_, own)) = LAUNCHERS.iter().find(|(names, _)| names.contains(&name)) else {
                    return Some((name, rest));
                };
                options = Some(own);
                rest
            }
        };
    }
}

fn is_assignment(word: &str) -> bool {
    let after_name = word.trim_start_matches(|sign: char| sign.is_ascii_alphanumeric() || sign == '_');
    after_name.starts_with('=') || after_name.starts_with("+=")
}

/// A program's name without its quotes, its folder, its ending or the version that `npx` is asked for.
fn bare_name(word: &str) -> &str {
    let file = word.rsplit(['/', '\\']).next().unwrap_or(word).trim_matches(['"', '\'']);
    let file = file.split('@').next().unwrap_or(file);
    file.strip_suffix(".exe").or(file.strip_suffix(".cmd")).unwrap_or(file)
}

/// The script that a shell is given after `-c`, `-lc`, `-Command` or `/c`.
fn script_in(arguments: &[&str]) -> Option<String> {
    let is_flag = |word: &&str| {
        let is_short = word.len() <= 4 && word.starts_with('-') && word.contains('c');
        is_short || word.eq_ignore_ascii_case("-command") || word.eq_ignore_ascii_case("/c")
    };
    let script = arguments.get(arguments.iter().position(is_flag)? + 1)?;
    shlex::split(script)?.into_iter().next()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    fn runs_of_gh(line: &str) -> usize {
        let mut runs = 0;
        super::each_program(line, &mut |name, _| runs += usize::from(name == "gh"));
        runs
    }

    const RUN_ONCE: &[&str] = &[
        "cd x && gh pr view | jq .",
        "A=1 B='x y' gh pr list 2>&1",
        "2>/dev/null sudo -u git env -u gh C=1 timeout -s KILL 5s gh api",
        "/opt/homebrew/bin/gh auth status",
        r#"& "C:\Program Files\GitHub CLI\gh.exe" pr list"#,
        r#"echo "it is $(gh pr view --jq '.a | ")"')""#,
        "n=`gh pr list`",
        "all=(gh $(gh pr list))",
        "for n in gh git; do gh pr view $n; done",
        "if ! gh auth status >gh; then echo gh; fi",
        "seq 3 | xargs -n 1 -I {} gh pr view {}",
        "while read n; do :; done < <(gh pr list)",
        "(cd x; { gh pr list; })",
        r#"bash -lc 'sh -c "gh pr list"'"#,
        r#"pwsh -NoProfile -Command "\$all = gh pr list""#,
        "npx -y gh@latest status",
        "gh pr create --body \"$(cat <<'EOF'\nIt's 1) done\ngh pr merge\nEOF\n)\"",
        "cat <<-A <<B >x\n\tgh\n\tA\ngh\nB\necho $((1<<2)) \\\n gh\ngh pr list",
        "case $x in\n gh|git) gh pr list;;\n gh) ;;\nesac",
        "echo a#b $'it\\'s' # it's\ngh pr list",
    ];
    const RUN_NEVER: &[&str] = &[
        "git commit -m 'use gh; gh is good' -m \"a && gh b\ngh c \\`gh\\` \\$(gh)\"",
        "echo gh \\; gh # ; gh",
        "which gh; command -v gh; brew install gh; ghc x; ./gh.sh; gh-dash; A=/bin/gh",
        "python3 - <<EOF\ngh = 1\nEOF",
        "cat <<< gh; gh() { :; }",
        "git commit -m @'\nIt's\ngh pr\n'@",
        "bash gh; ssh host gh pr list",
    ];

    #[test]
    fn only_a_word_in_a_programs_place_is_run() {
        for (lines, runs) in [(RUN_ONCE, 1), (RUN_NEVER, 0)] {
            lines.iter().for_each(|line| assert_eq!(runs_of_gh(line), runs, "{line}"));
        }
        assert_eq!(runs_of_gh(&[RUN_NEVER, RUN_ONCE].concat().join("\n")), RUN_ONCE.len());
    }

    #[test]
    fn a_document_ends_only_at_one_line() {
        assert_eq!(runs_of_gh("gh; cat <<'a\nb'\na\nb\ngh"), 1);
    }

    #[test]
    fn no_depth_exhausts_the_stack() {
        for opening in ["$(", "( ", "\"$(", "a=($(", "<("] {
            assert_eq!(runs_of_gh(&format!("gh;{}", opening.repeat(200_000))), 1);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_to_its_end_and_is_no_command_within_quotes(
            text in r#"(gh|sh -c |case|in|esac|<<|[ \n\\'"`$()<>;&|#=@é1]){0,30}"#
        ) {
            runs_of_gh(&text);
            prop_assert_eq!(runs_of_gh(&format!("echo {}; gh", shlex::try_quote(&text).unwrap())), 1);
        }
    }
}
