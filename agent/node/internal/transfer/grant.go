package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/makeup"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	codec "stowage.dev/stowage/volume/transfer"
)

// errNotGranted is all that a peer is told until it has proved who it is.
var errNotGranted = errors.New("this node cannot confirm that the controller named yours for that volume; its log has the cause")

var errWithdrawn = errors.New("there is no grant")

// objects reads the cluster. No cache will do: a grant may have been withdrawn,
// and a key is new each time its agent starts.
type objects interface {
	volume(ctx context.Context, name string) (*v1alpha1.Volume, error)
	pool(ctx context.Context, node, pool string) (*v1alpha1.Pool, error)
}

type live struct{ client *client.Set }

func (l live) volume(ctx context.Context, name string) (*v1alpha1.Volume, error) {
	return l.client.Volumes().Get(ctx, name, metav1.GetOptions{})
}

func (l live) pool(ctx context.Context, node, pool string) (*v1alpha1.Pool, error) {
	return l.client.Pools().Get(ctx, v1alpha1.PoolName(node, pool), metav1.GetOptions{})
}

func (s *Service) endpointOf(ctx context.Context, node, pool string) (*v1alpha1.Endpoint, error) {
	object, err := s.objects.pool(ctx, node, pool)
	if err != nil {
		return nil, fmt.Errorf("look up node %s: %w", node, err)
	}
	if object.Spec.Node != node || object.Status.Endpoint == nil {
		return nil, fmt.Errorf("node %s has published no address and key for pool %s; is its agent running?", node, pool)
	}
	return object.Status.Endpoint, nil
}

// checkGrant decides whether node may serve target's source to the holder of key.
func checkGrant(node string, target *v1alpha1.Volume, published *v1alpha1.Endpoint, key []byte) error {
	source := target.Spec.Source
	switch {
	case !bytes.Equal(key, published.PublicKey):
		return fmt.Errorf("the peer is not node %s: %w", target.Spec.Node, codec.ErrWrongKey)
	case source == nil || source.Kind == v1alpha1.FromPath || source.Node != node:
		return fmt.Errorf("%w: volume %s is not to be filled from this node", errWithdrawn, target.Name)
	case target.Spec.Order != nil || v1alpha1.IsEstablished(target):
		return fmt.Errorf("%w: volume %s is no longer to be filled", errWithdrawn, target.Name)
	}
	return nil
}

// exact is false only for the bulk pass, whose source a pod may be writing to.
func exact(target *v1alpha1.Volume) bool {
	return target.Spec.Role != v1alpha1.Incoming || target.Spec.Source.Final
}

// checkSource decides whether a copy is fit to fill target from. The node looks
// for itself, so that no mistake elsewhere can make a live volume's copy final.
func checkSource(target *v1alpha1.Volume, c volume.Copy, inUse bool) error {
	switch {
	case string(c.Kind) != string(target.Spec.Source.Kind):
		return fmt.Errorf("%w: %s is a %s", volume.ErrInvalid, c.Key, c.Kind)
	case c.Role == volume.Standby && !target.Spec.Source.Salvage:
		return fmt.Errorf("%w: %s is a standby, which only a salvage reads", volume.ErrNotActive, c.Key)
	case target.Spec.Source.Salvage && !inUse:
		return nil
	case c.Role == volume.Retired || c.Role == volume.Diverged:
		return fmt.Errorf("%w: %s is %s", volume.ErrOutdated, c.Key, c.Role)
	case c.State != volume.Ready:
		return fmt.Errorf("%w: %s is not whole", volume.ErrNotActive, c.Key)
	case !exact(target) || c.Kind == volume.KindSnapshot:
		return nil
	case inUse:
		return fmt.Errorf("%w: %s cannot be copied exactly until its pod stops", volume.ErrInUse, c.Key)
	case target.Spec.Role == v1alpha1.Incoming && !c.Sealed:
		return fmt.Errorf("%w: %s is not sealed", volume.ErrInconsistent, c.Key)
	}
	return nil
}

// checkMakeUp refuses a target that cannot take the copy's data as it is. During an
// upgrade, an older controller or agent drops a sector size or an overhead without a word.
func checkMakeUp(target *v1alpha1.Volume, features []v1alpha1.Feature, c volume.Copy) error {
	has, asked := c.MakeUp(), makeup.Of(target.Spec.Storage)
	for _, feature := range makeup.With(v1alpha1.Storage{}, has).Features() {
		if !slices.Contains(features, feature) {
			return fmt.Errorf("%s needs the feature %s, which the agent on node %s lacks; finish upgrading Stowage there", c.Key, feature, target.Spec.Node)
		}
	}
	// The target has made its image already, so it leaves nothing open.
	asked.SectorSize = cmp.Or(asked.SectorSize, mount.SectorSize)
	if filled, err := asked.FilledFrom(has); err != nil || filled.Overhead != asked.Overhead {
		return fmt.Errorf("%w: %s is made of %+v, which Volume %s does not ask for; "+
			"finish upgrading Stowage's controller, and make the move or the claim again", volume.ErrInvalid, c.Key, has, target.Name)
	}
	return nil
}

// withSource calls use with the data of this node that target is filled from, by an
// agent with these features.
func (s *Service) withSource(ctx context.Context, target *v1alpha1.Volume, features []v1alpha1.Feature, use func(path string) error) error {
	key := sourceOf(target)
	c, release, err := s.options.Store.Hold(key)
	if err != nil {
		return err
	}
	defer release()
	if c.Role == volume.Standby {
		// No round begins while it is held.
		if err := s.options.Store.Settle(ctx, key); err != nil {
			return err
		}
		if c, err = s.options.Store.Get(key); err != nil {
			return err
		}
	}
	inUse, err := s.options.Store.InUse(key)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkSource(target, c, inUse), checkMakeUp(target, features, c), s.options.Store.Verify(c)); err != nil {
		return err
	}
	return use(c.Data())
}
