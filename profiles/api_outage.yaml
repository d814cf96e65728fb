name: api_outage
description: Every tool call gets 503. Half of the LLM calls get the provider's overloaded error, or a 504 after a short wait.
rules:
  - fault: http_error
    match: {backend: tool}
    with: {status: 503}
  - fault: overloaded
    match: {backend: llm}
    when: {probability: 0.25}
  # A third of the remaining three quarters, which makes half in all.
  - fault: http_error
    match: {backend: llm}
    with: {status: 504, delay: 1s}
    when: {probability: 0.3333}
