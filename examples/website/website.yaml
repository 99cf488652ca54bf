apiVersion: example.com/v1
kind: Website
metadata:
  name: hello
spec:
  page: <h1>Hello</h1>
  image: busybox:1.37
  migrate: [sh, -c, echo migrated]
  serve: [httpd, -f, -p, "8080", -h, /site]
