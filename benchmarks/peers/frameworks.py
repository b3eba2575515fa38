"""One agent, written for each of the other frameworks. ../peers.py runs this in their environment.

    python frameworks.py NAME URL MODEL

For each number on stdin it makes so many runs at once, then prints a line. Every framework is at its cheapest: one
agent and client for all runs, async tools, uvloop, no streaming, store or tracing, no limit on turns or connections.
"""

import asyncio
import sys
from pathlib import Path

import httpx2
import uvloop

NAME, URL, MODEL = sys.argv[1:]
KEY, TASK, MAX_TOKENS, MAX_STEPS = "loopback", "Read.", 4096, 1_000_000


async def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


async def write_file(path: str, content: str) -> str:
    """Write a file."""
    return f"Wrote {Path(path).write_text(content)} characters."


async def list_dir(path: str) -> str:
    """List a directory."""
    return "\n".join(entry.name for entry in Path(path).iterdir())


TOOLS = [read_file, write_file, list_dir]


def http_client(sdk):
    """The faster of the SDK's two. By default it keeps 100 connections, and gives up on opening one after 5 s."""
    limits = httpx2.Limits(max_connections=4096, max_keepalive_connections=4096, keepalive_expiry=600)
    return sdk.DefaultAioHttpClient(limits=limits, timeout=600)


def vendor_client():
    """The OpenAI Agents SDK has no Messages client, so it speaks Chat Completions to the same model."""
    if NAME == "openai-agents":
        import openai

        return openai.AsyncOpenAI(api_key=KEY, base_url=URL, http_client=http_client(openai))
    import anthropic

    return anthropic.AsyncAnthropic(api_key=KEY, base_url=URL.removesuffix("/v1"), http_client=http_client(anthropic))


def agno(client):
    from agno.agent import Agent
    from agno.models.anthropic import Claude

    model = Claude(id=MODEL, max_tokens=MAX_TOKENS, async_client=client)
    agent = Agent(model=model, tools=TOOLS, telemetry=False)
    return lambda: agent.arun(TASK)


def langgraph(client):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic

    model = ChatAnthropic(
        model=MODEL, max_tokens=MAX_TOKENS, api_key=KEY, base_url=str(client.base_url), async_client=client
    )
    agent = create_agent(model, TOOLS)
    return lambda: agent.ainvoke({"messages": [("user", TASK)]}, {"recursion_limit": MAX_STEPS})


def pydantic_ai(client):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))
    agent = Agent(model, tools=TOOLS, model_settings={"max_tokens": MAX_TOKENS})
    return lambda: agent.run(TASK, usage_limits=UsageLimits(request_limit=None))


def openai_agents(client):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(MODEL, client)
    agent = Agent(name="reader", model=model, tools=[function_tool(tool) for tool in TOOLS])
    return lambda: Runner.run(agent, TASK, max_turns=MAX_STEPS)


FRAMEWORKS = {"agno": agno, "langgraph": langgraph, "pydantic-ai": pydantic_ai, "openai-agents": openai_agents}


async def main():
    async with vendor_client() as client:
        run = FRAMEWORKS[NAME](client)
        for count in sys.stdin:
            await asyncio.gather(*(run() for _ in range(int(count))))
            print("done", flush=True)


if __name__ == "__main__":
    uvloop.run(main())
