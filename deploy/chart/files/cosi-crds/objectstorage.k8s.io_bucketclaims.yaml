---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bucketclaims.objectstorage.k8s.io
spec:
  group: objectstorage.k8s.io
  names:
    kind: BucketClaim
    listKind: BucketClaimList
    plural: bucketclaims
    singular: bucketclaim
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
              bucketClassName:
                type: string
              existingBucketName:
                type: string
              protocols:
                items:
                  type: string
                type: array
            required:
            - protocols
            type: object
          status:
            properties:
              bucketName:
                type: string
              bucketReady:
                type: boolean
            required:
            - bucketReady
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
