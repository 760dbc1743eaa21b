"""Gives a real host three skills and no MCP server, and takes it through some prompts after `routewatch init`.

    with_skills.py claude-code|gemini ROUTEWATCH PROMPT...

Claude Code has them in one conversation.
Like run_host.py, it needs a throwaway HOME and a network namespace of its own.
"""

import json
import os
import subprocess
import sys

import scripted_model
from run_host import HOME, PROGRAMS, claude_code, gemini, write

SKILLS = {
    "pdf-forms": "Fill in a PDF form.",
    "release-notes": "Write the release notes.",
    "translation": "Translate the manual into French or German.",
}

host, routewatch, *prompts = sys.argv[1:]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
set_up, folder, config = {
    "claude-code": (claude_code, ".claude", ".claude.json"),
    "gemini": (gemini, ".gemini", ".gemini/settings.json"),
}[host]
(program, *flags), variables = set_up(scripted_model.start([]))
write(config, json.loads((HOME / config).read_text()) | {"mcpServers": {}})
for name, description in SKILLS.items():
    write(f"{folder}/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nTake care.\n")
write("project/form.pdf", "")
subprocess.run([routewatch, "init", "--yes"], check=True)
env = {"HOME": str(HOME), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"} | variables
for number, prompt in enumerate(prompts):
    own = ["--yolo"] if host == "gemini" else ["--allowedTools=Skill", *(["--continue"] if number else [])]
    run = [program, *own, *flags, prompt]
    subprocess.run(run, cwd=HOME / "project", env=env, stdin=subprocess.DEVNULL, timeout=180, check=True)
