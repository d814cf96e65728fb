# For Prometheus's own configuration. With its operator, a PodMonitor takes the same label and port.
scrape_configs:
  - job_name: stormproxy
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: stormproxy=sidecar}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: storm-metrics, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
