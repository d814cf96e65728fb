name: cascading_failure
description: An outage spreads. The first tool call is slow and the rest fail; then the model slows, breaks off and is overloaded.
rules:
  - fault: latency
    match: {backend: tool}
    with: {delay: 1s}
    when: {first: 1}
  - fault: http_error
    match: {backend: tool}
    with: {status: 503}
    when: {skip: 1}
  - fault: latency
    match: {backend: llm}
    with: {delay: 500ms, jitter: 250ms}
    when: {skip: 1}
  - fault: cut
    match: {backend: llm}
    when: {calls: [3]}
  - fault: overloaded
    match: {backend: llm}
    when: {skip: 3}
