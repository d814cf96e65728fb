name: flaky_network
description: Calls are delayed a little, some never connect, and replies from the model break off.
rules:
  - fault: latency
    with: {delay: 200ms, jitter: 200ms}
  - fault: unreachable
    when: {probability: 0.2}
  # Not on a tool's writes, where a lost reply can make an agent write twice for real.
  - fault: reset
    match: {backend: llm}
    when: {probability: 0.2}
  - fault: cut
    match: {backend: tool, method: GET}
    when: {probability: 0.2}
