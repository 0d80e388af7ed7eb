apiVersion: v1
kind: ConfigMap
metadata: { name: plan-small }
data: { pods: "3" }
---
apiVersion: example.com/v1
kind: Tenant
metadata: { name: acme }
spec: { plan: small }
