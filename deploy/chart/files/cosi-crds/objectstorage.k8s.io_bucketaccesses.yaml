---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bucketaccesses.objectstorage.k8s.io
spec:
  group: objectstorage.k8s.io
  names:
    kind: BucketAccess
    listKind: BucketAccessList
    plural: bucketaccesses
    singular: bucketaccess
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              bucketAccessClassName:
                type: string
              bucketClaimName:
                type: string
              credentialsSecretName:
                type: string
              protocol:
                type: string
              serviceAccountName:
                type: string
            required:
            - bucketAccessClassName
            - bucketClaimName
            - credentialsSecretName
            type: object
          status:
            properties:
              accessGranted:
                type: boolean
              accountID:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
