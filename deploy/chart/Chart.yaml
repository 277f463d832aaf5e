apiVersion: v2
name: stowage
description: Node-local volumes whose sizes hold, with snapshots, moves between nodes and S3 buckets
type: application
# `make dist` replaces both versions with the release's.
version: 0.0.0-dev
appVersion: dev
# Custom resources gained field selectors, on by default, in 1.31.
kubeVersion: ">=1.31.0-0"
keywords: [storage, csi, local, snapshot, s3]
