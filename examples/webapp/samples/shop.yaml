apiVersion: v1
kind: ConfigMap
metadata: { name: shop-settings }
data: { COLOR: red }
---
apiVersion: example.com/v1
kind: WebApp
metadata: { name: shop }
spec: { image: "example.com/shop:1", config: shop-settings }
---
apiVersion: example.com/v1
kind: WebApp
metadata: { name: shop }
spec: { image: "example.com/shop:2", config: shop-settings, replicas: 2 }
