"""The table of the vendors that promptfoo's provider ids name, and how to read such an id."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ai_eval.subjects.chat import REQUEST_OPTIONS

Purpose = Literal["text", "embedding"]


def _same(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


_OPENAI_REASONING = r"(^|/)(o[1-9]|gpt-[5-9])"
_NO_MODEL = "(?!)"
_OPENAI_OPTIONS = {name: name for name in REQUEST_OPTIONS - {"system"}} | {"passthrough": "extra_body"}
_OLLAMA_OPTIONS = _same("temperature top_p top_k seed stop tools") | {"num_predict": "max_tokens"}
OLLAMA_SETTINGS = _same(
    "num_ctx num_gpu num_thread repeat_last_n repeat_penalty mirostat mirostat_eta mirostat_tau tfs_z"
) | {"think": "reasoning"}
"""The options that only Ollama's own API takes, with their names in LangChain."""
OLLAMAS_OWN_API = "ollama's own API"
_GOOGLE_OPTIONS = _same("temperature top_p top_k max_tokens") | {
    "maxOutputTokens": "max_tokens",
    "topP": "top_p",
    "topK": "top_k",
    "stopSequences": "stop",
    "systemInstruction": "system",
    "thinkingBudget": "thinking_budget",
    "thinkingLevel": "thinking_level",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "responseMimeType": "response_mime_type",
    "response_mime_type": "response_mime_type",
    "responseSchema": "response_schema",
    "response_schema": "response_schema",
}
_VERTEX_OPTIONS = {
    key: name for key, name in _GOOGLE_OPTIONS.items() if not key.startswith(("thinking", "response"))
}
_BEDROCK_OPTIONS = _same("temperature top_p max_tokens stop") | {
    "maxTokens": "max_tokens",
    "max_new_tokens": "max_tokens",
    "max_gen_len": "max_tokens",
    "topP": "top_p",
    "stopSequences": "stop",
}
_ANTHROPIC_OPTIONS = _same("temperature top_p top_k max_tokens tools tool_choice thinking") | {
    "stop_sequences": "stop"
}


@dataclass(frozen=True)
class Vendor:
    """How a module reaches one vendor, and what promptfoo sends to it."""

    url: str | None = None
    """The URL of its OpenAI-compatible API."""
    key_variable: str | None = None
    """The environment variable from which promptfoo reads the key."""
    prefix: str | None = None
    """LangChain's name for the vendor, which is used if there is no URL."""
    package: str | None = None
    options: Mapping[str, str] = field(default_factory=lambda: _OPENAI_OPTIONS)
    """Our name for each key of the provider's `config` that is an option of the request."""
    unread: str = ""
    """The keys that configs often have, although promptfoo does not read them for this vendor."""
    added: Mapping[str, float] = field(default_factory=lambda: {"temperature": 0, "max_tokens": 1024})
    """The options that promptfoo sends where the config sets none."""
    reasoning_models: str = _OPENAI_REASONING
    """A pattern for the names that promptfoo takes for those of reasoning models."""


_AZURE = Vendor(
    None, "AZURE_API_KEY", "azure_openai", "langchain-openai",
    unread="maxTokens deployment deploymentName",
    reasoning_models=r"(?i)(^|-)(o[134]|gpt-[5-9])|deepseek[-_]r1|mai-(thinking|ds-r1)|(phi|mai|grok).*reasoning",
)  # fmt: skip
_OLLAMA_UNREAD = (
    "max_tokens max_completion_tokens maxTokens response_format format reasoning_effort tool_choice"
)
VENDORS = {
    "openai": Vendor(None, "OPENAI_API_KEY", unread="maxTokens topP"),
    "azure": _AZURE,
    "anthropic": Vendor(
        None, "ANTHROPIC_API_KEY", "anthropic", "langchain-anthropic", _ANTHROPIC_OPTIONS, unread="maxTokens"
    ),
    "google": Vendor(
        None, "GOOGLE_API_KEY", "google_genai", "langchain-google-genai", _GOOGLE_OPTIONS,
        unread="max_tokens maxTokens max_output_tokens top_p top_k responseMimeType response_mime_type "
        "response_schema stop_sequences",
        added={},
    ),
    "vertex": Vendor(None, None, "google_vertexai", "langchain-google-vertexai", _VERTEX_OPTIONS, added={}),
    "bedrock": Vendor(None, None, "bedrock_converse", "langchain-aws", _BEDROCK_OPTIONS),
    "ollama": Vendor(
        "http://localhost:11434/v1", options=_OPENAI_OPTIONS | _OLLAMA_OPTIONS,
        unread=_OLLAMA_UNREAD, added={}, reasoning_models=_NO_MODEL,
    ),
    OLLAMAS_OWN_API: Vendor(
        None, None, "ollama", "langchain-ollama", _OLLAMA_OPTIONS | OLLAMA_SETTINGS,
        unread=_OLLAMA_UNREAD, added={}, reasoning_models=_NO_MODEL,
    ),
    "localai": Vendor(
        "http://localhost:8080/v1", unread=" ".join(_OPENAI_OPTIONS.keys() - {"temperature"}),
        added={"temperature": 0.7}, reasoning_models=_NO_MODEL,
    ),
    "litellm": Vendor("http://localhost:4000", "LITELLM_API_KEY", added={}),
    "openrouter": Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": Vendor("https://api.groq.com/openai/v1", "GROQ_API_KEY", reasoning_models="gpt-oss|qwen"),
    "mistral": Vendor(
        "https://api.mistral.ai/v1", "MISTRAL_API_KEY",
        unread="seed max_completion_tokens", added={"max_tokens": 1024},
    ),
    "togetherai": Vendor("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "deepseek": Vendor("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "xai": Vendor(
        "https://api.x.ai/v1", "XAI_API_KEY",
        reasoning_models="grok-(3-mini|4|code|build|latest)(?!.*non-reasoning)",
    ),
    "cerebras": Vendor("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "fireworks": Vendor("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "perplexity": Vendor("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "github": Vendor("https://models.github.ai/inference", "GITHUB_TOKEN"),
    "hyperbolic": Vendor("https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "nvidia": Vendor("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "alibaba": Vendor("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
}  # fmt: skip

_CHAT_KINDS = ("chat", "responses", "messages", "converse")
_EMBEDDING_KINDS = ("embedding", "embeddings")
_OTHER_KINDS = (
    "completion assistant image video audio voice live moderation realtime transcription tts speech agent "
    "agents foundry-agent chatkit codex codex-sdk codex-app-server codex-desktop claude-agent-sdk "
    "claude-code kb knowledge-base mantle"
).split()
# An id may leave its kind out, and then promptfoo goes by the model's name.
_NO_CHAT_MODEL = re.compile(
    r"dall-e|imagen|-image\b|whisper|\btts\b|realtime|moderation|\bsora\b|\bveo-|turbo-instruct|davinci"
    r"|babbage|-bison|nova-(\d-)*(reel|sonic|canvas)|luma\.ray|stability\."
)


class ProviderId(NamedTuple):
    """The parts of `vendor:kind:model` or `vendor:model`. The kind is empty if the id has none."""

    vendor: str
    kind: str
    model: str

    @classmethod
    def parse(cls, text: str, configured_model: object = None) -> "ProviderId":
        vendor, _, after_vendor = text.partition(":")
        kind, _, model = after_vendor.partition(":")
        if kind not in (*_CHAT_KINDS, *_EMBEDDING_KINDS, *_OTHER_KINDS):
            kind, model = "", after_vendor
        if kind == "completion" and vendor in ("bedrock", "ollama"):  # These two use it for any model.
            kind = ""
        if vendor == "azureopenai":
            vendor = "azure"
        return cls(vendor, kind, model or str(configured_model or ""))

    @property
    def purpose(self) -> Purpose | None:
        """What the model gives, or None if it is neither a chat model nor an embedding model."""
        if self.kind in _EMBEDDING_KINDS or (not self.kind and "embed" in self.model):
            return "embedding"
        if self.kind in _OTHER_KINDS or (not self.kind and _NO_CHAT_MODEL.search(self.model)):
            return None
        return "text"
