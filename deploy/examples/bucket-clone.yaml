# A copy of the bucket of the claim in bucket.yaml.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: photos-copy
  annotations:
    stowage.dev/clone-from: photos
spec:
  bucketClassName: stowage
  protocols: [S3]
