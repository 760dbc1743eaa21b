"""Runs a program in a pseudo-terminal, answers its questions, and prints what it showed.

in_terminal.py '[["part of a question", "answer"], ...]' PROGRAM ARGS
"""

import json
import os
import pty
import select
import sys
import termios

PATIENCE = 200


def converse(command, dialogue):
    """Fails unless the program asks exactly the dialogue's questions, in order."""
    pid, terminal = pty.fork()
    if not pid:
        os.execv(command[0], command)
    termios.tcsetwinsize(terminal, (40, 120))
    shown, answered, left = b"", 0, list(dialogue)
    while True:
        is_asking = shown[answered:].endswith((b"/N] ", b"/n] ", b"number] ", b"none: "))
        if is_asking:
            assert left, shown.decode()
            question, answer = left.pop(0)
            assert question.encode() in shown.splitlines()[-1], shown.decode()
            os.write(terminal, f"{answer}\n".encode())
            answered = len(shown)
        assert select.select([terminal], [], [], PATIENCE)[0], shown.decode()
        try:
            more = os.read(terminal, 4096)
        except OSError:
            more = b""
        if not more:
            os.waitpid(pid, 0)
            assert not left, shown.decode()
            return shown.decode().replace("\r\n", "\n")
        shown += more


if __name__ == "__main__":
    print(converse(sys.argv[2:], json.loads(sys.argv[1])))
