package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	cosi "sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1"

	"stowage.dev/stowage/agent/controller/internal/bucket"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/kube/lease"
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
func startBuckets(_ context.Context, state *cluster.State, options BucketOptions) (everywhere, leading task, err error) {
	service, err := bucket.New(state, lease.Terms{Duration: options.LeaseDuration, Renew: options.LeaseRenew})
	if err != nil {
		return nil, nil, err
	}
	return service.Run, service.Lead, nil
}
