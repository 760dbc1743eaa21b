"""A LangGraph agent. Its arguments are an MCP server's command; each line of its input is a turn."""

import asyncio
import sys

from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from opentelemetry.instrumentation.langchain import LangchainInstrumentor
from telemetry import export_traces


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


async def main() -> None:
    export_traces()
    LangchainInstrumentor().instrument()
    async with MCPAdapter(StdioTransport(sys.argv[1], sys.argv[2:])) as files:
        tools = await files.list_tools()
        agent = create_agent(
            "openai:scripted",
            [*tools, count_words],
            system_prompt="hush-prompt",
            name="clerk",
            checkpointer=InMemorySaver(),
        )
        config: RunnableConfig = {"configurable": {"thread_id": "monday"}}
        for line in sys.stdin:
            result = await agent.ainvoke({"messages": [{"role": "user", "content": line.strip()}]}, config)
            print(result["messages"][-1].content)


asyncio.run(main())
