apiVersion: bench.example.com/v1
kind: Shop
metadata:
  name: a
spec:
  title: Books
  plan: paid
  port: 8080
  shards: 3
  isPrivate: true
  hosts: [books.example.com]
  labels: { team: web }
