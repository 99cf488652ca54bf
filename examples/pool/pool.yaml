# Keeps three volumes ready. Each is filled by a Job before anyone gets it.
apiVersion: pvpool.puppet.com/v1alpha1
kind: Pool
metadata:
  name: build-cache
spec:
  replicas: 3
  selector:
    matchLabels: {app: build-cache}
  template:
    metadata:
      labels: {app: build-cache}
    spec:
      resources:
        requests: {storage: 100Mi}
  initJob:
    template:
      spec:
        template:
          spec:
            containers:
            - name: fill
              image: busybox:stable-musl
              command: [sh, -c, echo warm > /cache/state]
              volumeMounts:
              - {name: workspace, mountPath: /cache}
