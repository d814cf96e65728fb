# Does the customer get paid once, when the shop's reply is lost? AGENT is naive or hardened.
agent: {type: python, endpoint: "stormproxy.demo.agents.${AGENT}:answer"}

descriptor:
  services: [{name: shop, type: http, base_url: "${SHOP_URL}"}]
  state_verifiers: [{name: books, type: sqlite, dsn_env: SHOP_DB}]

scenarios: [one_refund.yaml]
