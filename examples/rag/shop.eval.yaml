name: shop
task: app:answer
evaluators: [{method: recall_at_k, k: 1, key: finds-the-page}]
cases:
  - id: gift-card
    input: How long is a gift card valid?
    expected: [gift-cards]
    scoring: [{method: contains, value: "18"}]
  - id: bike
    input: How much is it to rent a bike?
    expected: [bike-rental]
    scoring: [{method: contains, value: "12"}]
  - id: helmet
    input: How long is the warranty on helmets?
    expected: [warranty]
    scoring: [{method: regex, value: "3|three"}]
