package driver

import (
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stowage.dev/stowage/volume"
)

func TestRefusalIsFinalUnlessATargetIsLeft(t *testing.T) {
	left := t.TempDir()
	for target, want := range map[string]codes.Code{
		filepath.Join(left, "absent"): codes.FailedPrecondition,
		"/":                           codes.FailedPrecondition,
		left:                          codes.Unavailable,
	} {
		got := status.Convert(publishStatus(volume.ErrOffline, target))
		if got.Code() != want || got.Message() != volume.ErrOffline.Error() {
			t.Errorf("at %s got %v, want %s and the cause", target, got, want)
		}
	}
}
