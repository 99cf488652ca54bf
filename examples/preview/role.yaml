# The controller's own rights. Bind it to the account that it runs as.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: preview-controller
rules:
- {apiGroups: [example.com], resources: [previews, previews/status], verbs: [get, list, watch, patch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [serviceaccounts], resourceNames: [previews], verbs: [impersonate]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
- apiGroups: ["", storage.k8s.io, apps, pvpool.puppet.com]
  resources: [namespaces, pods, events, storageclasses, deployments, checkouts]   # the last two are the steps' kinds
  verbs: [list, watch]
