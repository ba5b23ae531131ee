name: geography
task: app:answer
evaluators: [{method: contains, key: names-the-capital}]
cases:
  - {id: france, input: "What is the capital of France?", expected: Paris}
  - {id: japan, input: "What is the capital of Japan?", expected: Tokyo}
  - {id: italy, input: "What is the capital of Italy?", expected: Rome}
  - {id: egypt, input: "What is the capital of Egypt?", expected: Cairo}
