# Takes its volume from the pool in examples/pool.
apiVersion: example.com/v1
kind: Preview
metadata:
  name: pr-42
spec:
  pool: build-cache
  image: busybox:stable-musl
  migrate: [sh, -c, echo migrated >> /data/state]
  serve: [httpd, -f, -h, /data]
