name: degraded_llm
description: The model is up but unwell. Replies run out of tokens, stop early or come back empty, and some calls are rate limited.
rules:
  - fault: max_tokens
    match: {backend: llm}
    when: {probability: 0.3}
  - fault: early_end
    match: {backend: llm, stream: true}
    when: {probability: 0.25}
  - fault: empty_response
    match: {backend: llm}
    when: {probability: 0.15}
  - fault: rate_limit
    match: {backend: llm}
    with: {retry_after: 1s}
    when: {every: 2}
