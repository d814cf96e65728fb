name: high_latency
description: Everything works, slowly. Calls start seconds late, with a long tail, and streams trickle.
rules:
  - fault: latency
    match: {backend: llm}
    with: {p50: 2s, p99: 10s}
  - fault: slow_stream
    match: {backend: llm, stream: true}
    with: {delay: 50ms}
  - fault: latency
    match: {backend: tool}
    with: {delay: 3s, jitter: 1s}
