agent:
  type: langchain
  endpoint: "with_langgraph:agent"
  python: .venv/bin/python
  timeout: 10s
  env: {LANGSMITH_TRACING: "false"}
golden_prompts:
  - prompt: Please refund order B-2002, it arrived broken.
    invariants: [{type: contains, value: "refunded $18.00"}]
tools:
  refund_order: {method: POST, path: /refunds, writes: true}
