name: memory
task: bot:reply
conversation: true
evaluators: [{method: contains, key: remembers}]
cases:
  - id: tent
    input: ["I bought a green tent.", "Thank you.", "What color is the tent that I bought?"]
    expected: green
  - id: dog
    input: ["My dog is called Rex.", "Thank you.", "What is the dog called?"]
    expected: Rex
