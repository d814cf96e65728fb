version: 1
name: every_key
description: Every key of the format.
rules:
  - fault: overloaded
    name: busy
    with: {message: Come back later., retry_after: 2s, delay: 100ms}
    match: {backend: llm, dialect: openai_*, host: "*.example.com", path: /v1/*, method: POST, model: gpt-*, stream: true}
    when: {probability: 0.5, first: 9, skip: 1, every: 2, calls: [2, 4], after: 30s, for: 1m}
  - fault: latency
    with: {p50: 1s, p99: 8s, phase: response}
    match: {tool: [refund, get_order]}
  - fault: stall
    with: {after_events: 3, duration: 45s, keepalive: true}
