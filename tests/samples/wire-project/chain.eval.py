from langchain_openai import ChatOpenAI

from ai_eval import Case, Suite

model = ChatOpenAI(model="m", base_url="http://127.0.0.1:9/v1", api_key="none")
suite = Suite("chain", [Case("Hello", "Hello", id="hello")], runnable=model)
