"""Reaching models: OpenAI-compatible endpoints over HTTP, and whatever LangChain knows."""
