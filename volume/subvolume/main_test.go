package subvolume

import (
	"testing"

	"stowage.dev/stowage/fakes/scratch"
)

func TestMain(m *testing.M) { scratch.Main(m) }
