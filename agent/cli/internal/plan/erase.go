package plan

import (
	"context"
	"fmt"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
)

// Erase orders a Volume's node to erase it, and waits until that is done.
func Erase(ctx context.Context, c *client.Set, v *v1alpha1.Volume) error {
	err := Edit(ctx, c.Volumes(), v, func(v *v1alpha1.Volume) error {
		v.Spec.Order = v.Spec.OrderTo(v1alpha1.Erase)
		return nil
	})
	if err != nil {
		return err
	}
	return AwaitErased(ctx, c, v)
}

// AwaitErased waits until a Volume's order is carried out, and the controller has deleted it.
func AwaitErased(ctx context.Context, c *client.Set, v *v1alpha1.Volume) error {
	return AwaitGone(ctx, c.Volumes(), v.Name, v.UID, func(v *v1alpha1.Volume) string { return Erasure(v.Spec.Location, v.Status.Outcome) })
}

// Erasure says what an order waits for.
func Erasure(at v1alpha1.Location, outcome v1alpha1.Outcome) string {
	switch {
	case outcome.Phase == v1alpha1.Erased:
		return "the controller to delete the object; the data is erased"
	case outcome.Message != "":
		return fmt.Sprintf("node %s to carry out the order, which stands: %s", at.Node, outcome.Message)
	default:
		return fmt.Sprintf("node %s to carry out the order, which stands", at.Node)
	}
}
