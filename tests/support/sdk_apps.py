"""Apps as users write them on each SDK. None knows of ai-eval; each finds its server in the environment.

Each takes a system prompt and a question. An agent has one tool, and a chat only answers.
"""

import functools
import json
import os
import urllib.request

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "The weather.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]


def weather(city: str) -> str:
    """The weather."""
    return f"Clear skies in {city}"


def _messages(system, question):
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


def _chat_url():
    return os.environ["OPENAI_BASE_URL"] + "/chat/completions"


def _tool_loop(complete, messages):
    """An agent on OpenAI's chat format. `complete` takes the messages, and gives the reply's as a dict."""
    while (message := complete(messages)).get("tool_calls"):
        messages.append(message)
        for call in message["tool_calls"]:
            result = weather(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return message["content"]


def openai_agent(system, question):
    from openai import OpenAI

    def complete(messages):
        reply = client.chat.completions.create(model="gpt-4.1-mini", messages=messages, tools=TOOLS)
        return reply.choices[0].message.model_dump(exclude_none=True)

    with OpenAI() as client:
        return _tool_loop(complete, _messages(system, question))


def anthropic_agent(system, question):
    from anthropic import Anthropic

    messages = [{"role": "user", "content": question}]
    options = {"model": "claude", "max_tokens": 99, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    with Anthropic() as client:
        while (
            reply := client.messages.create(system=system, messages=messages, **options)
        ).stop_reason == "tool_use":
            use = reply.content[-1]
            result = {"type": "tool_result", "tool_use_id": use.id, "content": weather(**use.input)}
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": [result]},
            ]
    return reply.content[0].text


async def agents_sdk_agent(system, question):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    async with AsyncOpenAI() as client:
        model = OpenAIResponsesModel("gpt-4.1-mini", client)
        agent = Agent(name="helper", instructions=system, tools=[function_tool(weather)], model=model)
        return (await Runner.run(agent, question)).final_output


async def pydantic_ai_agent(system, question):
    from pydantic_ai import Agent

    return (await Agent("openai:gpt-4.1-mini", instructions=system, tools=[weather]).run(question)).output


def litellm_agent(system, question):
    import litellm

    def complete(messages):
        reply = litellm.completion("anthropic/claude-sonnet-4-5", messages, tools=TOOLS)
        return reply.choices[0].message.model_dump(exclude_none=True)

    return _tool_loop(complete, _messages(system, question))


def gemini_agent(system, question):
    from google import genai

    config = {"system_instruction": system, "tools": [weather]}
    with genai.Client() as client:
        return client.models.generate_content(model="gemini-2.5-flash", contents=question, config=config).text


@functools.cache
def _botocore_loader():
    """Sessions share it, as reading AWS's descriptions anew takes longer than a call."""
    import botocore.loaders

    return botocore.loaders.create_loader()


def _bedrock_client():
    import boto3
    import botocore.session

    session = botocore.session.get_session()
    session.register_component("data_loader", _botocore_loader())
    return boto3.Session(botocore_session=session).client("bedrock-runtime")


def boto3_agent(system, question):
    client = _bedrock_client()
    messages = [{"role": "user", "content": [{"text": question}]}]
    tools = {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]}
    while True:
        reply = client.converse(
            modelId="nova", system=[{"text": system}], messages=messages, toolConfig=tools
        )
        message = reply["output"]["message"]
        if not (use := message["content"][-1].get("toolUse")):
            return message["content"][0]["text"]
        result = {"toolUseId": use["toolUseId"], "content": [{"text": weather(**use["input"])}]}
        messages += [message, {"role": "user", "content": [{"toolResult": result}]}]


def ollama_agent(system, question):
    import ollama

    client = ollama.Client()
    messages = _messages(system, question)
    while (message := client.chat("llama", messages, tools=TOOLS).message).tool_calls:
        result = weather(**message.tool_calls[0].function.arguments)
        messages += [message, {"role": "tool", "tool_name": "weather", "content": result}]
    return message.content


def langgraph_agent(system, question):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    graph = create_agent(ChatOpenAI(model="gpt-4.1-mini"), [weather], system_prompt=system)
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].content


def requests_agent(system, question):
    import requests

    def complete(messages):
        key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        body = {"model": "gpt-4.1-mini", "messages": messages, "tools": TOOLS}
        return requests.post(_chat_url(), json=body, headers=key).json()["choices"][0]["message"]

    return _tool_loop(complete, _messages(system, question))


AGENTS = [
    openai_agent,
    anthropic_agent,
    agents_sdk_agent,
    pydantic_ai_agent,
    litellm_agent,
    gemini_agent,
    boto3_agent,
    ollama_agent,
    langgraph_agent,
    requests_agent,
]

_STREAM = {"model": "gpt-4.1-mini", "stream": True, "stream_options": {"include_usage": True}}


def _text_of_chunks(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def openai_stream(system, question):
    from openai import OpenAI

    with OpenAI() as client:
        return _text_of_chunks(
            client.chat.completions.create(messages=_messages(system, question), **_STREAM)
        )


async def openai_responses_stream(system, question):
    from openai import AsyncOpenAI

    async with (
        AsyncOpenAI() as client,
        client.responses.stream(model="gpt-4.1-mini", instructions=system, input=question) as stream,
    ):
        return (await stream.get_final_response()).output_text


async def anthropic_stream(system, question):
    from anthropic import AsyncAnthropic

    request = {"model": "claude", "max_tokens": 99, "messages": [{"role": "user", "content": question}]}
    async with AsyncAnthropic() as client, client.messages.stream(system=system, **request) as stream:
        return await stream.get_final_text()


async def litellm_stream(system, question):
    import litellm

    chunks = await litellm.acompletion(messages=_messages(system, question), **_STREAM)
    return _text_of_chunks([chunk async for chunk in chunks])


async def gemini_stream(system, question):
    from google import genai

    request = {"model": "gemini-2.5-flash", "contents": question, "config": {"system_instruction": system}}
    async with genai.Client().aio as client:
        return "".join([chunk.text async for chunk in await client.models.generate_content_stream(**request)])


def boto3_stream(system, question):
    client = _bedrock_client()
    messages = [{"role": "user", "content": [{"text": question}]}]
    events = client.converse_stream(modelId="nova", system=[{"text": system}], messages=messages)["stream"]
    return "".join(
        event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event
    )


async def ollama_stream(system, question):
    import ollama

    chunks = await ollama.AsyncClient().chat("llama", _messages(system, question), stream=True)
    return "".join([chunk.message.content async for chunk in chunks])


def langchain_stream(system, question):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-4.1-mini", stream_usage=True)
    return "".join(chunk.text for chunk in model.stream(_messages(system, question)))


def langchain_completion(system, question):
    from langchain_openai import OpenAI

    return OpenAI().invoke(f"{system}\n{question}")


def urllib_chat(system, question):
    body = json.dumps({"model": "gpt-4.1-mini", "messages": _messages(system, question)})
    with urllib.request.urlopen(_chat_url(), body.encode()) as response:
        return json.load(response)["choices"][0]["message"]["content"]


CHATS = [
    openai_stream,
    openai_responses_stream,
    anthropic_stream,
    litellm_stream,
    gemini_stream,
    boto3_stream,
    ollama_stream,
    langchain_stream,
    langchain_completion,
    urllib_chat,
]
