name: mcp_flaky
description: An MCP server is slow and unreliable. Its first tool call fails; later ones may be refused or lose the session.
rules:
  - fault: latency
    match: {dialect: mcp}
    with: {delay: 500ms, jitter: 400ms}
  - fault: tool_error
    match: {dialect: mcp}
    when: {first: 1}
  - fault: overloaded
    match: {dialect: mcp}
    when: {probability: 0.2}
  - fault: session_expired
    match: {dialect: mcp}
    when: {probability: 0.2}
