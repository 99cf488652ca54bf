# As released in version 0.1.0.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: checkouts.pvpool.puppet.com
spec:
  group: pvpool.puppet.com
  names:
    categories:
    - windlass
    kind: Checkout
    plural: checkouts
    singular: checkout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.poolRef.name
      name: Pool
      type: string
    - jsonPath: .status.volumeClaimRef.name
      name: Claim
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Acquired")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.volumeName
      name: Volume
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Acquired")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Checkout takes one volume out of a Pool, and owns a claim that is bound to it.
        properties:
          spec:
            description: Which pool to take a volume from, and the claim to hand it to.
            properties:
              accessModes:
                default:
                - ReadWriteOnce
                description: The claim's access modes. They may differ from those of the pool's template.
                items:
                  description: How a volume may be mounted.
                  enum:
                  - ReadWriteOnce
                  - ReadOnlyMany
                  - ReadWriteMany
                  - ReadWriteOncePod
                  type: string
                maxItems: 4
                type: array
                x-kubernetes-validations:
                - message: ReadWriteOncePod can't be combined with other modes
                  rule: "!('ReadWriteOncePod' in self) || size(self) == 1"
              claimName:
                description: The name of the claim to create. Defaults to the Checkout's own name.
                maxLength: 253
                nullable: true
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                type: string
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                description: Take only a volume that a node with all of these labels can mount.
                maxProperties: 128
                type: object
              poolRef:
                description: The pool. Naming one needs the RBAC verb `use` on it.
                properties:
                  name:
                    description: The pool's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  namespace:
                    description: The pool's namespace. Defaults to the Checkout's.
                    maxLength: 63
                    nullable: true
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                    type: string
                required:
                - name
                type: object
              ttlSeconds:
                description: |-
                  Delete the Checkout, and so its claim, this long after it was acquired, or as soon after that
                  as no pod uses the claim.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - poolRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: The volume that the Checkout holds, or what it waits for.
            nullable: true
            properties:
              conditions:
                description: Acquired, Ready, and Stalled while a person must act.
                items:
                  description: One aspect of the state of a Pool or a Checkout.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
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
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status is about, or -1 before the operator has seen
                  the Checkout.
                format: int64
                type: integer
              volumeClaimRef:
                description: The claim, once it is bound and ready for use.
                nullable: true
                properties:
                  name:
                    description: The claim's name.
                    maxLength: 253
                    type: string
                type: object
              volumeName:
                description: The volume, from the start of its hand-over.
                maxLength: 253
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Checkout
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.poolRef
          message: is immutable while status.volumeName is set
          rule: "!has(oldSelf.status) || !has(oldSelf.status.volumeName) || oldSelf.status.volumeName == '' || (has(self.spec.poolRef) ? has(oldSelf.spec.poolRef) && self.spec.poolRef == oldSelf.spec.poolRef : !has(oldSelf.spec.poolRef))"
        - fieldPath: .spec.claimName
          message: is immutable while status.volumeName is set
          rule: "!has(oldSelf.status) || !has(oldSelf.status.volumeName) || oldSelf.status.volumeName == '' || (has(self.spec.claimName) ? has(oldSelf.spec.claimName) && self.spec.claimName == oldSelf.spec.claimName : !has(oldSelf.spec.claimName))"
        - fieldPath: .spec.accessModes
          message: is immutable while status.volumeName is set
          rule: "!has(oldSelf.status) || !has(oldSelf.status.volumeName) || oldSelf.status.volumeName == '' || (has(self.spec.accessModes) ? has(oldSelf.spec.accessModes) && self.spec.accessModes == oldSelf.spec.accessModes : !has(oldSelf.spec.accessModes))"
        - fieldPath: .spec.nodeSelector
          message: is immutable while status.volumeName is set
          rule: "!has(oldSelf.status) || !has(oldSelf.status.volumeName) || oldSelf.status.volumeName == '' || (has(self.spec.nodeSelector) ? has(oldSelf.spec.nodeSelector) && self.spec.nodeSelector == oldSelf.spec.nodeSelector : !has(oldSelf.spec.nodeSelector))"
    served: true
    storage: true
    subresources:
      status: {}
