apiVersion: v1
kind: ServiceAccount
metadata: { name: deployer }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: deployer }
rules:
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: deployer }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer }
subjects: [{ kind: ServiceAccount, name: deployer }]
---
apiVersion: example.com/v1
kind: Bundle
metadata: { name: shop }
spec:
  serviceAccountName: deployer
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata: { name: shop }
      data: { currency: EUR }
    - apiVersion: v1
      kind: Service
      metadata: { name: payments }
      spec: { type: ExternalName, externalName: payments.example.com }
