package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	cosi "sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1"

	"stowage.dev/stowage/agent/controller/internal/cluster"
)

// BucketOptions are the settings of the bucket loops.
type BucketOptions struct {
	Enabled       bool
	LeaseDuration time.Duration
	LeaseRenew    time.Duration
}

func registerBucketKinds(scheme *runtime.Scheme) error { return cosi.AddToScheme(scheme) }

// startBuckets is called on each replica if buckets are enabled, and must not
// wait for the COSI resources to exist. It returns the work for every replica
// and the work for the leader.
func startBuckets(_ context.Context, _ *cluster.State, _ BucketOptions) (everywhere, leading task, err error) {
	return nil, nil, nil
}
