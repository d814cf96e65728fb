# The refund endpoint goes down for one conversation in five.
scope: {sample: 20%, by: conversation}
stages:
  - for: 10s
  - for: 15s
    profile:
      name: refunds_down
      rules: [{fault: http_error, with: {status: 503}, match: {method: POST, path: /refunds}}]
  - for: 10s
abort_if: {failure_rate: 20%, over: 10s}
