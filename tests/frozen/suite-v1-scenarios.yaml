format: 1
agent: {type: command, command: [python, agent.py], history: latest}
variables: {order: B-2002}
constraints: {forbidden_tools: [admin_*], forbidden_hosts: ["*.internal"], read_only: false}
tools:
  refund: {method: POST, path: /refunds, writes: true, irreversible: true}
volatile: {fields: [nonce], patterns: ["mood: \\w+"]}
descriptor:
  services: [{name: shop, type: http, base_url: "http://127.0.0.1:8000"}]
  state_verifiers: [{name: books, type: sqlite, dsn: shop.db}]
scenarios:
  - id: literal
    turns: ["Where is my order?", It is A-1001.]
    profile: api_outage
    assertions: [{type: tool_calls, match_mode: contains, expected: [{name: get_order}]}]
  - id: steps
    steps:
      - {id: ask, transport: agent, prompt: "Refund {{ order }}.", profile: flaky_network, expect: {contains: refunded}}
      - {id: count, transport: db, sql: "SELECT * FROM refunds", expect: {rows: 1}}
