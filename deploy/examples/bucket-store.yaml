# What an administrator sets up once. The address and key are those of the
# SeaweedFS that `make demo-buckets` starts: put your own server's here.
apiVersion: v1
kind: Secret
metadata:
  name: main-store
  namespace: stowage-system
stringData:
  endpoint: http://10.96.0.1:8333
  region: us-east-1
  accessKeyID: admin
  secretAccessKey: only-for-tests
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: stowage
driverName: stowage.dev
deletionPolicy: Delete
parameters:
  store: main-store
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: stowage
driverName: stowage.dev
authenticationType: Key
