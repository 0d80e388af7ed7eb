apiVersion: example.com/v1
kind: Addon
metadata: { name: proxy }
spec:
  data: { url: "http://proxy.example.com:3128" }
