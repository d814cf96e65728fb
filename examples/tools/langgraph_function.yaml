agent:
  type: langchain
  endpoint: "langgraph_function:agent"
  python: .venv/bin/python
  timeout: 20s
  env: {LANGSMITH_TRACING: "false"}
golden_prompts:
  - prompt: Please refund order B-2002, it arrived broken.
    invariants: [{type: contains, value: "refunded $18.00"}]
tools:
  refund_order: {function: "langgraph_function:issue_refund", writes: true}
