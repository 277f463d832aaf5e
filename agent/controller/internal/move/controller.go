package move

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/internal/watch"
)

const (
	workers = 16
	// lookAgain is how often an unfinished move is looked at if nothing changes
	// that is watched. Pods, disruption budgets and progress are not.
	lookAgain = 2 * time.Second
	// soon is the wait for something that this process is doing.
	soon = 100 * time.Millisecond
)

type controller struct {
	*cluster.State

	// starts has one worker, so that each start sees the space and the nodes that the one
	// before has taken, and none keeps a worker from a move whose pods are down.
	loop, starts *loop.Loop
	surveyor     *surveyor
	snapshots    snapshotapi.API
	// inHand holds the moves that either loop is at.
	inHand sync.Map
	// failures holds why a move's last step failed, for its next status.
	failures sync.Map
}

// Run carries out Moves until ctx ends.
func Run(ctx context.Context, shared *cluster.State, snapshots snapshotapi.API) error {
	c := &controller{State: shared, snapshots: snapshots}
	c.loop = loop.New("move", workers, c.alone(c.reconcile))
	c.starts = loop.New("move-start", 1, c.alone(c.start))
	c.surveyor = c.newSurveyor()
	moves := watch.All(&v1alpha1.Move{}, shared.Client.Moves(""))
	if err := watch.Start(ctx, moves); err != nil {
		return err
	}
	moves.OnTransition(ctx, func(before, after *v1alpha1.Move) {
		switch {
		case after == nil:
			c.loop.Add(keyOfMove(before).String())
		case !after.Status.Phase.Finished() && (before == nil || before.Generation != after.Generation || before.UID != after.UID):
			c.loop.Add(keyOfMove(after).String())
		}
	})
	c.watchVolumes(ctx)
	loop.RunAll(ctx, c.loop, c.starts, c.surveyor.loop, c.stragglers(ctx))
	return nil
}

// alone keeps the two loops from being at one move together.
func (c *controller) alone(pass func(context.Context, string, state) error) loop.Reconcile {
	return func(ctx context.Context, name string) error {
		if _, taken := c.inHand.LoadOrStore(name, true); taken {
			return loop.RetryIn(soon)
		}
		defer c.inHand.Delete(name)
		s, err := c.observe(ctx, parseKey(name))
		if err != nil {
			return err
		}
		return pass(ctx, name, s)
	}
}

func (c *controller) watchVolumes(ctx context.Context) {
	c.Volumes.OnTransition(ctx, func(before, after *v1alpha1.Volume) {
		if !onlyProgressed(before, after) {
			c.wake(before, after)
		}
	})
	wakeFor := func(pv *corev1.PersistentVolume) { c.wake(c.VolumesOf(class.Handle(pv))...) }
	c.PersistentVolumes.OnChange(ctx, wakeFor)
	c.Claims.OnChange(ctx, func(claim *corev1.PersistentVolumeClaim) {
		if pv, bound := c.PersistentVolumes.Get(claim.Spec.VolumeName); bound {
			wakeFor(pv)
		}
	})
}

func (c *controller) wake(volumes ...*v1alpha1.Volume) {
	for _, v := range volumes {
		if v == nil {
			continue
		}
		if k, marked := keyOfVolume(v); marked {
			c.loop.Add(k.String())
		}
	}
}

func onlyProgressed(before, after *v1alpha1.Volume) bool {
	if before == nil || after == nil || before.Generation != after.Generation || before.Status.Progress == nil {
		return false
	}
	status := before.Status
	status.Progress = after.Status.Progress
	return equality.Semantic.DeepEqual(status, after.Status)
}

func (c *controller) reconcile(ctx context.Context, name string, s state) error {
	if s.startable() {
		c.starts.Add(name)
		return nil
	}
	d := decide(s)
	if d.note != "" && s.move != nil {
		c.Events.Warn(s.move, "CopyKept", d.note)
	}
	for _, pod := range d.evict {
		if err := c.Client.Evict(ctx, pod); err != nil {
			d.heldUp(v1alpha1.ReasonEvictionRefused, "pod %s may not be evicted yet, and is asked again: %v", pod.Name, err)
		}
	}
	if err := c.tendKept(ctx, s, d); err != nil && d.keep {
		d.heldUp(v1alpha1.ReasonFailed, "%v; it is tried again until the rollback is cancelled", err)
		d.soon = false
	}
	if failure, failed := c.failures.LoadAndDelete(name); failed && d.reason == "" && len(d.steps) > 0 {
		d.heldUp(v1alpha1.ReasonFailed, "%v", failure)
	}
	// The status comes before the steps, because the last of them leaves nothing
	// else to tell how the move ended.
	if s.move != nil {
		if err := c.report(ctx, s.move, statusOf(s, d)); err != nil {
			return err
		}
	}
	switch err := c.proceed(ctx, name, s, d); {
	case err != nil:
		return err
	case len(d.steps) > 0:
		return loop.RetryIn(0)
	case d.soon:
		return loop.RetryIn(soon)
	case len(s.parts) > 0:
		return loop.RetryIn(lookAgain)
	default:
		return nil
	}
}

// proceed takes each claim's step, whatever becomes of the others.
func (c *controller) proceed(ctx context.Context, name string, s state, d decision) error {
	var wish v1alpha1.MoveSpec
	if s.move != nil {
		wish = s.move.Spec
	}
	var failures []error
	for _, next := range d.steps {
		begun, v := time.Now(), next.part.either()
		err := c.take(ctx, next, wish)
		switch {
		case err == nil:
			klog.FromContext(ctx).Info("Took a step of a move", "step", next.action, "volume", v.Spec.Handle,
				"claim", klog.KRef(lineage.MarkOf(v).Claim.Namespace, next.part.name), "duration", time.Since(begun))
		case apierrors.IsNotFound(err):
			continue
		case apierrors.IsConflict(err):
		case s.move != nil && d.phase == v1alpha1.MoveReverting:
			// The status keeps the reason for going back.
			c.Events.Warn(s.move, "MoveStepFailed", err.Error())
		default:
			c.failures.Store(name, err)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
