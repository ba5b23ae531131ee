name: router
task: router:route
evaluators:
  - {method: exact_match, key: right-queue, threshold: 0.75}
cases:
  - {id: parcel, input: "Where is my parcel?", expected: shipping}
  - {id: tracking, input: "Tracking has said the same thing for days.", expected: shipping}
  - {id: courier, input: "Your courier never rang.", expected: shipping}
  - {id: address, input: "My package went to my old address.", expected: shipping}
  - {id: express, input: "Is faster delivery possible?", expected: shipping}
  - {id: shipped, input: "Has it shipped yet?", expected: shipping}
  - {id: twice, input: "You charged me twice.", expected: billing}
  - {id: invoice, input: "I need an invoice for last month.", expected: billing}
  - {id: card, input: "My card payment failed.", expected: billing}
  - {id: tax, input: "Why is there tax on this receipt?", expected: billing}
  - {id: price, input: "The price went up at checkout.", expected: billing}
  - {id: password, input: "I forgot my password.", expected: account}
  - {id: email, input: "How do I change my email?", expected: account}
  - {id: delete, input: "Delete my account.", expected: account}
  - {id: code, input: "No login code on my phone.", expected: account}
  - {id: hello, input: "Hello?", expected: triage}
  - id: polite-refund
    name: a refund, after a greeting
    input: Good morning, hope you are well. Could you check on my refund?
    expected: billing
  - id: gift
    name: a late gift
    input: It was meant as a birthday gift, but the delivery is late.
    expected: shipping
  - id: locked-out
    name: locked out since an update
    input: Ever since last night's big app update I cannot log in.
    expected: account
  - id: voucher
    name: a word that it never saw
    input: My voucher was declined.
    expected: billing
