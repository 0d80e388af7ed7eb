apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  storage: 1Gi
  backup: first
  template:
    metadata:
      labels: { team: shop }
    spec:
      containers:
        - name: server
          image: example.com/database:1
          ports: [{ containerPort: 5432 }]
          resources:
            requests: { cpu: 1, memory: 512Mi }
          volumeMounts: [{ name: data, mountPath: /data }]
