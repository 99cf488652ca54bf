# As released in version 0.1.0.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderollouts.navarchos.pusher.com
spec:
  group: navarchos.pusher.com
  names:
    categories:
    - windlass
    kind: NodeRollout
    plural: noderollouts
    shortNames:
    - nroll
    - nrolls
    - nr
    - nrs
    singular: noderollout
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.replacementsCreatedCount
      name: Nodes
      type: integer
    - jsonPath: .status.replacementsCompletedCount
      name: Completed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A NodeRollout drains a set of nodes in order of priority, through one
          NodeReplacement each.
        properties:
          spec:
            description: Which nodes to drain, in which order, and how.
            properties:
              afterDrain:
                description: |-
                  A Job to run once on each drained node. Setting or changing it needs the right to create
                  Jobs in its namespace.
                nullable: true
                properties:
                  jobTemplate:
                    description: |-
                      The Job. `metadata.namespace` is required. Its pod is bound to the node, tolerates every
                      taint, and has the node's name in `NODE_NAME`. `backoffLimit` defaults to 0.
                    properties:
                      metadata:
                        description: The Job's labels and annotations.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 262144
                              type: string
                            description: Annotations to copy.
                            maxProperties: 128
                            type: object
                          creationTimestamp:
                            description: Ignored. It is accepted because Go clients send it.
                            format: date-time
                            nullable: true
                            type: string
                          generateName:
                            description: Ignored. It is accepted because templates are often copied from whole objects.
                            maxLength: 253
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                            description: Labels to copy.
                            maxProperties: 128
                            type: object
                          name:
                            description: The name, where the controller doesn't choose it.
                            maxLength: 253
                            nullable: true
                            type: string
                          namespace:
                            description: The namespace, where the controller doesn't choose it.
                            maxLength: 63
                            nullable: true
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                        type: object
                      spec:
                        description: "The Job's spec: see `kubectl explain job.spec`. It is checked in full when the Job is created."
                        properties:
                          activeDeadlineSeconds:
                            description: How long the Job may run before it fails.
                            format: int64
                            minimum: 1.0
                            type: integer
                          backoffLimit:
                            description: How often a failed pod is replaced.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          template:
                            description: The Job's pods.
                            properties:
                              spec:
                                description: "The pods' spec: see `kubectl explain pod.spec`."
                                properties:
                                  containers:
                                    description: The pods' containers.
                                    items:
                                      description: A container.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    minItems: 1
                                    type: array
                                  restartPolicy:
                                    description: Defaults to Never.
                                    maxLength: 16
                                    type: string
                                  volumes:
                                    description: The pods' volumes.
                                    items:
                                      description: A volume.
                                      properties:
                                        name:
                                          description: The name that mounts refer to.
                                          maxLength: 63
                                          type: string
                                        persistentVolumeClaim:
                                          description: The claim to mount.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - name
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 256
                                    type: array
                                required:
                                - containers
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - spec
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - spec
                    type: object
                  reboot:
                    default: false
                    description: |-
                      Says that the Job reboots the node. Its pod may then be killed, and the node must come back
                      Ready with a new boot ID.
                    type: boolean
                  timeoutSeconds:
                    default: 1800
                    description: How long the Job and the reboot may take together before the node fails.
                    format: int32
                    maximum: 2592000.0
                    minimum: 1.0
                    type: integer
                required:
                - jobTemplate
                type: object
                x-kubernetes-validations:
                - fieldPath: .jobTemplate.metadata.namespace
                  message: is required
                  rule: >-
                    has(self.jobTemplate.metadata) && has(self.jobTemplate.metadata.__namespace__)
                    && size(self.jobTemplate.metadata.__namespace__) > 0
                - fieldPath: .jobTemplate.spec.backoffLimit
                  message: must be 0 with reboot, or the Job would reboot the node again
                  rule: "!self.reboot || !has(self.jobTemplate.spec.backoffLimit) || self.jobTemplate.spec.backoffLimit == 0"
                - fieldPath: .jobTemplate.spec.template.spec.restartPolicy
                  message: must be Never with reboot, or the Job would reboot the node again
                  rule: "!self.reboot || !has(self.jobTemplate.spec.template.spec.restartPolicy) || self.jobTemplate.spec.template.spec.restartPolicy in ['', 'Never']"
              allNodes:
                default: false
                description: |-
                  Allows an empty entry in `nodeSelectors`, which matches every node. With no selector and no
                  name at all, it selects every node by itself.
                type: boolean
              capacityCheck:
                default: Warn
                description: >-
                  What to do if a node's pods would fit nowhere else. It is checked before the
                  cordon.
                enum:
                - Warn
                - Enforce
                - Skip
                type: string
              drain:
                default:
                  deleteEmptyDirData: true
                  detachTimeoutSeconds: 420
                  force: false
                  timeoutSeconds: 900
                description: How pods are evicted.
                properties:
                  deleteEmptyDirData:
                    default: true
                    description: >-
                      Evicts pods with `emptyDir` volumes, whose data is lost. If false, such a pod
                      fails the node.
                    type: boolean
                  detachTimeoutSeconds:
                    default: 420
                    description: How long the evicted pods' CSI volumes have to detach before the node fails.
                    format: int32
                    maximum: 2592000.0
                    minimum: 1.0
                    type: integer
                  force:
                    default: false
                    description: >-
                      Evicts pods without a controller, which nothing recreates. If false, such a pod
                      fails the node.
                    type: boolean
                  gracePeriodSeconds:
                    description: How long each pod has to stop, in place of its own grace period.
                    format: int32
                    maximum: 2592000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  ignore:
                    description: Pods that are left alone. This beats `waitFor`.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .values
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                        description: Labels that must all be present with these values.
                        maxProperties: 128
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must not be empty, which would select every pod
                      rule: >-
                        size(self.?matchLabels.orValue({})) + size(self.?matchExpressions.orValue([]))
                        > 0
                  timeoutSeconds:
                    default: 900
                    description: How long the pods have to leave before the node fails.
                    format: int32
                    maximum: 2592000.0
                    minimum: 1.0
                    type: integer
                  waitFor:
                    description: >-
                      Pods, such as builds, that are left to finish. One that outlasts the timeout
                      fails the node.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .values
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                        description: Labels that must all be present with these values.
                        maxProperties: 128
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must not be empty, which would select every pod
                      rule: >-
                        size(self.?matchLabels.orValue({})) + size(self.?matchExpressions.orValue([]))
                        > 0
                type: object
              maxFailed:
                default: 0
                description: >-
                  How many nodes may fail before the rollout stops. With any failed node, it ends
                  as Failed.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              maxUnavailable:
                default: 1
                description: |-
                  How many nodes may be in progress at once, in the whole cluster: the strictest active
                  rollout wins. A percentage is of the rollout's nodes, rounded down, and at least one.
                maxLength: 16
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number from 1, or a percentage from 1% to 100%
                  rule: "type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')"
              nodeNames:
                default: []
                description: Selects nodes by name. A priority given here beats any selector's.
                items:
                  description: One node.
                  properties:
                    name:
                      description: The node's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    replacement:
                      default:
                        priority: 0
                      description: The settings for this node.
                      properties:
                        priority:
                          default: 0
                          description: >-
                            Nodes of a higher priority finish before any of a lower one starts, across
                            rollouts.
                          format: int64
                          type: integer
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 5000
                type: array
              nodeSelectors:
                default: []
                description: >-
                  Selects nodes by label. A node that several entries match gets the highest of
                  their priorities.
                items:
                  description: Nodes, by their labels.
                  properties:
                    matchExpressions:
                      description: Requirements that must all hold.
                      items:
                        properties:
                          key:
                            description: The label.
                            maxLength: 317
                            minLength: 1
                            type: string
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: The values, for In and NotIn.
                            items:
                              maxLength: 63
                              type: string
                            maxItems: 256
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .values
                          message: In and NotIn need values, and Exists and DoesNotExist take none
                          rule: >-
                            (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                            0)
                      maxItems: 32
                      type: array
                    matchLabels:
                      additionalProperties:
                        maxLength: 63
                        type: string
                      description: Labels that must all be present with these values.
                      maxProperties: 128
                      type: object
                    replacement:
                      default:
                        priority: 0
                      description: The settings for these nodes.
                      properties:
                        priority:
                          default: 0
                          description: >-
                            Nodes of a higher priority finish before any of a lower one starts, across
                            rollouts.
                          format: int64
                          type: integer
                      type: object
                  type: object
                maxItems: 128
                type: array
              paused:
                default: false
                description: Lets running nodes finish, and starts no other.
                type: boolean
              recovery:
                default:
                  deadlineSeconds: 300
                  disabled: false
                  minHealthySeconds: 10
                description: How the evicted pods' workloads must recover before a node is complete.
                properties:
                  deadlineSeconds:
                    default: 300
                    description: How long the workloads have, once all else is done, before the node fails.
                    format: int32
                    maximum: 2592000.0
                    minimum: 1.0
                    type: integer
                  disabled:
                    default: false
                    description: Completes the node without waiting for them.
                    type: boolean
                  minHealthySeconds:
                    default: 10
                    description: How long a pod must be ready, without a restart, to be healthy.
                    format: int32
                    maximum: 2592000.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .minHealthySeconds
                  message: must be less than deadlineSeconds
                  rule: self.disabled || self.minHealthySeconds < self.deadlineSeconds
              topologyKey:
                description: A node label. All nodes in progress have the same value of it, such as one zone.
                maxLength: 317
                minLength: 1
                nullable: true
                type: string
              ttlSecondsAfterFinished:
                description: |-
                  Deletes the rollout this long after it completed. The default is 48 hours for a rollout made
                  with `generateName`, and never for a named one, which a tool such as Flux would create again.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              uncordon:
                default: false
                description: >-
                  Reopens the node at the end, once it is Ready. A cordon that someone else set
                  stays.
                type: boolean
              window:
                description: The hours in which nodes may start. Running ones finish outside it.
                nullable: true
                properties:
                  days:
                    description: The days on which it opens. The default is every day.
                    items:
                      description: A day of the week.
                      enum:
                      - Mon
                      - Tue
                      - Wed
                      - Thu
                      - Fri
                      - Sat
                      - Sun
                      type: string
                    maxItems: 7
                    type: array
                  end:
                    description: When it closes. If that isn't after `start`, it is on the next day.
                    maxLength: 5
                    pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  start:
                    description: When it opens, such as "22:00".
                    maxLength: 5
                    pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  timeZone:
                    default: UTC
                    description: A name from the IANA database, such as Europe/Berlin.
                    maxLength: 64
                    minLength: 1
                    type: string
                required:
                - end
                - start
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .nodeSelectors
              message: "an empty entry selects every node: set spec.allNodes to true if you mean that"
              rule: >-
                self.allNodes || self.nodeSelectors.all(s, has(s.matchLabels) &&
                size(s.matchLabels) > 0 || has(s.matchExpressions) && size(s.matchExpressions) > 0)
          status:
            default:
              observedGeneration: -1
            description: Which nodes the rollout has, and how far it has come.
            nullable: true
            properties:
              completionTimestamp:
                description: When the last node was completed. Written once.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: "`ReplacementsCreated`, `ReplacementsInProgress`, Ready, and Stalled while a person must act."
                items:
                  description: One aspect of the state of a rollout or a replacement.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    lastUpdateTime:
                      description: When anything in the condition last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation that was judged.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: The cause, in one word.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                  required:
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nextWindowOpening:
                description: When the window next opens. Present while it is closed, and nodes are waiting.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status is about, or -1 before the operator has seen
                  the rollout.
                format: int64
                type: integer
              phase:
                default: New
                description: >-
                  New until the nodes are resolved, then `InProgress`, and at last Completed or
                  Failed.
                enum:
                - New
                - InProgress
                - Completed
                - Failed
                type: string
              replacementsCompleted:
                description: The names of the nodes that are done or gone, in that order.
                items:
                  type: string
                type: array
              replacementsCompletedCount:
                default: 0
                description: How many nodes are done or gone.
                format: int32
                minimum: 0.0
                type: integer
              replacementsCreated:
                description: The names of those nodes. Written once.
                items:
                  type: string
                nullable: true
                type: array
              replacementsCreatedCount:
                default: 0
                description: How many nodes there are.
                format: int32
                minimum: 0.0
                type: integer
              selectedNodes:
                description: The nodes that the selection was resolved to. Written once.
                items:
                  description: A node of a rollout.
                  properties:
                    name:
                      description: The node's name.
                      type: string
                    priority:
                      description: The node's priority.
                      format: int64
                      type: integer
                    replacement:
                      description: >-
                        The name of its replacement, if Navarchos made that. Otherwise it follows from
                        the UIDs.
                      nullable: true
                      type: string
                    uid:
                      description: The node's UID. A later node of that name is no part of the rollout.
                      type: string
                  required:
                  - name
                  - priority
                  - uid
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NodeRollout
        type: object
        x-kubernetes-validations:
        - message: >-
            spec.nodeSelectors, spec.nodeNames and spec.allNodes are immutable once the
            nodes are resolved
          rule: "!has(oldSelf.status) || !has(oldSelf.status.replacementsCreatedCount) || oldSelf.status.replacementsCreatedCount == 0 || (self.spec.nodeSelectors == oldSelf.spec.nodeSelectors && self.spec.nodeNames == oldSelf.spec.nodeNames && self.spec.allNodes == oldSelf.spec.allNodes)"
    served: true
    storage: true
    subresources:
      status: {}
