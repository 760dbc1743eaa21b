//! What is kept and shown of a server's command.

use crate::harness::*;

const PASSWORD: &str = "sunflower";

#[test]
fn a_password_in_a_command_reaches_no_file_and_harvest_names_the_cure() {
    let laptop = Laptop::plain();
    laptop.write("tools.json", files_tools().to_string());
    let arguments = format!("root:{PASSWORD}@tcp(db:3306)/app scott/{PASSWORD}@db:1521/orcl -p{PASSWORD} {PASSWORD}");
    // The stub takes no further arguments, so it ends at once and repeats the first in its complaint.
    let mut wrap = laptop.command("wrap --name files --");
    feed(wrap.args([ROUTEWATCH, "stub-server", "tools.json"]).args(arguments.split(' ')), b"");
    let call = serde_json::json!({"server": "files", "tool": "move_file"});
    let monitor = laptop.serve();
    laptop.post_turns(serde_json::json!({"id": "1", "text": "rename it", "servers": ["files"], "calls": [call]}));
    drop(monitor);

    let (file, told) = laptop.exit_with("harvest --trust-host -o -", 0);
    assert!(!file.contains("server:") && told.contains("'-p[redacted]'") && told.contains("--name files"), "{told}");
    for path in laptop.stored() {
        assert!(!text(&std::fs::read(&path).unwrap_or_default()).contains(PASSWORD), "{}", path.display());
    }
}

#[test]
fn errors_do_not_repeat_a_commands_password() {
    let laptop = Laptop::plain();
    let unsplit = laptop.fail(&format!("wrap -- 'no-such-server -p{PASSWORD}'"), 127);
    assert!(unsplit.contains("no-such-server") && !unsplit.contains(PASSWORD), "{unsplit}");

    let output = feed(laptop.command("catalog files --").args([ROUTEWATCH, "stub-server", "a.json", PASSWORD]), b"");
    let echoed = text(&output.stderr);
    assert!(echoed.contains("unexpected argument '[redacted]'") && !echoed.contains(PASSWORD), "{echoed}");
}
