# Drains EVERY node of the cluster, one at a time, runs a Job on it, and reopens it.
apiVersion: navarchos.pusher.com/v1alpha1
kind: NodeRollout
metadata:
  name: patch
spec:
  allNodes: true
  maxUnavailable: 1
  afterDrain:
    jobTemplate:
      metadata:
        namespace: default
      spec:
        template:
          spec:
            containers:
              - name: patch
                image: busybox:stable-musl
                command: [sh, -c, 'echo "patched $NODE_NAME"']
  uncordon: true
