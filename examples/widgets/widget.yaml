apiVersion: example.com/v1
kind: Widget
metadata:
  name: first
spec:
  colour: green
