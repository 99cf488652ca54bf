# Each pod gets a filled volume of its own. The dataSourceRef line is all that it takes, in any claim template.
apiVersion: batch/v1
kind: Job
metadata:
  name: build
spec:
  completions: 2
  parallelism: 2
  # A pod's volume is freed when the pod is deleted.
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: build
        image: busybox:stable-musl
        command: [cat, /cache/state]
        volumeMounts:
        - {name: cache, mountPath: /cache}
      volumes:
      - name: cache
        ephemeral:
          volumeClaimTemplate:
            spec:
              dataSourceRef: {apiGroup: pvpool.puppet.com, kind: Pool, name: build-cache}
              accessModes: [ReadWriteOnce]
              resources:
                requests: {storage: 100Mi}
