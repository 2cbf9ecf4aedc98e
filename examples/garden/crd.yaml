# A small Garden under the real CRD's name. Never apply this over Gardener's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gardens.operator.gardener.cloud
spec:
  group: operator.gardener.cloud
  scope: Cluster
  names: {kind: Garden, plural: gardens}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Components
          type: string
          jsonPath: .status.conditions[?(@.type=="ComponentsHealthy")].reason
        - name: Virtual cluster
          type: string
          jsonPath: .status.conditions[?(@.type=="VirtualClusterAvailable")].reason
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 50} # with a component's, it must fit in a label
            spec:
              type: object
              required: [components]
              properties:
                components:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, enum: [apiserver, dashboard, etcd, scheduler]}
                      replicas: {type: integer, minimum: 0, default: 1}
                      secretName: {type: string, minLength: 1}
                      configMapName: {type: string, minLength: 1}
                virtualCluster:
                  type: object
                  required: [kubeconfigSecretName]
                  properties:
                    kubeconfigSecretName: {type: string, minLength: 1}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
