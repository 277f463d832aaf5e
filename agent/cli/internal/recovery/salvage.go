package recovery

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
)

// Salvage plans to make a volume from a copy that is not known to have its newest
// data. The copy itself stays as it is. If node is set, the copy on it is meant.
func Salvage(c *client.Set, in *inventory.Inventory, name, node string, options Options) (*plan.Plan, error) {
	r := &recoverer{planner: planner{client: c, in: in}, Options: options}
	if err := r.salvage(name, node); err != nil {
		return nil, fmt.Errorf("cannot salvage %s: %w", name, err)
	}
	r.recoverClaims()
	return &r.Plan, nil
}

func (r *recoverer) salvage(name, node string) error {
	l := r.in.Lineage(v1alpha1.HandleOf(name))
	var found []*lineage.Copy
	for _, c := range l.Copies {
		if c.Name() == name && c.Reachable && c != l.Live && c.Standing != lineage.Leaving && (node == "" || c.Node == node) {
			found = append(found, c)
		}
	}
	switch {
	case len(found) == 0:
		return errors.New("no online pool holds a copy of that name that needs it; `stowage status` lists those that do")
	case len(found) > 1:
		return errSeveral(len(found))
	case l.TakingOver() != nil:
		return inventory.TakeOverTrouble(l).Err()
	case l.Salvaging() != nil:
		return errors.New("a salvage of this volume has begun; `stowage recover` finishes it")
	case l.Live.Serves():
		return fmt.Errorf("the newest data is whole, in %s; `stowage recover` is all that it needs", place(l.Live.Location))
	}
	source := found[0]
	pool := r.in.Pool(source.Node, source.Pool)
	if err := pool.Has(v1alpha1.FeatureLineage); err != nil {
		return err
	}
	v := l.Salvage(source, pool)
	r.disarm(v)
	r.Add(fmt.Sprintf("create Volume %s of %s in %s, from %s", v.Name, &v.Spec.Size, place(v.Spec.Location), name), func(ctx context.Context) error {
		created, err := r.client.Volumes().Create(ctx, v, metav1.CreateOptions{})
		if err == nil {
			v.UID = created.UID
		}
		return err
	})
	r.finishSalvage(l, v)
	r.Notef("%s holds %s. Pods get that, and whatever was written elsewhere since is given up.", name, inventory.Describe(source))
	return nil
}

func (r *recoverer) finishSalvage(l lineage.Lineage, v *v1alpha1.Volume) {
	r.Add(fmt.Sprintf("wait until %s is filled", v.Name), func(ctx context.Context) error {
		return plan.Await(ctx, func(ctx context.Context) (string, error) { return r.filled(ctx, v) })
	})
	r.makeWay(l, v)
	r.Add(fmt.Sprintf("make %s the copy that pods mount", v.Name), func(ctx context.Context) error {
		return plan.Edit(ctx, r.client.Volumes(), v, func(v *v1alpha1.Volume) error { lineage.Activate(v); return nil })
	})
	r.recoverPersistentVolume(v)
}

func (r *recoverer) filled(ctx context.Context, planned *v1alpha1.Volume) (string, error) {
	switch v, err := r.client.Volumes().Get(ctx, planned.Name, metav1.GetOptions{}); {
	case err != nil:
		return "", err
	case v.Status.Phase == v1alpha1.Refused:
		return "", errors.Join(errors.New(v.Status.Message), plan.Delete(ctx, r.client.Volumes(), v, metav1.DeleteOptions{}))
	case v.Status.Phase == v1alpha1.Filling && v.Status.Reason == v1alpha1.ReasonMissing:
		return "", errors.Join(fmt.Errorf("its source has gone, so the salvage is given up: %s", v.Status.Message), plan.Erase(ctx, r.client, v))
	case v.Status.Phase != v1alpha1.Ready:
		return fmt.Sprintf("node %s to copy it %s", v.Spec.Node, v.Status.Message), nil
	}
	return "", nil
}

func errSeveral(copies int) error {
	return fmt.Errorf("%d copies have that name; choose one with --node", copies)
}
