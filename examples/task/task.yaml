# Installs a database, migrates it once, then starts the app. On deletion it takes a backup,
# and removes everything in reverse, except the claim.
apiVersion: cluster.paralus.dev/v2
kind: Task
metadata:
  name: shop
spec:
  serviceAccountName: shop-installer
  tasklet:
    spec:
      install:
      - name: settings
        object:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: shop-settings}
          data: {currency: EUR}
      - name: storage
        object:
          apiVersion: v1
          kind: PersistentVolumeClaim
          metadata: {name: shop-data}
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 100Mi}
      - name: database
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: shop-database}
          spec:
            selector:
              matchLabels: {app: shop-database}
            template:
              metadata:
                labels: {app: shop-database}
              spec:
                terminationGracePeriodSeconds: 1
                containers:
                - name: database
                  image: busybox:stable-musl
                  command: [sh, -c, touch /data/started && sleep 86400]
                  readinessProbe:
                    exec: {command: [test, -e, /data/started]}
                    periodSeconds: 1
                  volumeMounts: &mounts
                  - {name: data, mountPath: /data}
                volumes: &volumes
                - name: data
                  persistentVolumeClaim: {claimName: shop-data}
      - name: migrate
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                - name: migrate
                  image: busybox:stable-musl
                  command: [sh, -c, test -e /data/started && echo schema-1 >> /data/log]
                  volumeMounts: *mounts
                volumes: *volumes
      - name: app
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: shop-app}
          spec:
            selector:
              matchLabels: {app: shop-app}
            template:
              metadata:
                labels: {app: shop-app}
              spec:
                terminationGracePeriodSeconds: 1
                containers:
                - name: app
                  image: busybox:stable-musl
                  command: [sleep, "86400"]
      preDelete:
      - name: backup
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                - name: backup
                  image: busybox:stable-musl
                  command: [sh, -c, echo backup >> /data/log]
                  volumeMounts: *mounts
                volumes: *volumes
