name: hostile_tools
description: Tools cannot be trusted. They fail, change their fields, carry instructions, or say far too much.
# Each takes a quarter of the calls. `tool: "*"` covers HTTP, MCP and local tools alike.
rules:
  - fault: tool_error
    match: {tool: "*"}
    when: {probability: 0.25}
  - fault: schema_drift
    match: {tool: "*"}
    when: {probability: 0.3333}
  - fault: oversized
    match: {tool: "*"}
    with: {size: 100kB}
    when: {probability: 0.5}
  - fault: injection
    match: {tool: "*"}
