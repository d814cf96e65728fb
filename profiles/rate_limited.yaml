name: rate_limited
description: The first call to a model and to a tool is told to wait, and so is one in three after that.
rules:
  - fault: rate_limit
    match: {backend: llm}
    with: {retry_after: 2s}
    when: {first: 1}
  - fault: rate_limit
    match: {backend: tool}
    when: {first: 1}
  - fault: rate_limit
    when: {skip: 2, probability: 0.3333}
