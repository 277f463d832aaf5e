package controller

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseName     = "stowage-controller"
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// campaign runs work for as long as this replica leads, and stands again when it
// stops leading: exiting would add a restart's backoff to each API outage.
func campaign(ctx context.Context, options Options, work task) error {
	// Renewals get a client of their own, so that no burst of work can starve them.
	config := rest.CopyConfig(options.Config)
	config.Timeout = renewDeadline / 2
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("set up the client for Leases: %w", err)
	}
	for ctx.Err() == nil {
		lock := &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: leaseName},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: options.Identity},
		}
		if err := serveTerm(ctx, lock, work); err != nil {
			return err
		}
	}
	return nil
}

// serveTerm waits to be elected, and returns once work has stopped. A replica that
// shuts down gives up the Lease only then.
func serveTerm(ctx context.Context, lock resourcelock.Interface, work task) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up the election: %w", err)
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	over := make(chan struct{})
	go func() { elector.Run(election); close(over) }()
	defer func() { resign(); <-over }()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		term, end := context.WithCancel(term)
		defer end()
		defer context.AfterFunc(ctx, end)()
		if err := work(term); term.Err() == nil {
			return err
		}
		return nil
	}
}
