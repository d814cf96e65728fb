# An agent with stormproxy as a native sidecar (Kubernetes 1.29 or later). Replace the two image names, and first:
#   kubectl create secret generic stormproxy --from-literal=token="$(openssl rand -hex 16)"
# Then: kubectl exec deploy/agent -c stormproxy -- stormproxy control apply api_outage --for 5m
apiVersion: v1
kind: ConfigMap
metadata: {name: stormproxy-profiles}
data:
  staging.yaml: |
    rules:
      - fault: overloaded
        match: {backend: llm, header: {x-chaos: "*"}}
        when: {probability: 0.2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent, stormproxy: sidecar}
    spec:
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: stormproxy
          image: stormproxy:0.1.0
          restartPolicy: Always
          env:
            - {name: STORMPROXY_PROFILE, value: /profiles/staging.yaml}
            - {name: STORMPROXY_CONTROL, value: "0.0.0.0:8090"}
            - {name: STORMPROXY_EXPORT_CA, value: /shared/roots.pem}
            - {name: STORMPROXY_DISK_BUDGET, value: 1GB}
            - {name: STORMPROXY_LOG_FORMAT, value: json}
            - name: STORMPROXY_CONTROL_TOKEN
              valueFrom:
                secretKeyRef: {name: stormproxy, key: token}
          ports: [{name: storm-metrics, containerPort: 8090}]
          # The agent starts once this passes, and by then roots.pem is there.
          startupProbe:
            httpGet: {path: /readyz, port: 8090}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: 8090}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8090}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1337
            runAsGroup: 1337
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /data}
            - {name: roots, mountPath: /shared}
            - {name: profiles, mountPath: /profiles, readOnly: true}
      containers:
        - name: agent
          image: your-agent:latest
          env:
            - {name: HTTP_PROXY, value: "http://127.0.0.1:8080"}
            - {name: HTTPS_PROXY, value: "http://127.0.0.1:8080"}
            - {name: http_proxy, value: "http://127.0.0.1:8080"}
            - {name: https_proxy, value: "http://127.0.0.1:8080"}
            # The cluster's API has an authority of its own, which its clients trust and no other.
            - {name: NO_PROXY, value: "$(KUBERNETES_SERVICE_HOST),kubernetes.default.svc"}
            - {name: NODE_USE_ENV_PROXY, value: "1"}
            - {name: SSL_CERT_FILE, value: /shared/roots.pem}
            - {name: REQUESTS_CA_BUNDLE, value: /shared/roots.pem}
            - {name: AWS_CA_BUNDLE, value: /shared/roots.pem}
            - {name: NODE_EXTRA_CA_CERTS, value: /shared/roots.pem}
          # Never `state`, which holds the CA's key.
          volumeMounts:
            - {name: roots, mountPath: /shared, readOnly: true}
      volumes:
        - {name: state, emptyDir: {sizeLimit: 2Gi}}
        - {name: roots, emptyDir: {sizeLimit: 10Mi}}
        - {name: profiles, configMap: {name: stormproxy-profiles}}
---
# One name for every pod's sidecar: stormproxy gameday PLAN --control agent-proxies:8090
apiVersion: v1
kind: Service
metadata: {name: agent-proxies}
spec:
  clusterIP: None
  # A pod that a fault has made unready must still be reached by `control clear`.
  publishNotReadyAddresses: true
  selector: {app: agent, stormproxy: sidecar}
  ports: [{name: control, port: 8090}]
