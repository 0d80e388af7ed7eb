apiVersion: foreign.example.com/v1
kind: Site
metadata:
  name: a
spec:
  colour: red
