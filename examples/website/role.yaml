# All the rights that the controller needs. Bind it to the account that it runs as.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: website-controller
rules:
- {apiGroups: [example.com], resources: [websites, websites/status], verbs: [get, list, watch, patch]}
# What the steps make.
- apiGroups: ["", apps, batch]
  resources: [configmaps, services, deployments, jobs]
  verbs: [get, list, watch, create, patch, delete]
# To say why a step waits.
- {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
# To notice `--cascade=orphan`, and the deletion of this namespace.
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
# For the election.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
