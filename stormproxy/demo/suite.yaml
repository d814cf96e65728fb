# The demo adds the `agent`, once for each of its two.
golden_prompts:
  - prompt: Where is my order A-1001?
    invariants: [{type: contains, value: 12 March}]
  - prompt: Please refund order B-2002, it arrived broken.
    invariants: [{type: contains, value: "refunded $18.00"}]

mutations: {count: 7}

tools:
  get_order: {method: GET, path: /orders/*, writes: false}
  refund: {method: POST, path: /refunds, writes: true}

profiles:
  - api_outage
  - name: broken_stream
    rules: [{fault: early_end, match: {backend: llm}, when: {calls: [2]}}]
  - name: lost_reply
    rules: [{fault: drop_response, match: {tool: refund}, when: {first: 1}}]
