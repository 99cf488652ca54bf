# As released in version 0.1.0.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tasks.cluster.paralus.dev
spec:
  group: cluster.paralus.dev
  names:
    categories:
    - windlass
    kind: Task
    plural: tasks
    shortNames:
    - rt
    singular: task
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v2
    schema:
      openAPIV3Schema:
        description: A Task runs steps, then creates a Tasklet, and is ready when that is.
        properties:
          spec:
            default: {}
            description: The steps, and the Tasklet that follows them.
            properties:
              init:
                description: Steps that run before the Tasklet is created.
                items:
                  description: >-
                    An object to apply and wait for, a Job to run once, or the first and then the
                    second.
                  properties:
                    adopt:
                      description: >-
                        With true, an existing object that isn't ours is taken over. Otherwise it is a
                        conflict.
                      nullable: true
                      type: boolean
                    ignoreFields:
                      description: >-
                        Fields that are set at creation and then left to others, such as
                        `spec.replicas`.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 32
                      type: array
                    jobTemplate:
                      description: |-
                        A Job to run once for each change of this template or of the step's object.
                        `backoffLimit` defaults to 0.
                      nullable: true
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
                    keep:
                      description: |-
                        With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
                        volumes, Namespaces and CustomResourceDefinitions.
                      nullable: true
                      type: boolean
                    name:
                      description: Names the step in the status. Unique within its stage.
                      maxLength: 253
                      minLength: 1
                      type: string
                    object:
                      description: A manifest to apply, server-side.
                      nullable: true
                      type: object
                      x-kubernetes-embedded-resource: true
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: metadata.name is required
                        rule: has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''
                    onFailed:
                      description: Whether a failure stops the later steps. Defaults to StepBreak, which does.
                      enum:
                      - StepBreak
                      - StepContinue
                      type: string
                    readyWhen:
                      description: Replaces the built-in judgement of when the object is ready.
                      nullable: true
                      properties:
                        condition:
                          description: The type of a condition.
                          maxLength: 316
                          minLength: 1
                          nullable: true
                          type: string
                        jsonPath:
                          description: "A field, as for `kubectl wait`: `{.status.phase}`."
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        status:
                          description: The status that the condition must have, in quotes. Defaults to "True".
                          maxLength: 64
                          minLength: 1
                          nullable: true
                          type: string
                        value:
                          description: The value that the field must have, as text. Without it, the field must exist.
                          maxLength: 1024
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give either condition and status, or jsonPath and value
                        rule: "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)"
                    recreate:
                      description: >-
                        With true, a change of an immutable field deletes the object and creates it
                        again.
                      nullable: true
                      type: boolean
                    timeoutSeconds:
                      description: >-
                        How long the step may take before it counts as failed. Nothing is stopped.
                        Defaults to 600.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    wait:
                      description: >-
                        With false, the next step starts at once, and this one is waited for at the end
                        of the stage.
                      nullable: true
                      type: boolean
                  required:
                  - name
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                  - message: a step needs an object, a jobTemplate, or both
                    rule: has(self.object) || has(self.jobTemplate)
                  - message: readyWhen and ignoreFields need an object
                    rule: has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              preDelete:
                description: Steps that run on deletion, before anything is removed.
                items:
                  description: >-
                    An object to apply and wait for, a Job to run once, or the first and then the
                    second.
                  properties:
                    adopt:
                      description: >-
                        With true, an existing object that isn't ours is taken over. Otherwise it is a
                        conflict.
                      nullable: true
                      type: boolean
                    ignoreFields:
                      description: >-
                        Fields that are set at creation and then left to others, such as
                        `spec.replicas`.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 32
                      type: array
                    jobTemplate:
                      description: |-
                        A Job to run once for each change of this template or of the step's object.
                        `backoffLimit` defaults to 0.
                      nullable: true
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
                    keep:
                      description: |-
                        With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
                        volumes, Namespaces and CustomResourceDefinitions.
                      nullable: true
                      type: boolean
                    name:
                      description: Names the step in the status. Unique within its stage.
                      maxLength: 253
                      minLength: 1
                      type: string
                    object:
                      description: A manifest to apply, server-side.
                      nullable: true
                      type: object
                      x-kubernetes-embedded-resource: true
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: metadata.name is required
                        rule: has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''
                    onFailed:
                      description: Whether a failure stops the later steps. Defaults to StepBreak, which does.
                      enum:
                      - StepBreak
                      - StepContinue
                      type: string
                    readyWhen:
                      description: Replaces the built-in judgement of when the object is ready.
                      nullable: true
                      properties:
                        condition:
                          description: The type of a condition.
                          maxLength: 316
                          minLength: 1
                          nullable: true
                          type: string
                        jsonPath:
                          description: "A field, as for `kubectl wait`: `{.status.phase}`."
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        status:
                          description: The status that the condition must have, in quotes. Defaults to "True".
                          maxLength: 64
                          minLength: 1
                          nullable: true
                          type: string
                        value:
                          description: The value that the field must have, as text. Without it, the field must exist.
                          maxLength: 1024
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give either condition and status, or jsonPath and value
                        rule: "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)"
                    recreate:
                      description: >-
                        With true, a change of an immutable field deletes the object and creates it
                        again.
                      nullable: true
                      type: boolean
                    timeoutSeconds:
                      description: >-
                        How long the step may take before it counts as failed. Nothing is stopped.
                        Defaults to 600.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    wait:
                      description: >-
                        With false, the next step starts at once, and this one is waited for at the end
                        of the stage.
                      nullable: true
                      type: boolean
                  required:
                  - name
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                  - message: a step needs an object, a jobTemplate, or both
                    rule: has(self.object) || has(self.jobTemplate)
                  - message: readyWhen and ignoreFields need an object
                    rule: has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              serviceAccountName:
                description: |-
                  The service account in this namespace that the steps act as. Defaults to the operator's
                  `--default-service-account`.
                maxLength: 253
                nullable: true
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                type: string
              suspend:
                description: >-
                  With true, nothing is applied, run, restored or pruned. Deletion still tears
                  down.
                nullable: true
                type: boolean
              tasklet:
                description: The Tasklet to create. Without one, the Task is ready after `init`.
                nullable: true
                properties:
                  metadata:
                    description: |-
                      Its name and namespace default to the Task's. In the Task's namespace it inherits the Task's
                      service account. Elsewhere that account must be allowed to create it.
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
                    default: {}
                    description: Its steps.
                    properties:
                      init:
                        description: The first steps.
                        items:
                          description: >-
                            An object to apply and wait for, a Job to run once, or the first and then the
                            second.
                          properties:
                            adopt:
                              description: >-
                                With true, an existing object that isn't ours is taken over. Otherwise it is a
                                conflict.
                              nullable: true
                              type: boolean
                            ignoreFields:
                              description: >-
                                Fields that are set at creation and then left to others, such as
                                `spec.replicas`.
                              items:
                                maxLength: 512
                                minLength: 1
                                type: string
                              maxItems: 32
                              type: array
                            jobTemplate:
                              description: |-
                                A Job to run once for each change of this template or of the step's object.
                                `backoffLimit` defaults to 0.
                              nullable: true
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
                            keep:
                              description: |-
                                With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
                                volumes, Namespaces and CustomResourceDefinitions.
                              nullable: true
                              type: boolean
                            name:
                              description: Names the step in the status. Unique within its stage.
                              maxLength: 253
                              minLength: 1
                              type: string
                            object:
                              description: A manifest to apply, server-side.
                              nullable: true
                              type: object
                              x-kubernetes-embedded-resource: true
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: metadata.name is required
                                rule: has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''
                            onFailed:
                              description: Whether a failure stops the later steps. Defaults to StepBreak, which does.
                              enum:
                              - StepBreak
                              - StepContinue
                              type: string
                            readyWhen:
                              description: Replaces the built-in judgement of when the object is ready.
                              nullable: true
                              properties:
                                condition:
                                  description: The type of a condition.
                                  maxLength: 316
                                  minLength: 1
                                  nullable: true
                                  type: string
                                jsonPath:
                                  description: "A field, as for `kubectl wait`: `{.status.phase}`."
                                  maxLength: 512
                                  minLength: 1
                                  nullable: true
                                  type: string
                                status:
                                  description: The status that the condition must have, in quotes. Defaults to "True".
                                  maxLength: 64
                                  minLength: 1
                                  nullable: true
                                  type: string
                                value:
                                  description: The value that the field must have, as text. Without it, the field must exist.
                                  maxLength: 1024
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: give either condition and status, or jsonPath and value
                                rule: "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)"
                            recreate:
                              description: >-
                                With true, a change of an immutable field deletes the object and creates it
                                again.
                              nullable: true
                              type: boolean
                            timeoutSeconds:
                              description: >-
                                How long the step may take before it counts as failed. Nothing is stopped.
                                Defaults to 600.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            wait:
                              description: >-
                                With false, the next step starts at once, and this one is waited for at the end
                                of the stage.
                              nullable: true
                              type: boolean
                          required:
                          - name
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: a step needs an object, a jobTemplate, or both
                            rule: has(self.object) || has(self.jobTemplate)
                          - message: readyWhen and ignoreFields need an object
                            rule: has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      install:
                        description: The main steps.
                        items:
                          description: >-
                            An object to apply and wait for, a Job to run once, or the first and then the
                            second.
                          properties:
                            adopt:
                              description: >-
                                With true, an existing object that isn't ours is taken over. Otherwise it is a
                                conflict.
                              nullable: true
                              type: boolean
                            ignoreFields:
                              description: >-
                                Fields that are set at creation and then left to others, such as
                                `spec.replicas`.
                              items:
                                maxLength: 512
                                minLength: 1
                                type: string
                              maxItems: 32
                              type: array
                            jobTemplate:
                              description: |-
                                A Job to run once for each change of this template or of the step's object.
                                `backoffLimit` defaults to 0.
                              nullable: true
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
                            keep:
                              description: |-
                                With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
                                volumes, Namespaces and CustomResourceDefinitions.
                              nullable: true
                              type: boolean
                            name:
                              description: Names the step in the status. Unique within its stage.
                              maxLength: 253
                              minLength: 1
                              type: string
                            object:
                              description: A manifest to apply, server-side.
                              nullable: true
                              type: object
                              x-kubernetes-embedded-resource: true
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: metadata.name is required
                                rule: has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''
                            onFailed:
                              description: Whether a failure stops the later steps. Defaults to StepBreak, which does.
                              enum:
                              - StepBreak
                              - StepContinue
                              type: string
                            readyWhen:
                              description: Replaces the built-in judgement of when the object is ready.
                              nullable: true
                              properties:
                                condition:
                                  description: The type of a condition.
                                  maxLength: 316
                                  minLength: 1
                                  nullable: true
                                  type: string
                                jsonPath:
                                  description: "A field, as for `kubectl wait`: `{.status.phase}`."
                                  maxLength: 512
                                  minLength: 1
                                  nullable: true
                                  type: string
                                status:
                                  description: The status that the condition must have, in quotes. Defaults to "True".
                                  maxLength: 64
                                  minLength: 1
                                  nullable: true
                                  type: string
                                value:
                                  description: The value that the field must have, as text. Without it, the field must exist.
                                  maxLength: 1024
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: give either condition and status, or jsonPath and value
                                rule: "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)"
                            recreate:
                              description: >-
                                With true, a change of an immutable field deletes the object and creates it
                                again.
                              nullable: true
                              type: boolean
                            timeoutSeconds:
                              description: >-
                                How long the step may take before it counts as failed. Nothing is stopped.
                                Defaults to 600.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            wait:
                              description: >-
                                With false, the next step starts at once, and this one is waited for at the end
                                of the stage.
                              nullable: true
                              type: boolean
                          required:
                          - name
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: a step needs an object, a jobTemplate, or both
                            rule: has(self.object) || has(self.jobTemplate)
                          - message: readyWhen and ignoreFields need an object
                            rule: has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      postInstall:
                        description: The last steps.
                        items:
                          description: >-
                            An object to apply and wait for, a Job to run once, or the first and then the
                            second.
                          properties:
                            adopt:
                              description: >-
                                With true, an existing object that isn't ours is taken over. Otherwise it is a
                                conflict.
                              nullable: true
                              type: boolean
                            ignoreFields:
                              description: >-
                                Fields that are set at creation and then left to others, such as
                                `spec.replicas`.
                              items:
                                maxLength: 512
                                minLength: 1
                                type: string
                              maxItems: 32
                              type: array
                            jobTemplate:
                              description: |-
                                A Job to run once for each change of this template or of the step's object.
                                `backoffLimit` defaults to 0.
                              nullable: true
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
                            keep:
                              description: |-
                                With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
                                volumes, Namespaces and CustomResourceDefinitions.
                              nullable: true
                              type: boolean
                            name:
                              description: Names the step in the status. Unique within its stage.
                              maxLength: 253
                              minLength: 1
                              type: string
                            object:
                              description: A manifest to apply, server-side.
                              nullable: true
                              type: object
                              x-kubernetes-embedded-resource: true
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: metadata.name is required
                                rule: has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''
                            onFailed:
                              description: Whether a failure stops the later steps. Defaults to StepBreak, which does.
                              enum:
                              - StepBreak
                              - StepContinue
                              type: string
                            readyWhen:
                              description: Replaces the built-in judgement of when the object is ready.
                              nullable: true
                              properties:
                                condition:
                                  description: The type of a condition.
                                  maxLength: 316
                                  minLength: 1
                                  nullable: true
                                  type: string
                                jsonPath:
                                  description: "A field, as for `kubectl wait`: `{.status.phase}`."
                                  maxLength: 512
                                  minLength: 1
                                  nullable: true
                                  type: string
                                status:
                                  description: The status that the condition must have, in quotes. Defaults to "True".
                                  maxLength: 64
                                  minLength: 1
                                  nullable: true
                                  type: string
                                value:
                                  description: The value that the field must have, as text. Without it, the field must exist.
                                  maxLength: 1024
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: give either condition and status, or jsonPath and value
                                rule: "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)"
                            recreate:
                              description: >-
                                With true, a change of an immutable field deletes the object and creates it
                                again.
                              nullable: true
                              type: boolean
                            timeoutSeconds:
                              description: >-
                                How long the step may take before it counts as failed. Nothing is stopped.
                                Defaults to 600.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            wait:
                              description: >-
                                With false, the next step starts at once, and this one is waited for at the end
                                of the stage.
                              nullable: true
                              type: boolean
                          required:
                          - name
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: a step needs an object, a jobTemplate, or both
                            rule: has(self.object) || has(self.jobTemplate)
                          - message: readyWhen and ignoreFields need an object
                            rule: has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      preDelete:
                        description: Steps that run on deletion, before anything is removed.
                        items:
                          description: >-
                            An object to apply and wait for, a Job to run once, or the first and then the
                            second.
                          properties:
                            adopt:
                              description: >-
                                With true, an existing object that isn't ours is taken over. Otherwise it is a
                                conflict.
                              nullable: true
                              type: boolean
                            ignoreFields:
                              description: >-
                                Fields that are set at creation and then left to others, such as
                                `spec.replicas`.
                              items:
                                maxLength: 512
                                minLength: 1
                                type: string
                              maxItems: 32
                              type: array
                            jobTemplate:
                              description: |-
                                A Job to run once for each change of this template or of the step's object.
                                `backoffLimit` defaults to 0.
                              nullable: true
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
                            keep:
                              description: |-
                                With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
                                volumes, Namespaces and CustomResourceDefinitions.
                              nullable: true
                              type: boolean
                            name:
                              description: Names the step in the status. Unique within its stage.
                              maxLength: 253
                              minLength: 1
                              type: string
                            object:
                              description: A manifest to apply, server-side.
                              nullable: true
                              type: object
                              x-kubernetes-embedded-resource: true
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: metadata.name is required
                                rule: has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''
                            onFailed:
                              description: Whether a failure stops the later steps. Defaults to StepBreak, which does.
                              enum:
                              - StepBreak
                              - StepContinue
                              type: string
                            readyWhen:
                              description: Replaces the built-in judgement of when the object is ready.
                              nullable: true
                              properties:
                                condition:
                                  description: The type of a condition.
                                  maxLength: 316
                                  minLength: 1
                                  nullable: true
                                  type: string
                                jsonPath:
                                  description: "A field, as for `kubectl wait`: `{.status.phase}`."
                                  maxLength: 512
                                  minLength: 1
                                  nullable: true
                                  type: string
                                status:
                                  description: The status that the condition must have, in quotes. Defaults to "True".
                                  maxLength: 64
                                  minLength: 1
                                  nullable: true
                                  type: string
                                value:
                                  description: The value that the field must have, as text. Without it, the field must exist.
                                  maxLength: 1024
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: give either condition and status, or jsonPath and value
                                rule: "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)"
                            recreate:
                              description: >-
                                With true, a change of an immutable field deletes the object and creates it
                                again.
                              nullable: true
                              type: boolean
                            timeoutSeconds:
                              description: >-
                                How long the step may take before it counts as failed. Nothing is stopped.
                                Defaults to 600.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            wait:
                              description: >-
                                With false, the next step starts at once, and this one is waited for at the end
                                of the stage.
                              nullable: true
                              type: boolean
                          required:
                          - name
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: a step needs an object, a jobTemplate, or both
                            rule: has(self.object) || has(self.jobTemplate)
                          - message: readyWhen and ignoreFields need an object
                            rule: has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))
                        maxItems: 1000
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      serviceAccountName:
                        description: |-
                          The service account in this namespace that the steps act as. Defaults to the operator's
                          `--default-service-account`.
                        maxLength: 253
                        nullable: true
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                        type: string
                      suspend:
                        description: >-
                          With true, nothing is applied, run, restored or pruned. Deletion still tears
                          down.
                        nullable: true
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: may have at most 1000 steps in all
                      rule: >-
                        size(self.?init.orValue([])) + size(self.?install.orValue([])) +
                        size(self.?postInstall.orValue([])) + size(self.?preDelete.orValue([])) <= 1000
                required:
                - spec
                type: object
            type: object
            x-kubernetes-validations:
            - message: may have at most 1000 steps in all
              rule: >-
                size(self.?init.orValue([])) + size(self.?preDelete.orValue([])) +
                size(self.?tasklet.?spec.?init.orValue([])) + size(self.?tasklet.?spec.?install.orValue([]))
                + size(self.?tasklet.?spec.?postInstall.orValue([])) +
                size(self.?tasklet.?spec.?preDelete.orValue([])) <= 1000
          status:
            default:
              observedGeneration: -1
            description: How far the steps have come.
            nullable: true
            properties:
              conditions:
                description: One for each stage, Ready, and Stalled while a person must act.
                items:
                  description: How a stage stands, or a standard condition such as Ready.
                  properties:
                    lastTransitionTime:
                      description: When a standard condition's status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    lastUpdateTime:
                      description: When a stage's condition last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: A standard condition's cause, for people.
                      maxLength: 32768
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The generation that a standard condition is about.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: "The cause: in words for a stage, and in one word for a standard condition."
                      maxLength: 32768
                      type: string
                    status:
                      description: How far a stage has come, or whether a standard condition holds.
                      enum:
                      - Pending
                      - InProgress
                      - Configured
                      - Complete
                      - Failed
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
              init:
                description: The steps of `spec.init`.
                items:
                  description: How one step stands.
                  properties:
                    jobReason:
                      description: Why.
                      type: string
                    jobRef:
                      description: The latest Job. It has a UID once it is created.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    jobSpecHash:
                      description: The fingerprint of the template and the object that the latest Job is for.
                      type: string
                    jobState:
                      default: StepJobNotCreated
                      description: The Job's part of the step. It is complete if there is no Job.
                      enum:
                      - StepJobNotCreated
                      - StepJobCreated
                      - StepJobFailed
                      - StepJobComplete
                      type: string
                    keep:
                      description: Whether the object stays when the step is pruned or torn down.
                      type: boolean
                    name:
                      default: ""
                      description: The step's name.
                      type: string
                    objectFieldsHash:
                      description: >-
                        The fingerprint of which fields we manage. When others edit one, the object's
                        differs.
                      type: string
                    objectReason:
                      description: Why.
                      type: string
                    objectRef:
                      description: The object. It has a UID once it is applied.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    objectSpecHash:
                      description: >-
                        The fingerprint of the manifest that was last applied, without the values of
                        Secrets.
                      type: string
                    objectState:
                      default: StepObjectNotCreated
                      description: The object's part of the step. It is complete if there is no object.
                      enum:
                      - StepObjectNotCreated
                      - StepObjectCreated
                      - StepObjectFailed
                      - StepObjectComplete
                      - StepObjectRetry
                      type: string
                    reason:
                      description: Why.
                      type: string
                    state:
                      default: StepNotExecuted
                      description: The step as a whole.
                      enum:
                      - StepNotExecuted
                      - StepExecuted
                      - StepFailed
                      - StepComplete
                      type: string
                    waitingSince:
                      description: When the step began to wait. Its timeout counts from here.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status is about, or -1 before the operator has seen
                  the resource.
                format: int64
                type: integer
              preDelete:
                description: The steps of `spec.preDelete`.
                items:
                  description: How one step stands.
                  properties:
                    jobReason:
                      description: Why.
                      type: string
                    jobRef:
                      description: The latest Job. It has a UID once it is created.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    jobSpecHash:
                      description: The fingerprint of the template and the object that the latest Job is for.
                      type: string
                    jobState:
                      default: StepJobNotCreated
                      description: The Job's part of the step. It is complete if there is no Job.
                      enum:
                      - StepJobNotCreated
                      - StepJobCreated
                      - StepJobFailed
                      - StepJobComplete
                      type: string
                    keep:
                      description: Whether the object stays when the step is pruned or torn down.
                      type: boolean
                    name:
                      default: ""
                      description: The step's name.
                      type: string
                    objectFieldsHash:
                      description: >-
                        The fingerprint of which fields we manage. When others edit one, the object's
                        differs.
                      type: string
                    objectReason:
                      description: Why.
                      type: string
                    objectRef:
                      description: The object. It has a UID once it is applied.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    objectSpecHash:
                      description: >-
                        The fingerprint of the manifest that was last applied, without the values of
                        Secrets.
                      type: string
                    objectState:
                      default: StepObjectNotCreated
                      description: The object's part of the step. It is complete if there is no object.
                      enum:
                      - StepObjectNotCreated
                      - StepObjectCreated
                      - StepObjectFailed
                      - StepObjectComplete
                      - StepObjectRetry
                      type: string
                    reason:
                      description: Why.
                      type: string
                    state:
                      default: StepNotExecuted
                      description: The step as a whole.
                      enum:
                      - StepNotExecuted
                      - StepExecuted
                      - StepFailed
                      - StepComplete
                      type: string
                    waitingSince:
                      description: When the step began to wait. Its timeout counts from here.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              record:
                description: What is being pruned, what was, and what was kept.
                nullable: true
                properties:
                  attempt:
                    description: >-
                      Identifies the generation and the retry request that the steps were last
                      started for.
                    type: string
                  jobCount:
                    default: 0
                    description: How many Jobs have been named. It makes each name a new one.
                    format: int64
                    minimum: 0.0
                    type: integer
                  kept:
                    description: The objects that were left in place when their step went, at most 100.
                    items:
                      type: string
                    type: array
                  orphaned:
                    description: The objects that a teardown had to leave behind, at most 100.
                    items:
                      type: string
                    type: array
                  pruned:
                    description: The names of the steps that were pruned last, at most 100.
                    items:
                      type: string
                    type: array
                  removing:
                    description: Whether the teardown is past its own steps, and removes objects.
                    type: boolean
                  retired:
                    description: Steps whose object or Job is yet to be deleted, from the oldest.
                    items:
                      description: How one step stands.
                      properties:
                        jobReason:
                          description: Why.
                          type: string
                        jobRef:
                          description: The latest Job. It has a UID once it is created.
                          properties:
                            apiVersion:
                              type: string
                            fieldPath:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            resourceVersion:
                              type: string
                            uid:
                              type: string
                          type: object
                        jobSpecHash:
                          description: The fingerprint of the template and the object that the latest Job is for.
                          type: string
                        jobState:
                          default: StepJobNotCreated
                          description: The Job's part of the step. It is complete if there is no Job.
                          enum:
                          - StepJobNotCreated
                          - StepJobCreated
                          - StepJobFailed
                          - StepJobComplete
                          type: string
                        keep:
                          description: Whether the object stays when the step is pruned or torn down.
                          type: boolean
                        name:
                          default: ""
                          description: The step's name.
                          type: string
                        objectFieldsHash:
                          description: >-
                            The fingerprint of which fields we manage. When others edit one, the object's
                            differs.
                          type: string
                        objectReason:
                          description: Why.
                          type: string
                        objectRef:
                          description: The object. It has a UID once it is applied.
                          properties:
                            apiVersion:
                              type: string
                            fieldPath:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            resourceVersion:
                              type: string
                            uid:
                              type: string
                          type: object
                        objectSpecHash:
                          description: >-
                            The fingerprint of the manifest that was last applied, without the values of
                            Secrets.
                          type: string
                        objectState:
                          default: StepObjectNotCreated
                          description: The object's part of the step. It is complete if there is no object.
                          enum:
                          - StepObjectNotCreated
                          - StepObjectCreated
                          - StepObjectFailed
                          - StepObjectComplete
                          - StepObjectRetry
                          type: string
                        reason:
                          description: Why.
                          type: string
                        state:
                          default: StepNotExecuted
                          description: The step as a whole.
                          enum:
                          - StepNotExecuted
                          - StepExecuted
                          - StepFailed
                          - StepComplete
                          type: string
                        waitingSince:
                          description: When the step began to wait. Its timeout counts from here.
                          format: date-time
                          nullable: true
                          type: string
                      type: object
                    type: array
                type: object
              taskletCreate:
                description: The step that applies the Tasklet.
                items:
                  description: How one step stands.
                  properties:
                    jobReason:
                      description: Why.
                      type: string
                    jobRef:
                      description: The latest Job. It has a UID once it is created.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    jobSpecHash:
                      description: The fingerprint of the template and the object that the latest Job is for.
                      type: string
                    jobState:
                      default: StepJobNotCreated
                      description: The Job's part of the step. It is complete if there is no Job.
                      enum:
                      - StepJobNotCreated
                      - StepJobCreated
                      - StepJobFailed
                      - StepJobComplete
                      type: string
                    keep:
                      description: Whether the object stays when the step is pruned or torn down.
                      type: boolean
                    name:
                      default: ""
                      description: The step's name.
                      type: string
                    objectFieldsHash:
                      description: >-
                        The fingerprint of which fields we manage. When others edit one, the object's
                        differs.
                      type: string
                    objectReason:
                      description: Why.
                      type: string
                    objectRef:
                      description: The object. It has a UID once it is applied.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    objectSpecHash:
                      description: >-
                        The fingerprint of the manifest that was last applied, without the values of
                        Secrets.
                      type: string
                    objectState:
                      default: StepObjectNotCreated
                      description: The object's part of the step. It is complete if there is no object.
                      enum:
                      - StepObjectNotCreated
                      - StepObjectCreated
                      - StepObjectFailed
                      - StepObjectComplete
                      - StepObjectRetry
                      type: string
                    reason:
                      description: Why.
                      type: string
                    state:
                      default: StepNotExecuted
                      description: The step as a whole.
                      enum:
                      - StepNotExecuted
                      - StepExecuted
                      - StepFailed
                      - StepComplete
                      type: string
                    waitingSince:
                      description: When the step began to wait. Its timeout counts from here.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              taskletRef:
                description: The Tasklet, once it exists.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  uid:
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Task
        type: object
    served: true
    storage: true
    subresources:
      status: {}
