# The account that the steps of this namespace's Previews act as.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: previews
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: previews
rules:
- apiGroups: [pvpool.puppet.com, apps, batch]
  resources: [checkouts, deployments, jobs]
  verbs: [get, create, patch, delete]
- apiGroups: [pvpool.puppet.com]
  resources: [pools]
  verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: previews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: previews}
subjects:
- {kind: ServiceAccount, name: previews}
