package pool_test

import (
	"testing"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/volumetest"
)

const (
	mib  = volumetest.MiB
	name = volumetest.Pool
)

func TestMain(m *testing.M) { scratch.Main(m) }

// newNode returns a node of 512 MiB whose volumes are raw images, which need no mkfs.
func newNode(t *testing.T, filesystem string) *volumetest.Node {
	t.Helper()
	t.Parallel()
	return volumetest.NewNode(t, volumetest.Subject{
		Backend: image.New(), Record: volume.Record{Mode: volume.Block}, Disk: scratch.Spec{Filesystem: filesystem, Size: 512 * mib},
	})
}

func errOf[T any](_ T, err error) error { return err }
