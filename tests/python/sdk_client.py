"""The official client: sdk_client.py everything|modern|login ADDRESS|COMMAND... It prints what it saw as JSON."""

import json
import os
import sys
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

scenario, address, *arguments = sys.argv[1:]


def connect(**options):
    if not address.startswith("http"):
        server = StdioServerParameters(command=address, args=arguments, env=dict(os.environ))
    else:
        server = sse_client(address) if address.endswith("/sse") else address
    return Client(server, client_info=types.Implementation(name="sdk-client", version="1"), **options)


async def call(client, name, values, **options):
    return "".join(block.text for block in (await client.call_tool(name, values, **options)).content)


async def quote(client, name, request):
    tool = next(tool for tool in (await client.list_tools()).tools if tool.name == name)
    return {"routewatch_request": request} if "routewatch_request" in tool.input_schema["properties"] else {}


async def everything():
    progress, slow = [], "trigger-long-running-operation"

    async def sample(*_):
        content = types.TextContent(type="text", text="a sample")
        return types.CreateMessageResult(role="assistant", model="m", content=content)

    async def elicit(*_):
        return types.ElicitResult(action="accept", content={"name": "an answer"})

    async def note(step, *_):
        progress.append(int(step))

    async def give_up(*_):
        scope.cancel()

    async with connect(sampling_callback=sample, elicitation_callback=elicit) as client:
        quoted, uri = await quote(client, "echo", "say hi"), (await client.list_resources()).resources[0].uri
        await call(client, slow, {"duration": 0.6, "steps": 3}, progress_callback=note)
        with anyio.CancelScope() as scope:
            # The server goes on reporting, and the SDK fails if a report comes just as it closes.
            await call(client, slow, {"duration": 600, "steps": 600}, progress_callback=give_up)
        return {
            "after_cancelling": await call(client, "echo", {"message": "on"}),
            "echo": await call(client, "echo", {"message": "hi"} | quoted),
            "resource": bool((await client.read_resource(uri)).contents[0].text),
            "prompt": bool((await client.get_prompt("simple-prompt")).messages),
            "progress": progress[:2],
            "sampled": "a sample" in await call(client, "trigger-sampling-request", {"prompt": "?"}),
            "elicited": "an answer" in await call(client, "trigger-elicitation-request", {}),
        }


async def modern():
    async with connect() as client:
        values = {"region": "Zürich"} | await quote(client, "test_simple_text", "somewhere")
        return {
            "version": client.protocol_version,
            "arguments": json.loads(await call(client, "test_simple_text", values)),
        }


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def login():
    back = {}

    async def visit(url):
        async with httpx2.AsyncClient() as browser:
            back.update(parse_qsl(urlsplit((await browser.get(url)).headers["location"]).query))

    async def come_back():
        return AuthorizationCodeResult(**back)

    metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1/callback"], token_endpoint_auth_method="none")
    async with connect(auth=OAuthClientProvider(address, metadata, Storage(), visit, come_back)) as client:
        return {"token_for": await call(client, "audience", {})}


print(json.dumps(anyio.run({"everything": everything, "modern": modern, "login": login}[scenario])))
