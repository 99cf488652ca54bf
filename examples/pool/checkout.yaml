# A Checkout also takes a volume, and can do so from another namespace. It appears as the claim build-1.
apiVersion: pvpool.puppet.com/v1alpha1
kind: Checkout
metadata:
  name: build-1
spec:
  poolRef: {name: build-cache}
---
apiVersion: v1
kind: Pod
metadata:
  name: build-1
  annotations:
    # Tells the demo's simulated nodes how the pod ends. Real nodes ignore it.
    windlass.dev/sim.exit-code: "0"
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
    persistentVolumeClaim: {claimName: build-1}
