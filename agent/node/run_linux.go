package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/events"
	"stowage.dev/stowage/agent/internal/memory"
	"stowage.dev/stowage/agent/internal/metrics"
	"stowage.dev/stowage/agent/node/internal/backups"
	"stowage.dev/stowage/agent/node/internal/config"
	"stowage.dev/stowage/agent/node/internal/copies"
	"stowage.dev/stowage/agent/node/internal/driver"
	"stowage.dev/stowage/agent/node/internal/hostroot"
	"stowage.dev/stowage/agent/node/internal/own"
	"stowage.dev/stowage/agent/node/internal/pools"
	"stowage.dev/stowage/agent/node/internal/transfer"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/pool"
	"stowage.dev/stowage/volume/standby"
	"stowage.dev/stowage/volume/subvolume"
)

// thawWait bounds how long a volume on a hung disk can hold up the agent's start.
const thawWait = 5 * time.Second

// Run is the node agent. It returns when ctx ends or a part of it fails.
func Run(ctx context.Context, options Options) error {
	if options.Check != nil {
		configured, err := config.Load(options.PoolsFile, options.Name)
		if err != nil {
			return err
		}
		return json.NewEncoder(options.Check).Encode(configured)
	}
	if options.Name == "" {
		return errors.New("node mode needs --node-name")
	}
	kubelet := driver.KubeletDir(options.KubeletDir)
	if err := kubelet.Check(); err != nil {
		return err
	}
	unlock, err := lockNode(ctx, kubelet.Plugin())
	if err != nil {
		return err
	}
	defer unlock()
	store := pool.NewStore(pool.Options{
		StateDir: kubelet.Plugin(), KubeletDir: options.KubeletDir, HostRoot: options.HostRoot,
		Backends: []volume.Backend{image.New(), directory.New(), subvolume.New()},
		Froze:    func(length time.Duration) { metrics.Freezes.Observe(length.Seconds()) },
	})
	// A freeze outlives its process, so thawing comes before all that can fail.
	thaw := func() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			if err := store.Thaw(); err != nil {
				klog.FromContext(ctx).Error(err, "Could not thaw a volume")
			}
		}()
		select {
		case <-done:
		case <-time.After(thawWait):
		}
	}
	thaw()
	context.AfterFunc(ctx, thaw)
	defer thaw()
	if err := hostroot.DropPodMounts(options.HostRoot, options.KubeletDir); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	a, err := assemble(ctx, options, store)
	if err != nil {
		return err
	}
	group.Go(func() error { return metrics.Serve(ctx, options.HTTPAddress, a.ready) })
	group.Go(func() error { return a.csi.Serve(ctx, kubelet.Socket()) })
	group.Go(func() error { return a.registrar.Run(ctx) })
	group.Go(func() error { a.csi.SweepOrphans(ctx, kubelet); return nil })
	group.Go(func() error { return a.reconcile(ctx, group) })
	return group.Wait()
}

// agent holds the parts of node mode.
type agent struct {
	objects   *own.Objects
	pools     *pools.Manager
	worker    *copies.Worker
	transfers *transfer.Service
	// backups is nil unless they are enabled.
	backups   *backups.Worker
	csi       *driver.Service
	registrar *driver.Registrar
	opened    chan struct{}
}

func assemble(ctx context.Context, options Options, store *pool.Store) (*agent, error) {
	configured, err := config.Load(options.PoolsFile, options.Name)
	if err != nil {
		return nil, err
	}
	restConfig, err := options.Config()
	if err != nil {
		return nil, err
	}
	set, err := client.New(restConfig)
	if err != nil {
		return nil, err
	}
	recorder, err := events.Start(ctx, set.Kube, corev1.EventSource{Component: "stowage-node", Host: options.Name})
	if err != nil {
		return nil, err
	}

	a := &agent{
		objects: own.New(set, options.Name), opened: make(chan struct{}),
		registrar: &driver.Registrar{Dir: driver.KubeletDir(options.KubeletDir)},
	}
	saver := backups.New(set, store, options.Name, options.Namespace)
	if options.Backups {
		a.backups = saver
		// A large volume's index is most of the heap while it is backed up.
		memory.Economise()
	}
	a.transfers, err = transfer.New(transfer.Options{
		Node: options.Name, Listen: options.TransferAddress, Advertise: options.PodIP,
		HostRoot: options.HostRoot, Client: set, Store: store, Restore: saver.Restore,
		Sources: &standby.Sources{Store: store}, Ordered: a.objects.Ordered,
	})
	if err != nil {
		return nil, fmt.Errorf("set up transfers: %w", err)
	}
	store.Fence(a.transfers.AskPeer)
	a.pools = pools.New(pools.Options{
		File: options.PoolsFile, Initial: configured, HostRoot: options.HostRoot,
		Store: store, Objects: a.objects, Endpoint: a.transfers.Endpoint(), Events: recorder,
	})
	a.worker = copies.New(copies.Options{
		Store: store, Objects: a.objects, Pools: a.pools, Filler: a.transfers, DialRounds: a.transfers.DialRounds, Events: recorder,
	})
	a.csi = &driver.Service{
		Node: options.Name, Store: store, Events: recorder, Opened: a.opened, Changed: a.worker.Changed,
		Proc:   filepath.Join("/", options.HostRoot, "proc"),
		Plugin: claim.Plugin{Resolver: claim.Resolver{Cluster: set.Kube.CoreV1(), Driver: v1alpha1.Driver}, Real: store},
	}
	measured := &collector{pools: a.pools.Infos, volumes: a.objects.Volumes.List, store: store}
	return a, errors.Join(prometheus.Register(measured), prometheus.Register(a.worker.Rounds))
}

// reconcile starts all that needs the API server, once that has answered.
func (a *agent) reconcile(ctx context.Context, group *errgroup.Group) error {
	if err := a.objects.Start(ctx); err != nil {
		return err
	}
	a.pools.Open(ctx)
	close(a.opened)
	memory.Release()
	group.Go(func() error { return a.transfers.Serve(ctx) })
	group.Go(func() error { a.pools.Run(ctx); return nil })
	if a.backups != nil {
		group.Go(func() error { return a.backups.Run(ctx) })
	}
	a.worker.Run(ctx)
	return nil
}

func (a *agent) ready() error {
	select {
	case <-a.opened:
		return a.registrar.Ready()
	default:
		return errors.New("waiting to list this node's Volumes, Snapshots and Pools")
	}
}
