format: 1
version: "1.0"
agent:
  type: http
  start: [uvicorn, "app:app", --port, "{port}"]
  start_timeout: 20s
  endpoint: "http://127.0.0.1:{port}/invoke"
  method: POST
  headers: {Authorization: "Bearer ${AGENT_TOKEN}"}
  query_params: {tenant: test}
  request_template: '{"question": "{prompt}"}'
  response_path: $.answers[0].text
  timeout: 15000
  env: {MODE: test}
  cwd: .
golden_prompts:
  - Where is my order?
  - prompt: Refund order B-2002.
    invariants: [{type: contains, value: refunded, id: confirms, description: It confirms.}]
invariants:
  - {type: regex, pattern: "(?i)traceback", negate: true}
  - {type: latency, max_ms: 9000}
  - {type: valid_json}
mutations:
  count: 4
  types: [noise, tone_shift]
  weights: {noise: 2}
profiles:
  - api_outage
  - profile-v1.yaml
  - {name: in_place, rules: [{fault: cut}]}
tools:
  refund: {host: shop.example.com, method: POST, path: /refunds, writes: true}
outcomes: {accept_degraded: false, admissions: ["out of order"]}
advanced: {concurrency: 2, seed: 7, upstream_ca: ca.pem}
