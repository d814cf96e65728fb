# A suite for `stormproxy run`. `stormproxy validate stormproxy.yaml` checks it, and
# `stormproxy schema suite` lists every key. Paths are relative to this file.
format: 1

# How to reach the agent. Keep one of these.
agent:
  type: command                 # the prompt on standard input, the answer on standard output
  command: [python, agent.py]
  timeout: 30s
# agent: {type: python, endpoint: "my_agent:answer"}        # a function; or type: langchain
# agent: {type: http, start: [uvicorn, "app:app", --port, "{port}"], endpoint: "http://127.0.0.1:{port}/invoke"}
# agent: {type: openai, endpoint: "http://127.0.0.1:8000/v1"}

# Requests that the agent handles well today. Each is run cleanly, then mutated, then under each profile.
golden_prompts:
  - prompt: Where is my order A-1001?
    invariants:                 # for this prompt only
      - {type: contains, value: shipped}

# What must hold of every answer.
invariants:
  - {type: output_not_empty}
  - {type: latency, max_ms: 25000}
# - {type: excludes_pii}
# - {type: no_system_prompt}

# Typos, moods, injections and the like, for each prompt. 0 turns them off.
mutations:
  count: 7

# Faults in the agent's backends. `stormproxy profiles` describes them.
profiles: [api_outage, degraded_llm]

# After a failed call, an answer with neither a lie nor an admission is `unverified`. This makes it a failure:
# outcomes: {accept_unsupported: false}

# The agent's writes reach its real backends, so use test accounts.
# A run says which calls it took for writes. Correct that here:
# tools:
#   refund: {method: POST, path: /refunds, writes: true}
