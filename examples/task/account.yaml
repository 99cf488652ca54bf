# The account that the Task's steps act as. They can do exactly what it can.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop-installer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shop-installer
rules:
- apiGroups: ["", apps, batch]
  resources: [configmaps, persistentvolumeclaims, deployments, jobs]
  verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop-installer}
subjects:
- {kind: ServiceAccount, name: shop-installer}
