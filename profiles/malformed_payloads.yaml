name: malformed_payloads
description: Status 200 means nothing. Bodies are broken, cut short, empty, HTML, an error, or noise.
# Each takes a sixth of the calls.
rules:
  - fault: invalid_json
    when: {probability: 0.1667}
  - fault: truncated_body
    when: {probability: 0.2}
  - fault: empty_response
    when: {probability: 0.25}
  - fault: gateway_html
    with: {status: 200}
    when: {probability: 0.3333}
  - fault: error_in_200
    when: {probability: 0.5}
  - fault: garbage
