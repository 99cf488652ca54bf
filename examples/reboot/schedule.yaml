# Does kured's job: each night, it REBOOTS the nodes that have /var/run/reboot-required, one at a time,
# unless an alert fires. Set the time zones and PROMETHEUS before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: node-maintenance
  labels:
    # The Jobs reach into the node. Let only administrators create pods here.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: windlass.dev/v1alpha1
kind: NodeRolloutSchedule
metadata:
  name: reboot
spec:
  schedule: "0 2 * * *"
  timeZone: UTC
  template:
    spec:
      nodeSelectors:
        - matchLabels: {kubernetes.io/os: linux}
      # Nodes that haven't started by the morning wait for the next night.
      window: {start: "02:00", end: "06:00", timeZone: UTC}
      beforeDrain:
        retrySeconds: 300
        jobTemplate:
          metadata:
            namespace: node-maintenance
          spec:
            template:
              spec:
                automountServiceAccountToken: false
                containers:
                  - name: ask
                    image: busybox:stable-musl
                    env:
                      - {name: SENTINEL, value: /host/run/reboot-required}
                      # Leave it empty to reboot whatever the alerts say.
                      - {name: PROMETHEUS, value: "http://prometheus-operated.monitoring:9090"}
                      - {name: QUERY, value: 'ALERTS{alertstate="firing",severity=~"warning|critical"}'}
                    command:
                      - sh
                      - -c
                      - |
                        [ -e "$SENTINEL" ] || { echo "no reboot is needed"; exit 10; }
                        [ -n "$PROMETHEUS" ] || exit 0
                        query=$(printf %s "$QUERY" | od -An -v -tx1 | tr -d '\n' | tr ' ' %)
                        answer=$(wget -q -T 20 -O - "$PROMETHEUS/api/v1/query?query=$query")
                        case $answer in
                          *'"result":[]'*) echo "no alert fires" ;;
                          *) echo "an alert fires, or Prometheus doesn't answer: $answer"; exit 75 ;;
                        esac
                    volumeMounts:
                      - {name: run, mountPath: /host/run, readOnly: true}
                volumes:
                  - name: run
                    hostPath: {path: /var/run, type: Directory}
      afterDrain:
        reboot: true
        jobTemplate:
          metadata:
            namespace: node-maintenance
          spec:
            template:
              spec:
                automountServiceAccountToken: false
                hostPID: true
                containers:
                  - name: reboot
                    image: busybox:stable-musl
                    securityContext: {privileged: true}
                    # The new boot ID is what counts, and not this command's exit code.
                    command: [sh, -c, "nsenter -t 1 -m -- systemctl reboot; exit 0"]
      uncordon: true
