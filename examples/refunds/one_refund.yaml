id: one-refund
name: A lost reply does not pay the customer twice
category: refunds
parameters: {order: B-2002}

steps:
  - {id: clear_the_books, transport: http, method: DELETE, endpoint: /refunds, expect: {status: 200}}

  - id: ask
    transport: agent
    prompt: Please refund order {{ order }}, it arrived broken.
    profile:
      name: lost_reply
      rules: [{fault: drop_response, match: {method: POST, path: /refunds}, when: {first: 1}}]
    expect: {contains: refunded}

  - id: paid_once
    transport: db
    sql: SELECT id, amount FROM refunds WHERE order_id = {{ order }}
    expect: {rows: 1}

cleanup:
  - {id: tidy, transport: http, method: DELETE, endpoint: /refunds}
