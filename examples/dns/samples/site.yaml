apiVersion: example.com/v1
kind: Site
metadata: { name: shop }
spec:
  hosts: [shop.example.com, www.example.com]
  address: 192.0.2.10
