"""A pydantic-ai agent. Its arguments are an MCP server's command; each line of its input is a turn."""

import asyncio
import os
import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, InstrumentationSettings, ModelMessage
from pydantic_ai.mcp import MCPToolset
from telemetry import export_traces


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


async def main() -> None:
    export_traces()
    Agent.instrument_all(InstrumentationSettings(include_content=os.environ.get("CONTENT") != "off"))
    files = MCPToolset(StdioTransport(sys.argv[1], sys.argv[2:]), id="files")
    agent = Agent("openai:scripted", name="clerk", instructions="hush-prompt", tools=[count_words], toolsets=[files])
    history: list[ModelMessage] = []
    async with agent:
        for line in sys.stdin:
            result = await agent.run(line.strip(), message_history=history)
            history = result.all_messages()
            print(result.output)


asyncio.run(main())
