# A bucket, a key to it, and a pod that writes an object and reads it back.
# Outside the sandbox, use the image rclone/rclone.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: photos
spec:
  bucketClassName: stowage
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: photos
spec:
  bucketClaimName: photos
  bucketAccessClassName: stowage
  credentialsSecretName: photos
---
apiVersion: v1
kind: Pod
metadata:
  name: uploader
spec:
  restartPolicy: Never
  initContainers:
    - name: write
      image: localhost/rclone:dev
      args: [copyto, /etc/hostname, ":s3:$(BUCKET_NAME)/hello"]
      envFrom:
        - secretRef: {name: photos}
      env: &rclone
        - {name: RCLONE_CONFIG, value: /dev/null}
        - {name: RCLONE_S3_PROVIDER, value: Other}
        - {name: RCLONE_S3_ENV_AUTH, value: "true"}
        - {name: RCLONE_S3_ENDPOINT, value: $(AWS_ENDPOINT_URL)}
        # The key may not create buckets, which rclone would try first.
        - {name: RCLONE_S3_NO_CHECK_BUCKET, value: "true"}
        - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
  containers:
    - name: read
      image: localhost/rclone:dev
      args: [cat, ":s3:$(BUCKET_NAME)/hello"]
      envFrom:
        - secretRef: {name: photos}
      env: *rclone
