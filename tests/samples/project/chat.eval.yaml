name: chat
model: smol
endpoint: http://127.0.0.1:8089/v1
defaults: {temperature: 0, max_tokens: 12}
evaluators: [{method: contains, ignore_case: true}, {method: snapshot}]
cases:
  - {input: "What is the capital of France?", expected: Paris}
  - {id: peru, input: "What is the capital of Perú?", expected: Lima, scoring: [{method: regex, value: L.ma}]}
