"""An OpenAI Agents SDK agent. Its arguments are an MCP server's command; each line of its input is a turn."""

import asyncio
import sys

from agents import Agent, Runner, SQLiteSession, function_tool, set_trace_processors
from agents.mcp import MCPServerStdio
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from telemetry import export_traces


@function_tool
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


async def main() -> None:
    export_traces()
    set_trace_processors([])  # The default one uploads to OpenAI.
    OpenAIAgentsInstrumentor().instrument()
    server = MCPServerStdio({"command": sys.argv[1], "args": sys.argv[2:]}, client_session_timeout_seconds=60)
    async with server as files:
        agent = Agent("clerk", instructions="hush-prompt", model="scripted", tools=[count_words], mcp_servers=[files])
        session = SQLiteSession("monday")
        for line in sys.stdin:
            print((await Runner.run(agent, line.strip(), session=session)).final_output)


asyncio.run(main())
