# Also catches clients that ignore the proxy variables. The agent must not run in group 1337.
#   kubectl patch deployment agent --patch-file transparent.patch.yaml
spec:
  template:
    spec:
      initContainers:
        - name: redirect
          image: stormproxy-redirect:0.1.0
          args: [--ports, "80,443"]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}
        - name: stormproxy
          env:
            - {name: STORMPROXY_TRANSPARENT, value: "true"}
