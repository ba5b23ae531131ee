name: capitals
model: smol
endpoint: local
defaults: {temperature: 0, max_tokens: 60}
dataset: capitals.csv
columns: {id: Country, expected: Capital}
matrix:
  prompt:
    open: "Tell me about {Country}."
    direct: "Which city is the capital of {Country}? Answer in one short sentence."
evaluators:
  - {method: contains, key: names-the-capital, threshold: 0}
