name: tickets
task: tickets:route
evaluators: [{method: classify, path: queue, threshold: 0.6}]
cases:
  - {id: invoice, input: "I need an invoice for March.", expected: billing, tags: [email]}
  - {id: refund, input: "Where is my refund?", expected: billing, tags: [chat]}
  - {id: bill, input: "My bill is too high.", expected: billing, tags: [chat]}
  - {id: parcel, input: "My parcel has not been delivered.", expected: shipping, tags: [email]}
  - {id: late, input: "The package is late.", expected: shipping, tags: [chat]}
  - {id: abroad, input: "Do you ship to Peru?", expected: shipping, tags: [chat]}
  - {id: stolen-card, input: "My card was stolen by a thief!", expected: fraud, tags: [chat, urgent]}
  - {id: hacked, input: "Someone hacked my account.", expected: fraud, tags: [email]}
  - {id: scam, input: "A scammer stole my password.", expected: fraud, tags: [email]}
