"""Puts what the stand-in model says into each provider's wire format. It shares no code with the product."""

import re
from urllib.parse import unquote

from support.providers import anthropic, bedrock, gemini, ollama, openai
from support.providers.script import Fails, Says

# For each end of a path: what writes a reply, and what writes an error.
_ROUTES = {
    "/chat/completions": (openai.chat, openai.error),
    "/completions": (openai.completions, openai.error),
    "/embeddings": (openai.embeddings, openai.error),
    "/responses": (openai.responses, openai.error),
    "/v1/messages": (anthropic.messages, anthropic.error),
    ":(streamG|g)enerateContent": (gemini.generate, gemini.error),
    ":(embedContent|batchEmbedContents)": (gemini.embeddings, gemini.error),
    "/converse(-stream)?": (bedrock.converse, bedrock.error),
    "/model/.*/invoke(-with-response-stream)?": (bedrock.invoke, bedrock.error),
    "/api/(chat|generate)": (ollama.chat, ollama.error),
    "/api/embed": (ollama.embeddings, ollama.error),
}


def respond(answer, request, target, provider):
    """Returns the response for a text, a `Says` or a `Fails`. An unknown path is taken for OpenAI's chat."""
    path = unquote(target.partition("?")[0])
    routes = (route for ending, route in _ROUTES.items() if re.search(f"{ending}$", path))
    reply, error = next(routes, _ROUTES["/chat/completions"])
    answer = openai.objection(provider, path, request) or answer
    if isinstance(answer, Fails):
        return error(answer)
    return reply(Says(answer) if isinstance(answer, str) else answer, request, path, provider)


def last_text(request):
    """The text of a request's last message or prompt, in any wire format."""
    value = request
    keys = "messages contents requests input prompt inputText content parts text output".split()
    while not isinstance(value, str):
        if isinstance(value, list) and value:
            value = value[-1]
        elif isinstance(value, dict) and (key := next((key for key in keys if key in value), None)):
            value = value[key]
        else:
            return str(value)
    return value


def sdk_environment(origin):
    """The variables that point every SDK at this origin, and keep it from reaching for any other."""
    return {
        "OPENAI_BASE_URL": f"{origin}/v1",
        "OPENAI_API_BASE": f"{origin}/v1",
        "AZURE_OPENAI_ENDPOINT": origin,
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_BASE": origin,
        "GOOGLE_GEMINI_BASE_URL": origin,
        "AWS_ENDPOINT_URL": origin,
        "OLLAMA_HOST": origin,
        "OPENAI_API_KEY": "sk-stand-in-openai",
        "ANTHROPIC_API_KEY": "sk-stand-in-anthropic",
        "GEMINI_API_KEY": "stand-in-gemini-key",
        "AWS_ACCESS_KEY_ID": "AKIASTANDINSTANDIN00",
        "AWS_SECRET_ACCESS_KEY": "stand-in-aws-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
