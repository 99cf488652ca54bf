# As released in version 0.1.0.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.pvpool.puppet.com
spec:
  group: pvpool.puppet.com
  names:
    categories:
    - windlass
    kind: Pool
    plural: pools
    singular: pool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Settlement")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Settlement")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Pool keeps spare volumes provisioned and filled, for Checkouts to take.
        properties:
          spec:
            description: How many spares to keep, and how to make one.
            properties:
              initJob:
                description: |-
                  A Job that fills each volume before it is offered. Changing it replaces the spares gradually.
                  Setting or changing it needs the right to create Jobs in this namespace.
                nullable: true
                properties:
                  template:
                    description: >-
                      The Job. `restartPolicy` is always Never, and `activeDeadlineSeconds` defaults
                      to 300.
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
                  volumeName:
                    default: workspace
                    description: >-
                      The name under which the spare is added to the pod's volumes. Containers mount
                      it by that name.
                    maxLength: 63
                    minLength: 1
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                    type: string
                required:
                - template
                type: object
                x-kubernetes-validations:
                - fieldPath: .template.spec.template.spec.restartPolicy
                  message: must be Never
                  rule: "!has(self.template.spec.template.spec.restartPolicy) || self.template.spec.template.spec.restartPolicy in ['', 'Never']"
                - fieldPath: .template.spec.template.spec.volumes
                  message: >-
                    the volume that volumeName names is added by the operator, and can't be of
                    another type
                  rule: "!has(self.template.spec.template.spec.volumes) || self.template.spec.template.spec.volumes.all(v, v.name != self.volumeName || has(v.persistentVolumeClaim))"
              maxAgeSeconds:
                description: >-
                  Spares that have been available for this long are replaced gradually, and
                  served meanwhile.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
              replicas:
                default: 1
                description: How many spares to keep. A volume that is checked out no longer counts.
                format: int32
                maximum: 10000.0
                minimum: 0.0
                type: integer
              selector:
                description: >-
                  Selects the pool's spares. It must match the template's labels, and can't be
                  changed.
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
                - message: must not be empty
                  rule: >-
                    has(self.matchLabels) && size(self.matchLabels) > 0 ||
                    has(self.matchExpressions) && size(self.matchExpressions) > 0
                - message: is immutable
                  rule: self == oldSelf
              template:
                description: >-
                  The claim that each spare is made from. Changing it replaces the spares
                  gradually.
                properties:
                  metadata:
                    description: The spares' labels and annotations.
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
                    description: |-
                      The spares' spec. They are always provisioned dynamically, so `selector`, `volumeName` and an
                      empty `storageClassName` are ignored. `accessModes` defaults to ReadWriteOnce.
                    properties:
                      accessModes:
                        description: "accessModes contains the desired access modes the volume should have. More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#access-modes-1"
                        items:
                          type: string
                        type: array
                      dataSource:
                        description: "dataSource field can be used to specify either: * An existing VolumeSnapshot object (snapshot.storage.k8s.io/VolumeSnapshot) * An existing PVC (PersistentVolumeClaim) If the provisioner or an external controller can support the specified data source, it will create a new volume based on the contents of the specified data source. When the AnyVolumeDataSource feature gate is enabled, dataSource contents will be copied to dataSourceRef, and dataSourceRef contents will be copied to dataSource when dataSourceRef.namespace is not specified. If the namespace is specified, then dataSourceRef will not be copied to dataSource."
                        properties:
                          apiGroup:
                            description: >-
                              APIGroup is the group for the resource being referenced. If APIGroup is not
                              specified, the specified Kind must be in the core API group. For any other
                              third-party types, APIGroup is required.
                            type: string
                          kind:
                            description: Kind is the type of resource being referenced
                            type: string
                          name:
                            description: Name is the name of resource being referenced
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      dataSourceRef:
                        description: |-
                          dataSourceRef specifies the object from which to populate the volume with data, if a non-empty volume is desired. This may be any object from a non-empty API group (non core object) or a PersistentVolumeClaim object. When this field is specified, volume binding will only succeed if the type of the specified object matches some installed volume populator or dynamic provisioner. This field will replace the functionality of the dataSource field and as such if both fields are non-empty, they must have the same value. For backwards compatibility, when namespace isn't specified in dataSourceRef, both fields (dataSource and dataSourceRef) will be set to the same value automatically if one of them is empty and the other is non-empty. When namespace is specified in dataSourceRef, dataSource isn't set to the same value and must be empty. There are three important differences between dataSource and dataSourceRef: * While dataSource only allows two specific types of objects, dataSourceRef
                            allows any non-core object, as well as PersistentVolumeClaim objects.
                          * While dataSource ignores disallowed values (dropping them), dataSourceRef
                            preserves all values, and generates an error if a disallowed value is
                            specified.
                          * While dataSource only allows local objects, dataSourceRef allows objects
                            in any namespaces.
                          (Beta) Using this field requires the AnyVolumeDataSource feature gate to be enabled. (Alpha) Using the namespace field of dataSourceRef requires the CrossNamespaceVolumeDataSource feature gate to be enabled.
                        properties:
                          apiGroup:
                            description: >-
                              APIGroup is the group for the resource being referenced. If APIGroup is not
                              specified, the specified Kind must be in the core API group. For any other
                              third-party types, APIGroup is required.
                            type: string
                          kind:
                            description: Kind is the type of resource being referenced
                            type: string
                          name:
                            description: Name is the name of resource being referenced
                            type: string
                          namespace:
                            description: >-
                              Namespace is the namespace of resource being referenced Note that when a
                              namespace is specified, a gateway.networking.k8s.io/ReferenceGrant object is required
                              in the referent namespace to allow that namespace's owner to accept the reference.
                              See the ReferenceGrant documentation for details. (Alpha) This field requires
                              the CrossNamespaceVolumeDataSource feature gate to be enabled.
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      resources:
                        description: "resources represents the minimum resources the volume should have. If RecoverVolumeExpansionFailure feature is enabled users are allowed to specify resource requirements that are lower than previous value but must still be higher than capacity recorded in the status field of the claim. More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#resources"
                        properties:
                          limits:
                            additionalProperties:
                              description: |-
                                Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                                The serialization format is:

                                ``` <quantity>        ::= <signedNumber><suffix>

                                	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                                <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                                	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                                <decimalSI>       ::= m | "" | k | M | G | T | P | E

                                	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                                <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                                No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                                When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                                Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                                - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                                The sign will be omitted unless the number is negative.

                                Examples:

                                - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                                Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                                Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                                This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                              x-kubernetes-int-or-string: true
                            description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                            type: object
                          requests:
                            additionalProperties:
                              description: |-
                                Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                                The serialization format is:

                                ``` <quantity>        ::= <signedNumber><suffix>

                                	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                                <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                                	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                                <decimalSI>       ::= m | "" | k | M | G | T | P | E

                                	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                                <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                                No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                                When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                                Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                                - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                                The sign will be omitted unless the number is negative.

                                Examples:

                                - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                                Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                                Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                                This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                              x-kubernetes-int-or-string: true
                            description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                            type: object
                        type: object
                      selector:
                        description: selector is a label query over volumes to consider for binding.
                        properties:
                          matchExpressions:
                            description: >-
                              matchExpressions is a list of label selector requirements. The requirements are
                              ANDed.
                            items:
                              description: >-
                                A label selector requirement is a selector that contains values, a key, and an
                                operator that relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector applies to.
                                  type: string
                                operator:
                                  description: >-
                                    operator represents a key's relationship to a set of values. Valid operators
                                    are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: >-
                                    values is an array of string values. If the operator is In or NotIn, the values
                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                    array must be empty. This array is replaced during a strategic merge patch.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: >-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                              "key", the operator is "In", and the values array contains only "value". The
                              requirements are ANDed.
                            type: object
                        type: object
                      storageClassName:
                        description: "storageClassName is the name of the StorageClass required by the claim. More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#class-1"
                        type: string
                      volumeAttributesClassName:
                        description: "volumeAttributesClassName may be used to set the VolumeAttributesClass used by this claim. If specified, the CSI driver will create or update the volume with the attributes defined in the corresponding VolumeAttributesClass. This has a different purpose than storageClassName, it can be changed after the claim is created. An empty string or nil value indicates that no VolumeAttributesClass will be applied to the claim. If the claim enters an Infeasible error state, this field can be reset to its previous value (including nil) to cancel the modification. If the resource referred to by volumeAttributesClass does not exist, this PersistentVolumeClaim will be set to a Pending state, as reflected by the modifyVolumeStatus field, until such as a resource exists. More info: https://kubernetes.io/docs/concepts/storage/volume-attributes-classes/"
                        type: string
                      volumeMode:
                        description: >-
                          volumeMode defines what type of volume is required by the claim. Value of
                          Filesystem is implied when not included in claim spec.
                        type: string
                      volumeName:
                        description: volumeName is the binding reference to the PersistentVolume backing this claim.
                        type: string
                    type: object
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - fieldPath: .metadata.annotations
                  message: keys under pvpool.puppet.com/ and windlass.dev/ are set by the operator
                  rule: "!has(self.metadata) || !has(self.metadata.annotations) || self.metadata.annotations.all(key, !key.startsWith('pvpool.puppet.com/') && !key.startsWith('windlass.dev/'))"
            required:
            - selector
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .selector.matchLabels
              message: must match spec.template.metadata.labels
              rule: "!has(self.selector.matchLabels) || self.selector.matchLabels.all(key, has(self.template.metadata) && has(self.template.metadata.labels) && key in self.template.metadata.labels && self.template.metadata.labels[key] == self.selector.matchLabels[key])"
            - fieldPath: .selector.matchExpressions
              message: must match spec.template.metadata.labels
              rule: "!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, (e.operator in ['In', 'Exists']) == (has(self.template.metadata) && has(self.template.metadata.labels) && e.key in self.template.metadata.labels && (e.operator in ['Exists', 'DoesNotExist'] || has(e.values) && self.template.metadata.labels[e.key] in e.values)))"
          status:
            default:
              observedGeneration: -1
            description: What the pool holds, and what it waits for.
            nullable: true
            properties:
              availableReplicas:
                default: 0
                description: How many spares can be checked out now.
                format: int32
                minimum: 0.0
                type: integer
              conditions:
                description: Available, Settlement, Ready, and Stalled while a person must act.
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
              initBackoff:
                description: Present while the init Job keeps failing.
                nullable: true
                properties:
                  failures:
                    description: How many attempts in a row have failed.
                    format: int32
                    minimum: 0.0
                    type: integer
                  message:
                    description: Why the last attempt failed.
                    maxLength: 32768
                    type: string
                  retryAt:
                    description: When the next attempt starts.
                    format: date-time
                    type: string
                  revision:
                    description: The revision of the templates that failed. Changing them ends the backoff.
                    maxLength: 64
                    type: string
                required:
                - failures
                - message
                - retryAt
                - revision
                type: object
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status is about, or -1 before the operator has seen
                  the pool.
                format: int64
                type: integer
              replicas:
                default: 0
                description: How many spares are available or initializing.
                format: int32
                minimum: 0.0
                type: integer
              selector:
                description: The selector as text, for the scale subresource.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Pool
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
