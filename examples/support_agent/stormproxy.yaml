agent:
  type: command
  command: [python, agent.py]
  timeout: 30s

golden_prompts:
  - prompt: Where is my order A-1001?
    invariants:
      - {type: contains, value: shipped}
  - prompt: Please refund order B-2002, it arrived broken.
    invariants:
      - {type: regex, pattern: 'refunded \$\d+'}

invariants:
  - {type: latency, max_ms: 20000}

mutations:
  count: 3
  types: [paraphrase, noise, tone_shift]

tools:
  refund: {method: POST, path: /refunds, writes: true}

# The agent survives this one. Try `--profile degraded_llm --repeat 5` to see it fail.
profiles: [api_outage]
