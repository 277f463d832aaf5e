---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: buckets.objectstorage.k8s.io
spec:
  group: objectstorage.k8s.io
  names:
    kind: Bucket
    listKind: BucketList
    plural: buckets
    singular: bucket
  scope: Cluster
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
              bucketClaim:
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
                x-kubernetes-map-type: atomic
              bucketClassName:
                type: string
              deletionPolicy:
                default: Retain
                type: string
              driverName:
                type: string
              existingBucketID:
                type: string
              parameters:
                additionalProperties:
                  type: string
                type: object
              protocols:
                items:
                  type: string
                type: array
            required:
            - bucketClaim
            - bucketClassName
            - driverName
            - protocols
            type: object
          status:
            properties:
              bucketID:
                type: string
              bucketReady:
                type: boolean
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
