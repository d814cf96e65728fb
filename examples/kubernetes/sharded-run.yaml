# One run in four pods. The image holds your agent, its stormproxy.yaml and stormproxy.
# Afterwards, wherever the volume is mounted: stormproxy report /results/shard-* --ci --out /results/merged
apiVersion: batch/v1
kind: Job
metadata: {name: stormproxy-run}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A shard that finds a failure exits 1. It is not run again, and the others go on.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1337, fsGroup: 1337}
      containers:
        - name: shard
          image: your-agent:latest
          command:
            - sh
            - -c
            - n=$(expr "$JOB_COMPLETION_INDEX" + 1); exec stormproxy run --shard "$n/4" --out "$RESULTS/shard-$n"
          env:
            - {name: RESULTS, value: /results}
            - {name: STORMPROXY_STATE_DIR, value: /tmp/stormproxy}
            # By default there is a trial for each of the node's cores, whatever the pod's limit.
            - {name: STORMPROXY_CONCURRENCY, value: "2"}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 1Gi}
          volumeMounts: [{name: results, mountPath: /results}]
      volumes:
        - {name: results, persistentVolumeClaim: {claimName: stormproxy-results}}   # ReadWriteMany
