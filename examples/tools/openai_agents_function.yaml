agent: {command: [.venv/bin/python, openai_agents_function.py], timeout: 30s}
golden_prompts:
  - prompt: Please refund order B-2002, it arrived broken.
    invariants: [{type: contains, value: "refunded $18.00"}]
tools:
  refund_order: {function: "openai_agents_function:refund_order", writes: true}
